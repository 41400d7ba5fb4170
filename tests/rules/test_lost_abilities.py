"""The gate compares what binaries can do with the previous release, and with sibling wheels."""

from dataclasses import replace

import pytest
from packaging.version import Version

import shipway
from fakes import binary, nuget_facts, wheel_facts
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.facts import Census, CpuFacts, CpuUse, DeviceCode, GpuTarget, Layout, NativeCode, Problem, Wanted
from shipway.inspect.names import NameTable
from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.versions import previous_python_version
from shipway.rules.acceptance import waivers_for
from shipway.rules.gate import GateOptions, judge
from support import MACOS, WINDOWS, cli, cli_json, library, pipeline, setuptools_project, wheel, write, zig

OPENMP = {"imports": ["GOMP_parallel"]}
AVX2 = {"census": Census({"avx2": 900})}
NATIVE = CpuFacts((CpuUse("avx", "throughout", ""),))


def code(path="demo/_c.so", size=100_000, **facts):
    return binary(path, native=NativeCode("optimized", "by hand", size), **facts)


def found(*now, previous=(), rule="regression"):
    findings = judge(now, GateOptions(previous=previous)).findings
    return [(f.severity, f.symbol) for whole in findings if whole.rule == rule for f in whole.parts or [whole]]


def lost(before, now, **facts):
    return found(wheel_facts(*now, version="2.0", **facts), previous=[wheel_facts(*before)])


def linking(name, size=100_000, calls=("WebPEncode",)):
    return code(size=size, needs=[name], imports=calls, linkage={"search_paths": ("$ORIGIN/../demo.libs",)})


def gpu(*targets):
    device = DeviceCode("optimized", "", tuple(GpuTarget(abs(n), "", n < 0) for n in targets))
    return code(device=device)


WEBP = code("demo.libs/libwebp-0a1b2c3d.so.7", 400_000, exports=["WebPEncode"])
BLAS = code("demo.libs/libblas-0a1b2c3d.so", **OPENMP)
LOSSES = {
    "OpenMP": ([code(**OPENMP)], [code()], [("error", "OpenMP")]),
    "OpenMP, which a bundled library keeps": ([code(**OPENMP), BLAS], [code(), BLAS], [("error", "OpenMP")]),
    "OpenMP in one module of two": (
        [code(**OPENMP), code("demo/_d.so", **OPENMP)],
        [code(), code("demo/_d.so", **OPENMP)],
        [("warning", "OpenMP")],
    ),
    "OpenMP became static": ([code(**OPENMP)], [code(census=Census(has_threading_runtime=True))], []),
    "OpenMP became TBB": ([code(**OPENMP)], [code(imports=["_ZN3tbb6detail2r15spawnE"])], []),
    "OpenMP became a thread pool": ([code(**OPENMP)], [code(imports=["pthread_create"])], []),
    "OpenMP moved to a library": ([code(**OPENMP)], [code(), BLAS], []),
    "AVX2": ([code(**AVX2)], [code()], [("error", "AVX2")]),
    "AVX2 in one bundled library": (
        [code(**AVX2), replace(WEBP, **AVX2)],
        [code(**AVX2), WEBP],
        [("error", "AVX2")],
    ),
    "AVX2 moved": ([code(**AVX2), WEBP], [code(), replace(WEBP, **AVX2)], []),
    "a runtime's few instructions": ([code(census=Census({"avx2": 60}))], [code()], []),
    "AVX2 that every processor needed": (
        [code(cpu=CpuFacts((CpuUse("avx2", "throughout", ""),)), **AVX2)],
        [code(cpu=CpuFacts())],
        [],
    ),
    "AVX-512 from a newer builder": (
        [code(cpu=NATIVE, **AVX2)],
        [code(cpu=NATIVE, census=Census({"avx2": 900, "avx512f": 900}))],
        [("warning", "processor")],
    ),
    "AVX-512 that is chosen at run time": ([code()], [code(census=Census({"avx512f": 900}))], []),
    "assertions": (
        [code(census=Census(assertions=2))],
        [code(census=Census(assertions=90))],
        [("warning", "assertions")],
    ),
    "a few more assertions": ([code(census=Census(assertions=20))], [code(census=Census(assertions=90))], []),
    "a library": ([linking(WEBP.name), WEBP], [code()], [("warning", "webp")]),
    "a library became static": ([linking(WEBP.name), WEBP], [code(size=250_000)], []),
    "a library has a new name": (
        [linking(WEBP.name), WEBP],
        [linking("libpictures.so"), replace(WEBP, path="demo.libs/libpictures.so")],
        [],
    ),
    "a library that was never called": ([linking(WEBP.name, calls=()), WEBP], [code()], []),
    "a GPU": ([gpu(70, 80)], [gpu(80)], [("error", "sm_70")]),
    "a GPU that PTX still serves": ([gpu(70, 80)], [gpu(80, -70)], [("warning", "sm_70")]),
    "all GPUs": ([gpu(70, 80)], [code()], [("error", "GPU")]),
    "all compiled code": ([code("demo/tool", kind="executable")], [], [("error", "compiled-code")]),
}


