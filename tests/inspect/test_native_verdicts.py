import os

import pytest
from elftools.elf.elffile import ELFFile

import shipway
from shipway.inspect.formats import dwarf
from support import (
    LINUX,
    MACOS,
    SOURCES,
    THREE,
    WINDOWS,
    cli,
    findings,
    from_conda_forge,
    library,
    many_functions,
    need,
    need_linux,
    run,
    universal,
    verdicts,
    wheel,
    write,
    zig,
)

COMPILERS = {
    "gcc": (".so", lambda: [need_linux("gcc")]),
    "clang": (".so", lambda: [need_linux("clang")]),
    "gcc-aarch64": (".so", lambda: [need("aarch64-linux-gnu-gcc")]),
    "mingw": (".dll", lambda: [need("x86_64-w64-mingw32-gcc")]),
    "mingw-x86": (".dll", lambda: [need("i686-w64-mingw32-gcc")]),
    "zig-windows": (".dll", lambda: zig(WINDOWS)),
    "zig-macos-arm64": (".dylib", lambda: zig(MACOS)),
    "zig-macos-x86_64": (".dylib", lambda: zig("x86_64-macos")),
}
each_compiler = pytest.mark.parametrize("name", COMPILERS)


def build(folder, name, source, flags):
    suffix, compiler = COMPILERS[name]
    return library(folder / f"lib{suffix}", source, flags, compiler())


def unoptimized_object(folder, compiler, source, *flags):
    run(*compiler, "-O0", "-fPIC", *flags, "-c", write(folder, {"slow.c": source}) / "slow.c", "-o", folder / "slow.o")
    return folder / "slow.o"


@each_compiler
@pytest.mark.parametrize("flags", ["-O0", "-O0 -fstack-protector-all -fno-asynchronous-unwind-tables"])
def test_three_unoptimized_functions_are_enough(tmp_path, name, flags):
    assert verdicts(build(tmp_path, name, THREE, flags.split())) == ["unoptimized"]


@each_compiler
def test_unoptimized_code_without_a_frame_pointer(tmp_path, name):
    assert verdicts(build(tmp_path, name, many_functions("f", 6), ["-O0", "-fomit-frame-pointer"])) == ["unoptimized"]


@each_compiler
@pytest.mark.parametrize("flags", ["-O1", "-O3", "-Os", "-O2 -fno-omit-frame-pointer -fstack-protector-all"])
def test_volatile_setjmp_and_functions_unoptimized_on_purpose_are_no_alarm(tmp_path, name, flags):
    source = (SOURCES / "on_purpose.c").read_text(encoding="utf-8")
    assert verdicts(build(tmp_path, name, source, flags.split())) == ["optimized"]


@each_compiler
def test_one_unoptimized_source_file_is_mixed(tmp_path, name):
    slow = unoptimized_object(tmp_path, COMPILERS[name][1](), many_functions("slow", 6))
    assert verdicts(build(tmp_path, name, many_functions("fast", 200), ["-O2", slow])) == ["mixed"]


def test_the_finding_says_how_much_and_where(tmp_path):
    slow = unoptimized_object(tmp_path, [need_linux("gcc")], many_functions("slow", 6), "-g")
    fast = write(tmp_path, {"fast.c": many_functions("fast", 100)}) / "fast.c"
    run("gcc", "-shared", "-fPIC", "-O2", "-g", fast, slow, "-o", tmp_path / "lib.so")
    (finding,) = findings(tmp_path / "lib.so", "native-optimized")
    for expected in ("6 of ", "slow.c", "slow_3", "the compiler recorded -O0"):
        assert expected in finding.full_message
    assert "fast" not in finding.full_message
    assert "the last -O wins" in finding.fix


@pytest.mark.parametrize("name", ["gcc", "mingw", "mingw-x86"])
def test_debug_info_exposes_an_unoptimized_file_of_one_function(tmp_path, name):
    suffix, compiler = COMPILERS[name]
    slow = unoptimized_object(tmp_path, compiler(), many_functions("slow", 1), "-g")
    fast = write(tmp_path, {"fast.c": many_functions("fast", 200)}) / "fast.c"
    run(*compiler(), "-shared", "-fPIC", "-O2", "-g", fast, slow, "-o", tmp_path / f"lib{suffix}")
    (finding,) = findings(tmp_path / f"lib{suffix}", "native-optimized")
    assert "slow.c" in finding.full_message
    assert "the compiler recorded -O0" in finding.full_message


