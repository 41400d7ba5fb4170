"""python-abi, undefined-symbol, loadable, float-mode and their older neighbours, on what real toolchains make."""

import json
from importlib.resources import files

import pytest

from fakes import binary, severities, wheel_facts
from shipway.rules.system_libraries import is_system_library
from support import MACOS, THREE, device_code, findings, library, need_linux, pipeline, run, universal, wheel, zig

INTEL_MAC = "x86_64-macos.10.15"
LOOKUP = ["-O2", "-undefined", "dynamic_lookup"]


def module(calls="", name="m"):
    declared = "".join(f"void {call}(void);" for call in calls.split())
    called = "".join(f"{call}();" for call in calls.split())
    return f"{THREE}{declared} void *PyInit_{name}(void) {{ {called} return 0; }}"


def gcc():
    return [need_linux("gcc")]


def mingw():
    return [need_linux("x86_64-w64-mingw32-gcc")]


def test_an_abi3_module_keeps_to_the_stable_abi_of_its_tag(tmp_path):
    built = library(tmp_path / "m.so", module("PyLong_FromLong PyType_GetName _PyLong_Sign"))

    def unstable(python):
        return [f.symbol for f in findings(wheel(tmp_path, {"m.abi3.so": built}, python=python), "python-abi")]

    assert unstable("cp310-abi3") == ["PyType_GetName", "_PyLong_Sign"]
    assert unstable("cp311-abi3") == ["_PyLong_Sign"]
    assert unstable("cp310-cp310") == []


def test_another_pythons_dll_and_a_link_to_libpython(tmp_path):
    python = library(tmp_path / "python311.dll", "void PyErr_Clear(void) {}", compiler=mingw())
    built = library(tmp_path / "m.pyd", module("PyErr_Clear"), ["-O2", python], mingw())
    for tag, expected in (("cp311-cp311", []), ("cp312-cp312", ["python311.dll"]), ("cp311-abi3", ["python311.dll"])):
        packed = wheel(tmp_path, {"m.pyd": built}, "win_amd64", python=tag)
        assert [finding.symbol for finding in findings(packed, "python-abi")] == expected
    name = "libpython3.11.so.1.0"
    python = library(tmp_path / "libpython.so", "void PyErr_Clear(void) {}", ["-O2", f"-Wl,-soname,{name}"], gcc())
    built = library(tmp_path / "m.so", module("PyErr_Clear"), ["-O2", python], gcc())
    assert [finding.symbol for finding in findings(wheel(tmp_path, {"m.so": built}), "python-abi")] == [name]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("python", "tag", "names", "expected"),
    [
        ("cp312-cp312", "manylinux_2_17_x86_64", "m.cpython-312-x86_64-linux-gnu.so", []),
        ("cp312-cp312", "manylinux_2_17_x86_64", "m.cpython-311-x86_64-linux-gnu.so", ["error"]),
        ("cp312-cp312", "manylinux_2_17_x86_64", "m.cpython-312-aarch64-linux-gnu.so", ["error"]),
        ("cp313-cp313t", "manylinux_2_17_x86_64", "m.cpython-313-x86_64-linux-gnu.so", ["error"]),
        ("cp310-cp310", "musllinux_1_2_x86_64", "m.cpython-310-x86_64-linux-gnu.so", []),
        ("cp311-cp311", "musllinux_1_2_x86_64", "m.cpython-311-x86_64-linux-gnu.so", ["error"]),
        ("cp311-abi3", "manylinux_2_17_x86_64", "m.cpython-311-x86_64-linux-gnu.so", ["error"]),
        ("py3-none", "linux_x86_64", "m.cpython-311-x86_64-linux-gnu.so", ["error"]),
        ("py3-none", "linux_x86_64", "m.cpython-311-x86_64-linux-gnu.so m.cpython-312-x86_64-linux-gnu.so", []),
        (
            "cp312-cp312",
            "linux_x86_64",
            "m.cpython-311-x86_64-linux-gnu.so m.cpython-312-x86_64-linux-gnu.so",
            ["warning"],
        ),
        ("cp312-cp312", "linux_x86_64", "other.abi3.so", ["error"]),
        ("cp312-cp312", "linux_x86_64", "other.so", ["warning"]),
        ("cp312-cp312", "linux_x86_64", "libother.so m/__init__.abi3.so", []),
        ("cp312-cp312", "win_amd64", "m.cp312-win_amd64.pyd", []),
        ("cp312-cp312", "win_amd64", "m.abi3.so", ["error"]),
        ("pp311-pypy311_pp73", "linux_x86_64", "m.pypy311-pp73-x86_64-linux-gnu.so", []),
    ],
)
def test_suffixes_and_names(python, tag, names, expected):
    format = "pe" if tag.startswith("win") else "elf"
    modules = [binary(f"demo/{name}", format, exports=["PyInit_m"]) for name in names.split()]
    assert severities("python-abi", wheel_facts(*modules, tag=tag, python=python)) == expected