@pytest.mark.quick
@pytest.mark.parametrize("case", LOSSES)
def test_what_is_a_loss_and_how_grave(case):
    before, now, expected = LOSSES[case]
    assert lost(before, now) == expected


@pytest.mark.quick
def test_a_pure_wheel_in_place_of_compiled_ones_is_an_error_unless_a_new_dependency_may_have_the_code():
    assert ("error", "compiled-code") in lost([code()], [], tag="any", python="py3-none")
    assert ("warning", "compiled-code") in lost([code()], [], tag="any", python="py3-none", requires=["demo-core"])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("pythons", "expected"),
    [
        (["cp310-cp310", "cp311-cp311"], [("error", "abi3")]),
        (["cp310-abi3", "cp314-cp314t"], []),
        (["cp311-abi3"], [("warning", "cp310-abi3")]),
        (["py3-none"], []),
    ],
)
def test_the_stable_abi(pythons, expected):
    now = [wheel_facts(code(), version="2.0", python=python) for python in pythons]
    assert found(*now, previous=[wheel_facts(code(), python="cp310-abi3")]) == expected


@pytest.mark.quick
def test_all_type_stubs_and_all_modules():
    def with_files(*paths):
        facts = wheel_facts(code())
        return replace(
            facts, members=(*facts.members, *paths), file=facts.file.absolute().parent / str(len(paths)) / facts.file
        )

    empty = wheel_facts(version="2.0", tag="any")
    whole = replace(wheel_facts(tag="any"), members=("demo/__init__.py",))
    assert ("error", "modules") in found(empty, previous=[whole])
    assert found(wheel_facts(version="2.0", tag="any", requires=["demo-core"]), previous=[whole]) == [
        ("warning", "demo/")
    ]
    stubbed = [with_files("demo/py.typed", "demo/_c.pyi", "demo/a.pyi")]
    assert found(with_files("demo/py.typed"), previous=stubbed) == [("error", "stubs")]
    assert found(with_files("demo/py.typed", "demo/_c.pyi"), previous=stubbed) == []
    assert found(with_files("demo/py.typed"), previous=[with_files("demo/a.pyi", "demo/b.pyi")]) == []


@pytest.mark.quick
def test_siblings_are_the_evidence_with_no_previous_release():
    linux = [wheel_facts(code(**OPENMP, **AVX2), python=f"cp31{n}-cp31{n}") for n in (1, 2)]
    odd = wheel_facts(code(**AVX2), python="cp313-cp313")
    assert found(*linux, odd) == [("error", "OpenMP")]
    mac = [wheel_facts(code(format="macho"), tag="macosx_11_0_x86_64", python=f"cp31{n}-cp31{n}") for n in (1, 2)]
    arm = wheel_facts(code(arch="aarch64", **OPENMP), tag="manylinux_2_17_aarch64")
    assert found(*linux, *mac, arm) == [("warning", "OpenMP"), ("warning", "AVX2")]
    earlier = wheel_facts(code(format="macho"), tag="macosx_11_0_x86_64", version="0.9")
    assert found(*linux, *mac, arm, previous=[earlier]) == []