def test_old_dwarf_gives_a_source_file_the_same_extent(tmp_path):
    def extents(version):
        run(need_linux("clang"), "-shared", "-fPIC", f"-gdwarf-{version}", SOURCES / "three.c", "-o", tmp_path / "a.so")
        with (tmp_path / "a.so").open("rb") as file:
            return [(unit.start, unit.size) for unit in dwarf._units(ELFFile(file).get_dwarf_info())]

    assert extents(3) == extents(4) != []


def test_debug_info_exposes_a_small_program_beside_a_static_c_library(tmp_path):
    source = many_functions("f", 1) + "int main(int count, char **words) { return f_3((long *)words, count, 1); }"
    run(need_linux("gcc"), "-g", "-static", write(tmp_path, {"a.c": source}) / "a.c", "-o", tmp_path / "program")
    assert "the compiler recorded no -O" in findings(tmp_path / "program", "native-optimized")[0].full_message


def test_a_pragma_overrides_the_recorded_level_both_ways(tmp_path):
    for pragma, flag, expected in (("O2", "-O0", "optimized"), ("O0", "-O2", "unoptimized")):
        source = write(tmp_path, {"a.c": f'#pragma GCC optimize("{pragma}")\n{many_functions("f", 8)}'}) / "a.c"
        run(need_linux("gcc"), "-shared", "-fPIC", "-g", flag, source, "-o", tmp_path / "lib.so")
        assert verdicts(tmp_path / "lib.so") == [expected]


VECTORS = "#include <immintrin.h>\n" + "".join(
    f"""void scale_{n}(double *values, int count, double by) {{
        for (int i = 0; i + 4 <= count; i += 4)
            _mm256_storeu_pd(values + i, _mm256_mul_pd(_mm256_loadu_pd(values + i), _mm256_set1_pd(by + i + {n})));
    }}
    double mean_{n}(double a, double b, int count) {{ double sum = a + b * {n}; return sum / count + sum * a; }}
    """
    for n in range(2, 6)
)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(("level", "expected"), [("-O0", "mixed"), ("-O2", "optimized")])
def test_a_source_file_of_avx_code(tmp_path, compiler, level, expected):
    vectors = unoptimized_object(tmp_path, [need_linux(compiler)], VECTORS, "-mavx2", level)
    assert verdicts(library(tmp_path / "lib.so", many_functions("f", 200), ["-O2", vectors], [compiler])) == [expected]


def test_a_recorded_level_explains_wasteful_floating_point_code(tmp_path):
    body = "double turn_{n}(double a, double b, double *out) {{ double c = a * {n} + b, d = c * c - a; {use} }}"
    uses = ["return c + d * a;", "*out = d / b; return c + d * a;", "*out = d / b; return c + d * a;"] * 2
    source = many_functions("f", 60) + "".join(body.format(n=n + 2, use=use) for n, use in enumerate(uses))
    flags = ["-shared", "-fPIC", "-g", "-O3", "-ffloat-store"]
    run(need_linux("gcc"), *flags, write(tmp_path, {"a.c": source}) / "a.c", "-o", tmp_path / "lib.so")
    assert verdicts(tmp_path / "lib.so") == ["optimized"]


def test_register_variables_do_not_pass_for_optimization(tmp_path):
    source = many_functions("f", 8).replace("long total", "register long total").replace("int i", "register int i")
    assert verdicts(library(tmp_path / "lib.so", source, ["-O0"], [need_linux("gcc")])) != ["optimized"]


def test_a_recorded_flag_cannot_hide_unoptimized_code(tmp_path):
    helper = write(tmp_path, {"helper.c": "int helper(int a) { return a * 3; }"}) / "helper.c"
    run(need_linux("gcc"), "-O3", "-frecord-gcc-switches", "-fPIC", "-c", helper, "-o", tmp_path / "helper.o")
    file = library(tmp_path / "lib.so", many_functions("f", 20), ["-O0", tmp_path / "helper.o"], ["gcc"])
    assert verdicts(file) == ["unoptimized"]


