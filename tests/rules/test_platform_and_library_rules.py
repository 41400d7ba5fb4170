"""platform-arch, platform-floor, debug-runtime and missing-library: whether a package loads where it claims to."""

import pytest

import shipway
from shipway.host import tools
from support import (
    THREE,
    findings,
    library,
    need,
    need_linux,
    nupkg,
    pipeline,
    run,
    universal,
    wheel,
    write,
    zig,
)

EXTENSION = THREE + "int PyInit_a(int a) { return a * 7; }"
CALLS_HELPER = "int helper(int); int PyInit_a(int a) { return helper(a) + a; }"


@pytest.mark.parametrize(
    ("name", "tag", "fails"),
    [
        ("a.so", "manylinux2014_x86_64", False),
        ("a.so", "manylinux2014_aarch64", True),
        ("a.so", "win_amd64", True),
        ("a.so", "any", False),
        ("a.dll", "win_amd64", False),
        ("a.dll", "win32", True),
        ("a.dll", "win_arm64", True),
        ("a.dylib", "macosx_11_0_arm64", False),
        ("a.dylib", "macosx_11_0_x86_64", True),
        ("a.dylib", "macosx_11_0_universal2", True),
    ],
)
def test_format_and_processor_against_the_tag(tmp_path, name, tag, fails):
    package = wheel(tmp_path, {f"demo/{name}": library(tmp_path / name, EXTENSION)}, tag)
    assert bool(findings(package, "platform-arch")) == fails


def test_format_and_processor_against_the_runtime_id(tmp_path):
    file = library(tmp_path / "a.so")
    package = nupkg(
        tmp_path, "Demo", {f"runtimes/{rid}/native/a.so": file for rid in ("linux-x64", "linux-arm64", "win10-x64")}
    )
    assert [finding.path.split("/")[1] for finding in findings(package, "platform-arch")] == [
        "linux-arm64",
        "win10-x64",
    ]


@pytest.mark.parametrize(("wide", "narrow"), [("hook_amd64", "hook_x86"), ("hook64bit", "hook32bit")])
def test_anycpu_assemblies_and_a_launcher_for_each_processor_fit(tmp_path, wide, narrow):
    run(need_linux("mcs"), "-target:library", write(tmp_path, {"a.cs": "class A { void F() {} }"}) / "a.cs")
    members = {
        "demo/a.dll": tmp_path / "a.dll",
        f"demo/{wide}.dll": library(tmp_path / "64.dll"),
        f"demo/{narrow}.dll": library(tmp_path / "32.dll", compiler=[need("i686-w64-mingw32-gcc")]),
    }
    (finding,) = shipway.check(wheel(tmp_path, members, "win_amd64")).findings
    assert (finding.severity, finding.path) == ("warning", f"demo/{narrow}.dll")


def test_two_modules_with_like_names_are_not_copies_of_one(tmp_path):
    members = {
        "demo/_f64.pyd": library(tmp_path / "a.pyd", EXTENSION.replace("PyInit_a", "PyInit__f64")),
        "demo/_f32.pyd": library(tmp_path / "a.so", EXTENSION.replace("PyInit_a", "PyInit__f32")),
    }
    assert [f.path for f in findings(wheel(tmp_path, members, "win_amd64"), "platform-arch")] == ["demo/_f32.pyd"]


def test_a_library_needs_every_slice_that_links_it(tmp_path):
    built = {}
    for arch in ("x86_64", "aarch64"):
        compiler, flags = zig(f"{arch}-macos.11.0"), ["-O2", "-Wl,-install_name,@loader_path/libhelper.dylib"]
        helper = library(tmp_path / arch / "libhelper.dylib", THREE.replace("add", "helper"), flags, compiler)
        built[arch] = library(tmp_path / arch / "a.dylib", CALLS_HELPER, ["-O2", helper], compiler)
    members = {"a.so": universal(tmp_path / "a.so", *built.values()), "libhelper.dylib": helper, "spare.dylib": helper}
    package = wheel(tmp_path, members, "macosx_11_0_universal2")
    assert [finding.path for finding in findings(package, "platform-arch")] == ["libhelper.dylib"]