KERNEL = """
#include <immintrin.h>
__attribute__((target("avx2"))) static void wide(__m256i *v) {
    STEPS
}
void work(int *v, int has_avx2) {
    unsigned a = 7, b;
    __asm__("cpuid" : "+a"(a), "=b"(b) : "c"(0) : "edx");
    if (b & 32) wide((__m256i *)v); else v[0]++;
}
""".replace(
    "STEPS", "".join(f"v[{n}] = _mm256_mullo_epi32(_mm256_add_epi32(v[{n}], v[40]), v[41]);" for n in range(32))
)
# MSVC calls the runtime's function directly, where MinGW has a wrapper.
ASSERT = """
#ifdef _WIN32
__declspec(dllimport) void _wassert(const void *, const void *, int);
#define assert(x) if (!(x)) _wassert(0, 0, __LINE__)
#else
#include <assert.h>
#endif
"""
CHECKED = ASSERT + "".join(f"int f{n}(int x) {{ assert(x != {n}); return x * {n}; }}\n" for n in range(30))


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "aarch64-linux-gnu", "x86_64-macos", MACOS, WINDOWS])
def test_real_compilers_assertions_and_vector_code_are_counted(tmp_path, target):
    source = CHECKED + KERNEL * target.startswith("x86_64")
    suffix = ".dll" if target == WINDOWS else ".dylib" if "macos" in target else ".so"
    built = library(tmp_path / f"a{suffix}", source, ["-O2", "-UNDEBUG"], zig(target))
    census = inspect_files([built])[0].binaries[0].census
    # The linker for Windows adds a jump of its own.
    assert census.assertions == 30 + (target == WINDOWS)
    assert (census.vectors.get("avx2", 0) >= 50) == target.startswith("x86_64")


def test_one_command_accepts_a_loss_for_one_version(tmp_path):
    fast, slow = library(tmp_path / "fast.so", KERNEL), library(tmp_path / "slow.so", "void work(int *v) { v[0]++; }")
    old = wheel(tmp_path / "old", {"demo/libwork.so": fast})
    new, newer = (wheel(tmp_path / v, {"demo/libwork.so": slow}, version=v) for v in ("1.1rc1", "1.2"))
    (finding,) = cli_json("check", new, "--previous", old, status=1)["findings"]
    assert "lost its AVX2 code" in finding["message"]
    command = finding["fix"].partition("run: shipway ")[2].split()
    assert command == ["accept", "1.1", "AVX2"]
    cli(*command, "--in", "typed.yml", cwd=tmp_path)
    cli("check", new, "--previous", old, "--accept", tmp_path / "written.yml")
    for file in (tmp_path / "typed.yml", tmp_path / "written.yml"):
        cli("check", new, "--previous", old, "--waivers", file)
        findings = cli_json("check", newer, "--previous", old, "--waivers", file, status=1)["findings"]
        assert [finding["severity"] for finding in findings] == ["error"]


@pytest.mark.quick
def test_a_loss_is_accepted_only_for_the_project_that_has_the_version():
    now = [wheel_facts(code(), name=name, version=version) for name, version in (("a", "2.0"), ("b", "1.5"))]
    options = GateOptions(previous=[wheel_facts(code(**OPENMP), name=name) for name in "ab"])
    waivers = [Waiver.model_validate(entry) for entry in waivers_for(judge(now, options).findings)]
    assert [waiver.version for waiver in waivers] == ["2.0", "1.5"]
    findings = judge(now, replace(options, waivers=waivers[1:])).findings
    assert [finding.artifact for finding in findings if finding.severity == "error"] == [now[0].name]


