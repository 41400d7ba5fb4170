import pytest

import shipway
from fakes import binary, severities, wheel_facts
from shipway.inspect.cpu import aarch64
from shipway.inspect.facts import CpuFacts, CpuUse
from shipway.pipeline import baselines
from support import (
    LINUX,
    MACOS,
    SOURCES,
    WINDOWS,
    findings,
    library,
    need,
    need_linux,
    pipeline,
    run,
    wheel,
    write,
    zig,
)

DISPATCH = (SOURCES / "dispatch.c").read_text(encoding="utf-8")
INTEL_MAC = "x86_64-macos.10.15"
NUMERIC = "".join(
    f"double mean_{n}(const double *v, int count) {{ double s = {n};"
    f" for (int i = 0; i < count; i++) s += v[i] * {n + 2};"
    " return s / count; }\n"
    for n in range(30)
)
PRODUCT = "long f(long *v, int n) { long s = 1; while (n--) s *= v[n]; return s; }"
ATOMICS = "".join(
    f"long add_{n}(long *p) {{ return __atomic_add_fetch(p, {n + 1}, 5) * {n + 2}; }}\n" for n in range(12)
)
FILL = """volatile double filled[8], seed;
__attribute__((noinline, target("avx"))) void fill(void) { for (int i = 0; i < 8; i++) filled[i] = seed * i; }
"""


def errors(path, **options):
    return findings(path, "cpu-baseline", **options)


@pytest.mark.parametrize(("target", "name"), [(LINUX, "a.so"), (WINDOWS, "a.dll"), (INTEL_MAC, "a.dylib")])
def test_a_flag_for_every_file_fails_though_the_binary_also_dispatches(tmp_path, target, name):
    def built(level):
        return library(
            tmp_path / level / name, NUMERIC + DISPATCH, ["-O2", f"-march={level}", "-rtlib=none"], zig(target)
        )

    assert not errors(built("x86_64_v2"))
    (finding,) = errors(built("x86_64_v3"))
    assert ("AVX" in finding.detail, finding.symbol) == (True, "x86-64-v3")
    assert "-march=native" in finding.fix


def test_gccs_clones_and_outline_atomics_pass(tmp_path):
    clones = NUMERIC.replace("double mean", '__attribute__((target_clones("avx512f", "avx2", "default"))) double mean')
    assert not errors(library(tmp_path / "clones.so", clones, ["-O3"], [need_linux("gcc")]))
    compiler = [need_linux("aarch64-linux-gnu-gcc")]
    assert not errors(library(tmp_path / "outline.so", ATOMICS + DISPATCH, ["-O2"], compiler))
    (finding,) = errors(library(tmp_path / "inline.so", ATOMICS + DISPATCH, ["-O2", "-march=armv8.2-a"], compiler))
    assert ("LSE" in finding.detail, finding.symbol) == (True, "armv8.1-a")


def test_what_every_mac_has_passes_and_what_the_first_lacks_fails(tmp_path):
    assert not errors(library(tmp_path / "a.dylib", ATOMICS, compiler=zig(MACOS)))
    smmla = 'void f(void) { __asm__ volatile(".rept 8\\n.inst 0x4e82a420\\n.endr"); }'
    assert [f.symbol for f in errors(library(tmp_path / "b.dylib", ATOMICS + smmla))] == ["apple-m1+i8mm"]


@pytest.mark.parametrize(
    "root",
    [
        "__attribute__((constructor)) static void start(void) { fill(); }",
        'void *PyInit_a(void) { if (!getenv("X")) return 0; fill(); return 0; }',
        "static int run(void *m) { fill(); return 0; }"
        "static struct { long long id; void *f; } slots[] = {{2, run}, {0}};"
        "static struct { long long head[9]; void *slots; } def = {{1}, slots};"
        "void *PyInit_a(void) { return &def; }",
    ],
    ids=["constructor", "PyInit", "exec"],
)
@pytest.mark.parametrize(("target", "name"), [(LINUX, "a.so"), (WINDOWS, "a.dll"), (INTEL_MAC, "a.dylib")])
def test_one_file_with_the_flag_fails_if_loading_reaches_it(tmp_path, root, target, name):
    odd = "char *getenv(const char *);" + FILL
    compiler = [need_linux("x86_64-w64-mingw32-gcc")] if target == WINDOWS else zig(target)
    assert not errors(library(tmp_path / "unreached" / name, NUMERIC + DISPATCH + odd, compiler=compiler))
    (finding,) = errors(library(tmp_path / name, NUMERIC + DISPATCH + odd + root, compiler=compiler))
    assert "with no test on the way" in finding.detail