def test_one_source_file_is_found_in_a_large_library(tmp_path):
    """Past the size at which a member goes to a temporary file and its code is screened on several threads."""
    fast = write(tmp_path, {"fast.c": many_functions("fast", 400, exported=False)}) / "fast.c"
    run(need_linux("gcc"), "-O2", "-fPIC", "-c", fast, "-o", tmp_path / "fast.o")
    run(need_linux("objcopy"), "--localize-hidden", tmp_path / "fast.o")
    slow = unoptimized_object(tmp_path, ["gcc"], many_functions("slow", 5, exported=False))
    file = library(
        tmp_path / "big.so", THREE, ["-O2", *[tmp_path / "fast.o"] * 150, slow, *[tmp_path / "fast.o"] * 200], ["gcc"]
    )
    assert file.stat().st_size > 17 << 20
    package = wheel(tmp_path, {"big.so": file})
    first, second = (shipway.check(package).to_json() for _ in range(2))
    assert first == second
    assert (first["binaries"][0]["verdict"], first["binaries"][0]["regions"][0]["functions"]) == ("mixed", 5)


@pytest.mark.parametrize(("level", "expected"), [("0", "unoptimized"), ("1", "optimized"), ("3", "optimized")])
@pytest.mark.parametrize("program", ["three.rs", "words.rs"])
def test_rust(tmp_path, program, level, expected):
    options = ["--edition=2021", "--crate-type=cdylib", "-Cstrip=symbols", f"-Copt-level={level}"]
    run(need_linux("rustc"), *options, SOURCES / program, "-o", tmp_path / "lib.so")
    result = shipway.check(tmp_path / "lib.so")
    assert [row.verdict for row in result.binaries] == [expected]
    assert ["--release" in finding.fix for finding in result.findings] == [True] * (level == "0")


@pytest.mark.parametrize("flags", [[], ["-O"]])
def test_a_rust_program_of_a_few_lines(tmp_path, flags):
    source = """fn main() {
        let squares: Vec<u64> = (0..100).map(|n| n * n).collect();
        println!("{}", squares.iter().sum::<u64>());
    }"""
    run(
        need_linux("rustc"), *flags, "-Cstrip=symbols", write(tmp_path, {"m.rs": source}) / "m.rs", "-o", tmp_path / "m"
    )
    assert shipway.check(tmp_path / "m").ok == bool(flags)


@pytest.mark.parametrize(("flag", "expected"), [("-O0", "unoptimized"), ("-O2 -flto", "optimized")])
def test_cpp(tmp_path, flag, expected):
    source = """
    #include <map>
    #include <string>
    int count(const char **words, int n) {
        std::map<std::string, int> seen;
        while (n--) seen[words[n]]++;
        return seen.size();
    }
    """
    assert verdicts(library(tmp_path / "lib.so", source, flag.split(), [need_linux("g++")], ".cpp")) == [expected]


@pytest.mark.parametrize(
    ("arch", "flags", "expected"),
    [("amd64", [], "optimized"), ("arm64", [], "optimized"), ("amd64", ["-gcflags=-N -l"], "unoptimized")],
)
@pytest.mark.exhaustive
def test_go(tmp_path, arch, flags, expected):
    write(tmp_path, {"main.go": 'package main\nfunc main() { println("hello") }\n'})
    environment = os.environ | {"GOARCH": arch, "CGO_ENABLED": "0", "GOPROXY": "off", "GOFLAGS": ""}
    run(
        from_conda_forge("go-nocgo", "go"),
        "build",
        *flags,
        "-ldflags=-s -w",
        "-o",
        "hello",
        "main.go",
        cwd=tmp_path,
        env=environment,
    )
    assert verdicts(tmp_path / "hello") == [expected]