OURS = "  - {rule: symbols, reason: ours}\n"


@pytest.mark.quick
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "sdist: false",
        "waivers: []  # None.\nsdist: false\n",
        f"waivers:\n{OURS}\n# About it.\nsdist: false\n",
        f"waivers:\n{OURS[2:]}",
    ],
)
def test_a_pipeline_keeps_its_text_when_a_loss_is_accepted(tmp_path, text, newline):
    file = pipeline(setuptools_project(tmp_path), text)
    lines = file.read_text("utf-8").splitlines()
    file.write_bytes(newline.join(["\ufeff# Größe", *lines]).encode())
    nightly = write(tmp_path, {"nightly.yml": f"extends: {file.relative_to(tmp_path).as_posix()}"}) / "nightly.yml"
    for _ in range(2):
        cli("accept", "2.0", "OpenMP", "--in", nightly if "waivers" in text else file, "--reason", "a: b #c")
    *earlier, waiver = shipway.load(nightly).release.settings.waivers
    assert (waiver.symbol, waiver.version, waiver.reason, len(earlier)) == (
        ("OpenMP",),
        "2.0",
        "a: b #c",
        "ours" in text,
    )
    written = file.read_bytes().decode().split(newline)
    assert written[0] == "\ufeff# Größe"
    assert {line.replace(": []", ":") for line in lines} <= set(written)


def unversioned(*names, **facts):
    return code(exports=["PyInit__c"], linkage={"wanted": (Wanted(None, NameTable.of(names)),)}, **facts)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("module", "tag", "fails"),
    [
        (unversioned("mallinfo"), "musllinux_1_2_x86_64", True),
        (unversioned("__memcpy_chk"), "musllinux_1_2_x86_64", True),
        (unversioned("malloc", "fopen64", "__stack_chk_fail", "strlcpy"), "musllinux_1_2_x86_64", False),
        (unversioned("mallinfo"), "manylinux_2_17_x86_64", False),
        (unversioned("shm_open"), "manylinux_2_28_x86_64", True),
        (unversioned("shm_open", needs=["librt.so.1"]), "manylinux_2_28_x86_64", False),
        (unversioned("shm_open", needs=["libtorch_cpu.so"]), "manylinux_2_28_x86_64", False),
        (unversioned("backtrace", needs=["libexecinfo.so.1"]), "musllinux_1_2_x86_64", False),
        (unversioned("shm_open"), "manylinux_2_34_x86_64", False),
        (unversioned("clock_gettime"), "manylinux_2_17_x86_64", False),
    ],
)
def test_a_function_has_to_be_in_the_promised_c_library(module, tag, fails):
    assert [severity for severity, _ in found(wheel_facts(module, tag=tag), rule="undefined-symbol")] == [
        "error"
    ] * fails


@pytest.mark.quick
def test_libraries_that_users_may_lack():
    def missing(artifact):
        return found(artifact, rule="missing-library")

    module = code("demo/_c.pyd", format="pe", exports=["PyInit__c"], needs=["helper.dll"])
    assert missing(wheel_facts(module, tag="win_amd64")) == [("error", "helper.dll")]
    assert missing(wheel_facts(module, tag="win_amd64", requires=["tools"])) == [("warning", "helper.dll")]
    assert missing(wheel_facts(code(needs=["libexpat.so.1", "libz.so.1"]))) == [("warning", "libexpat.so.1")]
    assert missing(nuget_facts(code("runtimes/freebsd-x64/native/liba.so", needs=["libthr.so.3"]))) == []
    misplaced = nuget_facts(code("runtimes/browser-wasm/native/liba.dylib", format="macho"))
    assert found(misplaced, rule="platform-arch") == [("error", None)]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("runtime", "names", "warns"),
    [
        ("MSVCP140.dll", ["_Mtx_lock"], True),
        ("MSVCP140.dll", ["_Mtx_lock", "_Mtx_init_in_situ"], False),
        ("msvcp140-0a1b2c3d.dll", ["_Mtx_lock"], False),
    ],
)
def test_a_mutex_that_older_runtimes_crash_in(runtime, names, warns):
    module = code(
        format="pe", linkage={"wanted": (Wanted(runtime, NameTable.of(names)),)}, layout=Layout(toolset=(14, 44))
    )
    assert found(wheel_facts(module, tag="win_amd64"), rule="loadable") == [("warning", "std::mutex")] * warns