def test_a_constructor_that_reaches_an_atomic_through_the_linkers_stub(tmp_path):
    compiler = [need_linux("aarch64-linux-gnu-gcc")]
    source = write(tmp_path, {"odd.c": "long count; void bump(void) { __atomic_add_fetch(&count, 1, 5); }"}) / "odd.c"
    run(*compiler, "-O2", "-fPIC", "-march=armv8.1-a", "-c", source, "-o", tmp_path / "odd.o")
    root = "void bump(void); __attribute__((constructor)) static void start(void) { bump(); }"
    assert not errors(library(tmp_path / "a.so", ATOMICS + DISPATCH, ["-O2", tmp_path / "odd.o"], compiler))
    assert errors(library(tmp_path / "b.so", ATOMICS + DISPATCH + root, ["-O2", tmp_path / "odd.o"], compiler))


def test_vectors_that_nothing_tests_for(tmp_path):
    loop = "void scale(float *restrict a, float *restrict b, int n) { for (int i = 0; i < n; i++) a[i] += 2 * b[i]; }"
    built = library(tmp_path / "a.so", loop, ["-O3", "-march=armv8.2-a+sve"], [need_linux("aarch64-linux-gnu-gcc")])
    assert "nothing in it tests" in errors(built)[0].detail


def test_rusts_target_cpu(tmp_path):
    for cpu, expected in (("x86-64", 0), ("haswell", 1)):
        options = ["--edition=2021", "--crate-type=cdylib", "-O", "-Cstrip=symbols", f"-Ctarget-cpu={cpu}"]
        run(need_linux("rustc"), *options, SOURCES / "words.rs", "-o", tmp_path / "a.so")
        assert ["target-cpu" in finding.fix for finding in errors(tmp_path / "a.so")] == [True] * expected


def test_a_pipeline_can_raise_the_baseline_or_waive(tmp_path):
    def packed(level):
        built = library(tmp_path / level / "a.so", NUMERIC + PRODUCT, ["-O3", f"-march={level}", "-rtlib=none"])
        return wheel(tmp_path / level, {"demo/liba.so": built})

    v3, v4 = packed("x86_64_v3"), packed("x86_64_v4")
    for text in ("baseline: x86-64-v3", "baseline: [armv9-a, X86_64_V2]\nvariants: {cpu: {baseline: x86-64-v3}}"):
        assert not errors(v3, pipeline=pipeline(tmp_path, text))
        assert [f.symbol for f in errors(v4, pipeline=pipeline(tmp_path, text))] == ["x86-64-v4"]
    assert not errors(v4, pipeline=pipeline(tmp_path, "waivers: [{rule: cpu-baseline, path: demo/*, reason: r}]"))
    assert [row["cpu"] for row in shipway.check(v3).to_json()["binaries"]] == ["x86-64-v3"]