def test_a_symbol_that_nothing_supplies(tmp_path):
    built = library(tmp_path / "m.so", module("PyErr_Clear forgotten sync"), compiler=gcc())
    assert [f.symbol for f in findings(wheel(tmp_path, {"m.so": built}), "undefined-symbol")] == ["forgotten"]
    assert findings(wheel(tmp_path, {"m.so": built}, requires=["torch"]), "undefined-symbol", "warning")
    supplier = library(tmp_path / "libs.so", "void forgotten(void) {}")
    assert not findings(wheel(tmp_path, {"m.so": built, "libs.so": supplier}), "undefined-symbol")
    waived = pipeline(tmp_path, "waivers: [{rule: undefined-symbol, symbol: forgot*, reason: r}]")
    assert not findings(wheel(tmp_path, {"m.so": built}), "undefined-symbol", pipeline=waived)


def test_cplusplus_that_was_linked_as_c(tmp_path):
    source = '#include <string>\nextern "C" void *PyInit_m(const char *s) { return new std::string(s); }'
    for compiler, fails in (("gcc", True), ("g++", False)):
        built = library(tmp_path / "m.so", source, compiler=[need_linux(compiler)], suffix=".cpp")
        assert bool(findings(wheel(tmp_path, {"m.so": built}), "undefined-symbol")) == fails


def test_a_bundled_library_of_another_version(tmp_path):
    new = library(tmp_path / "new" / "k.dll", "void older(void) {} void newer(void) {}", compiler=mingw())
    old = library(tmp_path / "old" / "k.dll", "void older(void) {}", compiler=mingw())
    built = library(tmp_path / "m.pyd", module("older newer"), ["-O2", new], mingw())
    for bundled, expected in ((new, []), (old, ["newer"])):
        packed = wheel(tmp_path, {"m.pyd": built, "k.dll": bundled}, "win_amd64")
        assert [finding.symbol for finding in findings(packed, "undefined-symbol")] == expected


def test_a_library_that_only_one_slice_got(tmp_path):
    intel = library(tmp_path / "intel.so", module("PyErr_Clear"), LOOKUP, zig(INTEL_MAC))
    arm = library(tmp_path / "arm.so", module("PyErr_Clear forgotten"), LOOKUP, zig(MACOS))
    both = universal(tmp_path / "m.so", intel, arm)
    (finding,) = findings(wheel(tmp_path, {"m.so": both}, "macosx_11_0_universal2", requires=["x"]), "undefined-symbol")
    assert (finding.symbol, finding.platform) == ("forgotten", "macos-arm64")


def test_what_loaders_refuse(tmp_path):
    def refusals(file, tag="manylinux_2_17_x86_64"):
        return [finding.symbol for finding in findings(wheel(tmp_path, {file.name: file}, tag), "loadable")]

    stack = library(tmp_path / "stack.so", flags=["-O2", "-Wl,-z,execstack"], compiler=gcc())
    assert (refusals(stack), refusals(stack, "musllinux_1_2_x86_64")) == (["executable stack"], [])
    arm = [need_linux("aarch64-linux-gnu-gcc")]
    for size, expected in ((4096, ["pages"]), (65536, [])):
        built = library(tmp_path / "pages.so", flags=["-O2", f"-Wl,-z,max-page-size={size}"], compiler=arm)
        assert refusals(built, "manylinux_2_17_aarch64") == expected
    signed = library(tmp_path / "a.dylib")
    assert refusals(signed, "macosx_11_0_arm64") == []
    signed.write_bytes(signed.read_bytes().replace(b"a.dylib", b"b.dylib", 1))
    assert refusals(signed, "macosx_11_0_arm64") == ["signature"]


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc", "x86_64-w64-mingw32-gcc"])
def test_fast_math_at_link_time(tmp_path, compiler):
    def fails(*flags):
        return bool(findings(library(tmp_path / "a.dll", flags=flags, compiler=[need_linux(compiler)]), "float-mode"))

    # From GCC 13 on, only a program gets this object unasked.
    start_up = run(compiler, "-print-file-name=crtfastmath.o").strip()
    assert (fails("-O2"), fails("-O2", start_up)) == (False, True)