def test_a_musl_library_needs_a_musl_runtime_id(tmp_path):
    source = "#include <stdio.h>\nint greet(const char *name) { return puts(name) + 1; }"
    file = library(tmp_path / "a.so", source, compiler=zig("x86_64-linux-musl"))
    paths = ("linux-x64/native/a.so", "linux-x64/native/a-musl.so", "linux-musl-x64/native/a.so")
    (finding,) = findings(nupkg(tmp_path, "Demo", {f"runtimes/{path}": file for path in paths}), "platform-floor")
    assert (finding.path, finding.message[:16]) == ("runtimes/linux-x64/native/a.so", "This needs musl,")


@pytest.mark.parametrize(("tag", "warned"), [("manylinux_2_17_x86_64", True), ("manylinux_2_34_x86_64", False)])
def test_the_floor_of_libstdcxx(tmp_path, tag, warned):
    source = "#include <string>\nvoid grow(std::string &text) { text.resize(9); }"
    package = wheel(
        tmp_path, {"a.so": library(tmp_path / "a.so", source, compiler=[need_linux("g++")], suffix=".cpp")}, tag
    )
    expected = [f"This needs GLIBCXX_3.4.21, but {tag} promises 3.4.19."] * warned
    assert [finding.message for finding in findings(package, "platform-floor", "warning")] == expected


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("manylinux_2_34_x86_64", None),
        (
            "manylinux_2_34_x86_64.manylinux2014_x86_64",
            "This needs glibc 2.34, but manylinux2014_x86_64 promises 2.17.",
        ),
        ("musllinux_1_2_x86_64", "This needs glibc, but musllinux_1_2_x86_64 promises musl."),
    ],
)
def test_the_glibc_floor_counts_for_a_program_with_no_suffix(tmp_path, tag, message):
    source = write(tmp_path, {"a.c": THREE + "int main(void) { return 0; }"}) / "a.c"
    run(*zig("x86_64-linux-gnu.2.34"), "-O2", "-s", source, "-o", tmp_path / "tool", cwd=tmp_path)
    found = findings(wheel(tmp_path, {"demo-1.0.data/scripts/tool": tmp_path / "tool"}, tag), "platform-floor")
    assert [finding.message for finding in found] == [message] * bool(message)


@pytest.mark.parametrize(
    ("target", "tag", "severity"),
    [
        ("x86_64-macos.11.0", "macosx_10_9_x86_64", "error"),
        ("x86_64-macos.10.15", "macosx_10_13_x86_64", "error"),
        ("aarch64-macos.13.3", "macosx_13_0_arm64", "warning"),
        ("aarch64-macos.11.0", "macosx_10_9_arm64", None),
    ],
)
def test_the_macos_floor(tmp_path, target, tag, severity):
    result = shipway.check(wheel(tmp_path, {"a.dylib": library(tmp_path / "a.dylib", compiler=zig(target))}, tag))
    assert [(f.rule, f.severity) for f in result.findings] == [("platform-floor", severity)] * bool(severity)


def importing(folder, name):
    definition = write(folder, {"x.def": f"LIBRARY {name}\nEXPORTS\nhelper\n"}) / "x.def"
    run(tools.zig(), "dlltool", "-m", "i386:x86-64", "-d", definition, "-l", folder / "x.lib")
    return library(folder / "a.pyd", CALLS_HELPER, ["-O2", folder / "x.lib"], [need("x86_64-w64-mingw32-gcc")])