def test_each_slice_of_a_universal_binary_has_its_own_verdict(tmp_path):
    intel = library(tmp_path / "a.dylib", flags=["-O0"], compiler=zig("x86_64-macos"))
    universal(tmp_path / "both", intel, library(tmp_path / "b.dylib"))
    rows = shipway.check(tmp_path / "both").binaries
    assert [(row.format, row.arch, row.verdict) for row in rows] == [
        ("macho", "x86_64", "unoptimized"),
        ("macho", "aarch64", "optimized"),
    ]


def test_without_section_headers(tmp_path):
    data = bytearray(library(tmp_path / "lib.so", many_functions("f", 9), ["-O0"]).read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    (tmp_path / "bare.so").write_bytes(data)
    assert verdicts(tmp_path / "bare.so") == ["unoptimized"]


def test_another_processor_is_unknown_and_blocks_publishing(tmp_path):
    flags = ["-O0", "-nostdlib"]
    result = shipway.check(library(tmp_path / "lib.so", many_functions("f", 60), flags, zig("riscv64-linux-none")))
    (finding,) = result.findings
    assert (result.ok, finding.severity, finding.blocks_publishing) == (True, "warning", True)
    assert "cannot read riscv64" in result.binaries[0].evidence


def test_too_little_code_is_a_warning_and_an_error_under_strict(tmp_path):
    file = library(tmp_path / "lib.so", "int answer(void) { return 42; }", ["-O0"], zig(LINUX))
    assert "1 unknown" in cli("check", file).stdout
    assert "too little code" in cli("check", file, "--strict", status=1).stdout
    assert not shipway.check(file).findings[0].blocks_publishing


def test_a_library_of_unoptimized_leaf_loops_fails(tmp_path):
    loop = "long f{0}(long n) {{ long t = {0}; for (long i = 0; i < n; i++) t += i * i % 7; return t; }}\n"
    file = library(tmp_path / "a.so", "".join(map(loop.format, range(300))), ["-O0"], [need_linux("gcc")])
    assert verdicts(file) == ["unoptimized"]


@pytest.mark.parametrize(
    ("body", "count", "verdict"),
    [
        ("return a + b;", 60, "optimized"),
        ("return a + b;", 250, "mixed"),
        ("while (a < b) a += 3; return a;", 5, "mixed"),
    ],
    ids=["some stubs", "a file of stubs", "a few loops"],
)
def test_unoptimized_code_matters_if_it_loops(tmp_path, body, count, verdict):
    functions = (f'__attribute__((visibility("hidden"))) int g{n}(int a, int b) {{ {body} }}' for n in range(count))
    source = write(tmp_path, {"small.c": "\n".join(functions)}) / "small.c"
    run(need_linux("gcc"), "-c", "-fPIC", "-O0", source, "-o", tmp_path / "small.o")
    assert verdicts(library(tmp_path / "a.so", many_functions("f", 40), ["-O2", tmp_path / "small.o"], ["gcc"])) == [
        verdict
    ]


def test_32_bit_arm_code_is_a_stated_limit_that_blocks_nothing(tmp_path):
    file = library(tmp_path / "a.so", many_functions("f", 80), compiler=zig("arm-linux-gnueabihf.2.17"))
    assert [(f.severity, f.blocks_publishing) for f in shipway.check(file).findings] == [("note", False)]


def test_a_dll_without_code_still_exports_its_data(tmp_path):
    compiler = need_linux("x86_64-w64-mingw32-gcc")
    write(tmp_path, {"data.c": "__declspec(dllexport) const char table[] = {1};"})
    run(compiler, "-shared", "-nostdlib", "-Wl,-e,0", "data.c", "-o", "data.dll", cwd=tmp_path)
    run("x86_64-w64-mingw32-objcopy", "--remove-section=.text", "data.dll", cwd=tmp_path)
    source = "__declspec(dllimport) extern const char table[]; int first(void) { return table[0]; }"
    user = library(tmp_path / "user.dll", source, ["-O2", tmp_path / "data.dll"], [compiler])
    package = wheel(tmp_path, {"d/data.dll": tmp_path / "data.dll", "d/user.dll": user}, "win_amd64")
    assert findings(package, "undefined-symbol") == []