def test_a_mode_that_is_put_back_is_fine(tmp_path):
    start = "#include <xmmintrin.h>\nvolatile float x; __attribute__((constructor)) static void start(void) {{ {} }}"
    flush = "unsigned old = _mm_getcsr(); _mm_setcsr(old | 0x8040); x *= x;"
    assert findings(library(tmp_path / "a.so", start.format(flush)), "float-mode")
    assert not findings(library(tmp_path / "b.so", start.format(f"{flush} _mm_setcsr(old);")), "float-mode")


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("--coverage", "coverage"),
        ("-pg", "profiling"),
        ("-finstrument-functions", "profiling"),
        ("-fsanitize=undefined -static-libubsan", "sanitizer"),
    ],
)
def test_builds_that_measure_themselves(tmp_path, flags, kind):
    built = library(tmp_path / "a.so", flags=["-O2", *flags.split()], compiler=gcc())
    assert [finding.symbol for finding in findings(built, "debug-runtime")] == [kind]


def test_a_package_that_is_mostly_debug_info(tmp_path):
    source = THREE + "".join(f"struct s{n} {{ int member_with_a_long_name_{n}; }};" for n in range(20_000))
    (tmp_path / "a.c").write_text(source, encoding="utf-8")
    run(*gcc(), "-shared", "-fPIC", "-O2", "-g", "-fno-eliminate-unused-debug-types", "a.c", "-o", "a.so", cwd=tmp_path)
    assert findings(wheel(tmp_path, {"a.so": tmp_path / "a.so"}), "symbols", "warning")
    assert not findings(wheel(tmp_path, {"a.so": tmp_path / "a.so", "data": bytes(5 << 20)}), "symbols", "warning")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("format", "tag", "needed", "expected"),
    [
        ("macho", "macosx_11_0_x86_64", "/opt/homebrew/opt/xz/lib/liblzma.5.dylib", ["error"]),
        ("macho", "macosx_11_0_x86_64", "@rpath/libtorch.dylib", ["warning"]),
        ("pe", "win_amd64", "libwinpthread-1.dll", ["error"]),
        ("pe", "win_amd64", "QUARTZ.dll", []),
        ("elf", "musllinux_1_2_x86_64", "libstdc++.so.6", ["warning"]),
        ("elf", "manylinux_2_17_x86_64", "libstdc++.so.6", []),
    ],
)
def test_libraries_that_no_other_package_would_bring(format, tag, needed, expected):
    assert severities("missing-library", wheel_facts(binary(format=format, needs=[needed]), tag=tag)) == expected


@pytest.mark.quick
def test_our_system_libraries_agree_with_the_repair_tools():
    from delvewheel._dll_list import ignore_names_x64

    assert all(is_system_library("pe", name) for name in ignore_names_x64)
    pytest.importorskip("auditwheel")
    for family in ("manylinux", "musllinux"):
        policies = json.loads((files("auditwheel") / "policy" / f"{family}-policy.json").read_bytes())
        allowed = {name for policy in policies for name in policy["lib_whitelist"]}
        assert all(is_system_library("elf", name, musl=family == "musllinux") for name in allowed)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("requires", "expected"),
    [
        ("nvidia-cuda-runtime-cu12", ["error"]),
        ("nvidia-cuda-runtime==13.*", []),
        ("nvidia-cuda-runtime-cu12; extra == 'a'", []),
    ],
)
def test_a_cuda_runtime_that_contradicts_the_requirements(requires, expected):
    assert severities("gpu-coverage", wheel_facts(binary(needs=["libcudart.so.13"]), requires=[requires])) == expected


def test_a_toolkit_that_contradicts_the_variant(tmp_path):
    built = wheel(tmp_path, {"demo/k.fatbin": device_code(tmp_path / "k.fatbin")}, name="demo-gpu")
    for version, expected in (("12.9", ["runtime"]), ("13.0", [])):
        file = pipeline(tmp_path, f'variants: {{cpu: {{}}, gpu: {{accelerator: cuda, cuda: "{version}"}}}}')
        assert [finding.symbol for finding in findings(built, "gpu-coverage", pipeline=file)] == expected


def test_waiving_the_symbols_that_are_shown_hides_no_other(tmp_path):
    names = [f"{prefix}{number}" for prefix, count in (("known_", 60), ("new_", 2)) for number in range(count)]
    source = "".join(f"int {name}(void); int use_{name}(void) {{ return {name}(); }}\n" for name in names)
    built = library(tmp_path / "m.so", f"{source}void *PyInit_m(void) {{ return 0; }}")
    (waivers := tmp_path / "waivers.yml").write_text("waivers: {rule: undefined-symbol, symbol: known_*, reason: a}")
    (left,) = findings(wheel(tmp_path, {"m.so": built}), "undefined-symbol", waivers=waivers)
    assert [part.symbol for part in left.parts] == ["new_0", "new_1"]