@pytest.mark.parametrize(
    ("name", "debug"),
    [
        ("ucrtbased.dll", True),
        ("VCRUNTIME140_1D.dll", True),
        ("MSVCP140D.dll", True),
        ("python312_d.dll", True),
        ("pgort140.dll", True),
        ("ucrtbase.dll", False),
        ("msvcp140-d4c2.dll", False),
        ("python3.dll", False),
        ("hid.dll", False),
    ],
)
def test_debug_runtimes_on_windows(tmp_path, name, debug):
    assert bool(findings(importing(tmp_path, name), "debug-runtime")) == debug


@pytest.mark.parametrize(("compiler", "sanitizer"), [("gcc", "address"), ("gcc", "undefined"), ("clang", "thread")])
def test_sanitizers(tmp_path, compiler, sanitizer):
    file = library(tmp_path / "a.so", THREE, ["-O2", f"-fsanitize={sanitizer}"], [need_linux(compiler)])
    assert "a sanitizer runtime" in findings(file, "debug-runtime")[0].message


def test_a_debug_python(tmp_path):
    import sysconfig

    source = "#define Py_DEBUG\n#include <Python.h>\nvoid drop(PyObject *o) { Py_DECREF(o); }"
    file = library(tmp_path / "a.so", source, ["-O2", f"-I{sysconfig.get_path('include')}"], [need_linux("gcc")])
    assert "a debug Python" in findings(file, "debug-runtime")[0].message


def chain(folder, *link_flags):
    """An extension that needs libhelper, which needs libdeep and has no search path of its own."""
    gcc = [need_linux("gcc"), f"-L{folder}"]
    deep = library(folder / "libdeep.so", THREE, ["-O2"], gcc)
    helper = library(
        folder / "libhelper.so", "int add(); int helper(int a) { return add(a, a) + a; }", ["-O2", "-ldeep"], gcc
    )
    extension = library(folder / "a.so", CALLS_HELPER, ["-O2", "-lhelper", *link_flags], gcc)
    return wheel(folder, {"demo/a.so": extension, "libs/libhelper.so": helper, "libs/libdeep.so": deep})


@pytest.mark.parametrize(
    ("flags", "unreachable"),
    [
        (["-Wl,--disable-new-dtags,-rpath,$ORIGIN/../libs"], []),
        (["-Wl,--enable-new-dtags,-rpath,$ORIGIN/../libs"], ["libdeep.so"]),
        (["-Wl,-rpath,/libs"], ["libhelper.so", "libdeep.so"]),
    ],
)
def test_rpath_is_inherited_and_runpath_is_not(tmp_path, flags, unreachable):
    found = findings(chain(tmp_path, *flags), "missing-library", "warning")
    assert [finding.symbol for finding in found] == unreachable
    assert all("not where the loader looks" in finding.message for finding in found)


@pytest.mark.parametrize(("flags", "missing"), [(["-Wl,-rpath,@loader_path"], False), ([], True)])
def test_rpath_on_macos(tmp_path, flags, missing):
    helper = library(
        tmp_path / "libhelper.dylib",
        THREE.replace("add", "helper"),
        ["-O2", "-Wl,-install_name,@rpath/libhelper.dylib"],
    )
    extension = library(tmp_path / "a.dylib", CALLS_HELPER, ["-O2", helper, *flags])
    package = wheel(tmp_path, {"demo/a.so": extension, "demo/libhelper.dylib": helper}, "macosx_11_0_arm64")
    assert bool(findings(package, "missing-library", "warning")) == missing


def test_a_missing_library_is_an_error_under_a_pipeline_unless_it_is_external(tmp_path):
    package = wheel(tmp_path, {"demo/a.pyd": importing(tmp_path, "Vendor2.dll")}, "win_amd64", requires=["other"])
    assert len(findings(package, "missing-library", "warning")) == 1
    assert len(findings(package, "missing-library", pipeline=pipeline(tmp_path))) == 1
    assert shipway.check(package, pipeline=pipeline(tmp_path, "external: vendor*")).findings == ()