@pytest.mark.quick
def test_stale_modules_and_many_assertions_are_warnings():
    copies = [code(f"demo/_c.cpython-31{n}-x86_64-linux-gnu.so", exports=["PyInit__c"]) for n in (0, 1, 2)]
    assert found(wheel_facts(*copies), rule="python-abi") == [("warning", None)] * 2
    assert found(wheel_facts(*copies, python="py3-none"), rule="python-abi") == []
    for count, size, warns in ((900, 1 << 20, True), (90, 1 << 16, False), (900, 8 << 20, False)):
        facts = wheel_facts(code(size=size, census=Census(assertions=count)))
        assert found(facts, rule="debug-runtime") == [("warning", "assertions")] * warns


@pytest.mark.quick
@pytest.mark.parametrize("snapshot", ["", "g1234abc.d20260101.", "5.g1234abc.dirty."])
@pytest.mark.parametrize("labels", [("cpu", "cu129"), ("pt28cpu", "pt28cu129"), ("cpu.torch2.8", "rocm6.2.torch2.8")])
def test_each_build_label_is_compared_with_itself(snapshot, labels):
    def release(start, *binaries):
        return [wheel_facts(own, version=start + label) for own, label in zip(binaries, labels, strict=True)]

    previous = release("1+", code(), gpu(80))
    assert found(*release(f"2+{snapshot}", code(), gpu(80)), previous=previous) == []
    assert found(*release(f"2+{snapshot}", code(), code()), previous=previous) == [("error", "GPU")]
    released = [Version(wheel.metadata.version) for wheel in previous]
    assert [previous_python_version(f"2+{snapshot}{label}", released) for label in labels] == released


@pytest.mark.quick
def test_a_copy_of_the_release_among_the_previous_files_hides_no_loss():
    now, later = (wheel_facts(code(), version=version) for version in "23")
    previous = [wheel_facts(code(**OPENMP)), replace(now, file="archive" / now.file), later]
    assert found(now, previous=previous) == [("error", "OpenMP")]


@pytest.mark.quick
def test_two_wheels_for_one_python_are_each_compared_with_their_like():
    def release(version):
        newer = wheel_facts(code(), version=version, tag="manylinux_2_28_x86_64")
        return [wheel_facts(code(**OPENMP), version=version), newer]

    assert found(*release("2")) == [("warning", "OpenMP")]
    assert found(*release("2"), previous=release("1")) == []
    assert ("warning", "floor") in found(release("2")[1], previous=release("1"))
    assert found(wheel_facts(version="2", tag="any"), previous=[wheel_facts()]) == [("warning", "linux-x86_64")]


@pytest.mark.quick
def test_neither_damaged_test_data_nor_a_slighter_loss_hides_a_grave_one():
    for path, expected in (("demo/tests/cut.zip", [("error", "OpenMP")]), ("demo/_c.abi3.so", [])):
        now = replace(wheel_facts(code(), version="2"), problems=(Problem(path, "cut short"),))
        assert found(now, previous=[wheel_facts(code(**OPENMP))]) == expected
    both = [code(**OPENMP), code("demo/_d.so", **OPENMP)]
    now = [wheel_facts(code(), both[1], version="2"), wheel_facts(code(), version="2", python="cp312-cp312")]
    assert ("error", "OpenMP") in found(*now, previous=[wheel_facts(*both)])