def test_the_aarch64_patterns_agree_with_an_assembler(tmp_path):
    expected = {
        "lse": "ldaddal w0, w1, [x2]; swpb w0, w1, [x2]; casal x0, x1, [x2]; casp x0, x1, x2, x3, [x4]",
        "rcpc": "ldapr x0, [x1]",
        "rcpc2": "ldapur w0, [x1, 4]; stlurb w0, [x1, 1]",
        "crc": "crc32cx w0, w1, x2; crc32b w0, w1, w2",
        "pauth": "retaa; retab",
        "jscvt": "fjcvtzs w0, d1",
        "frintts": "frint32z s0, s1; frint64x d0, d1",
        "crypto": "aese v0.16b, v1.16b; aesimc v0.16b, v1.16b; sha256h q0, q1, v2.4s; pmull2 v0.1q, v1.2d, v2.2d",
        "sha3": "eor3 v0.16b, v1.16b, v2.16b, v3.16b; sha512h q0, q1, v2.2d",
        "dotprod": "sdot v0.4s, v1.16b, v2.16b; udot v0.2s, v1.8b, v2.4b[1]",
        "i8mm": "smmla v0.4s, v1.16b, v2.16b; usdot v0.4s, v1.16b, v2.16b",
        "bf16": "bfdot v0.4s, v1.8h, v2.8h; bfmmla v0.4s, v1.8h, v2.8h; bfcvt h0, s1",
        "rdma": "sqrdmlah v0.4s, v1.4s, v2.4s",
        "fcma": "fcmla v0.4s, v1.4s, v2.4s, 90",
        "fp16": "fadd h0, h1, h2; fmla v0.8h, v1.8h, v2.8h; fmadd h0, h1, h2, h3",
        "sve": "ptrue p0.b; ld1w z0.s, p0/z, [x0]; whilelo p0.s, x0, x1",
        None: "fcvt s0, h1; fcvt h0, s1; fcvt d0, h1; ldaxr x0, [x1]; ldar x0, [x1]; ldxp x0, x1, [x2]; paciasp"
        "; cntd x0; pmull v0.8h, v1.8b, v2.8b; fmov x0, v0.d[1]; ldr x0, [x1, x2]"
        "; ins v0.s[1], w0; fmla v0.2d, v1.2d, v2.2d",
    }
    write(tmp_path, {"a.s": "\n".join(expected.values()).replace(";", "\n") + "\n"})
    run(need_linux("aarch64-linux-gnu-as"), "-march=armv8.6-a+sve+sha3+crypto+fp16", "a.s", "-o", "a.o", cwd=tmp_path)
    run(need("aarch64-linux-gnu-objcopy"), "-O", "binary", "-j", ".text", "a.o", "a.bin", cwd=tmp_path)
    found = [instruction.feature for instruction in aarch64.INSTRUCTIONS.read((tmp_path / "a.bin").read_bytes(), 0)]
    assert found == [feature for feature, lines in expected.items() for _ in lines.split(";")]


def needing_avx(path, sign="throughout", **facts):
    return binary(path, cpu=CpuFacts((CpuUse("avx", sign, "by hand"),)), **facts)


def modest(path, tests_cpu=False, **facts):
    return binary(path, cpu=CpuFacts((), tests_cpu), **facts)


LINKS = {"needs": ["libk_avx2.so"], "linkage": {"search_paths": ("$ORIGIN",)}}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("binaries", "fails"),
    [
        ([needing_avx("d/avx2.so"), modest("d/generic.so")], False),
        ([needing_avx("d/avx2.so")], True),
        ([needing_avx("d/fast/m.so", exports=["PyInit_m"]), modest("d/m.so", exports=["PyInit_m"])], False),
        ([needing_avx("d/one.so", exports=["PyInit_one"]), modest("d/two.so", exports=["PyInit_two"])], True),
        ([needing_avx("d/liba.so", exports=["f", "g"]), modest("d/libb.so", exports=["f", "g"])], False),
        ([needing_avx("d/libk_avx2.so"), modest("d/m.so", **LINKS)], False),
        ([needing_avx("d/libk_avx2.so", "start-up"), modest("d/m.so", **LINKS)], True),
        ([needing_avx("d/m.so", "untested", needs=["libcpuinfo.so"])], False),
        ([needing_avx("d/m.so", "untested", needs=["libc.so.6"])], True),
    ],
)
def test_a_build_for_one_processor_needs_a_baseline_one_beside_it(binaries, fails):
    assert severities("cpu-baseline", wheel_facts(*binaries)) == ["error"] * fails


@pytest.mark.quick
def test_levels_as_people_write_them():
    typed = ("X86_64_v3", "armv8.2a+DotProd", "ARMv8.0", "armv8.1", "x86-64-v2+avx")
    assert list(map(baselines.parse, typed)) == [
        "x86-64-v3",
        "armv8.2-a+dotprod",
        "armv8-a",
        "armv8.1-a",
        "x86-64-v2+avx",
    ]
    for text, advice in (("x86-64-v5", "Did you mean"), ("armv8-a+avx2", "unknown extension"), ("native", "unknown")):
        with pytest.raises(ValueError, match=advice):
            baselines.parse(text)
