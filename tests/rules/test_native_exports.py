import pytest

import shipway
from support import THREE, dotnet, findings, library, need, nupkg, pipeline, wheel, write

WRAPPER = """
using System.Runtime.InteropServices;
namespace Demo;
public static partial class Native {
    [DllImport("core")] public static extern int add(int a, int b);
    [LibraryImport("core", EntryPoint = "clamp", StringMarshalling = StringMarshalling.Utf8)]
    public static partial int Clamp(string text);
    [DllImport("core", CharSet = CharSet.Unicode)] public static extern double dot();
    [DllImport("kernel32.dll")] public static extern int GetTickCount();
}"""
PROJECT = """<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><AllowUnsafeBlocks>true</AllowUnsafeBlocks>
<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup></Project>"""
NAMES = {"linux-x64": "libcore.so", "win-x64": "core.dll", "osx-arm64": "libcore.dylib"}


@pytest.fixture(scope="module")
def assembly(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("wrapper"), {"Demo.csproj": PROJECT, "Native.cs": WRAPPER})
    dotnet("build", "-c", "Release", "-o", "out", cwd=folder)
    return folder / "out" / "Demo.dll"


def release(folder, assembly, version="1.0.0", **sources):
    natives = {
        f"runtimes/{rid}/native/{name}": library(folder / name, sources.get(rid.partition("-")[0], THREE))
        for rid, name in NAMES.items()
    }
    return [nupkg(folder, "Demo.Managed", {"lib/net8.0/Demo.dll": assembly}), nupkg(folder, "Demo", natives, version)]


def test_a_complete_set_passes(tmp_path, assembly):
    assert shipway.check(release(tmp_path, assembly)).findings == ()


@pytest.mark.parametrize("runtime_id", NAMES)
def test_the_finding_names_symbol_method_and_runtime_id(tmp_path, assembly, runtime_id):
    broken = {runtime_id.partition("-")[0]: THREE.replace("int clamp", "static int clamp")}
    (finding,) = findings(release(tmp_path, assembly, **broken), "native-exports")
    assert f"Demo.Native.Clamp needs clamp on {runtime_id}" in finding.full_message
    assert finding.path == f"runtimes/{runtime_id}/native/{NAMES[runtime_id]}"


def test_only_windows_tries_the_wide_name(tmp_path, assembly):
    wide = THREE.replace("dot", "dotW")
    (finding,) = findings(release(tmp_path, assembly, win=wide, linux=wide), "native-exports")
    assert (finding.symbol, finding.platform) == ("dot", "linux-x86_64")


def test_stdcall_names_are_decorated_on_32_bit_windows(tmp_path, assembly):
    exports = write(tmp_path, {"core.def": "EXPORTS\n_add@8=add\n_clamp@4=clamp\n_dot@0=dot\n"}) / "core.def"
    file = library(tmp_path / "core.dll", THREE, ["-O2", exports], [need("i686-w64-mingw32-gcc")])
    package = nupkg(tmp_path, "Demo", {"lib/net8.0/Demo.dll": assembly, "runtimes/win-x86/native/core.dll": file})
    assert findings(package, "native-exports") == []


def test_a_library_under_the_wrong_name_is_absent(tmp_path, assembly):
    members = {
        "lib/net8.0/Demo.dll": assembly,
        "runtimes/linux-x64/native/libcore.so": library(tmp_path / "a.so"),
        "runtimes/win-x64/native/libcore.dll": library(tmp_path / "a.dll"),
    }
    (finding,) = findings(nupkg(tmp_path, "Demo", members), "native-exports")
    assert "win-x64 has no library" in finding.message


def test_a_wrong_name_is_found_where_each_runtime_id_has_its_own_package(tmp_path, assembly):
    wrapper = nupkg(tmp_path, "Demo", {"lib/net8.0/Demo.dll": assembly})
    linux = nupkg(tmp_path, "Demo.Linux", {"runtimes/linux-x64/native/libcore.so": library(tmp_path / "a.so")})
    windows = nupkg(tmp_path, "Demo.Windows", {"runtimes/win-x64/native/libcore.dll": library(tmp_path / "a.dll")})
    (finding,) = findings([wrapper, linux, windows], "native-exports")
    assert "libcore.dll has these entry points" in finding.full_message
    assert len(findings([wrapper, windows], "native-exports", "warning")) == 1


@pytest.mark.parametrize(
    ("allowed", "restored"),
    [("0.9", "1.2.0-rc.2"), ("[1.2]", "1.2.0"), ("(1.2.0, 2)", "1.10.0"), ("(,1.1]", None), ("1.2.0-rc.10", "1.2.0")],
)
def test_a_wrapper_is_paired_with_the_version_that_nuget_would_restore(tmp_path, assembly, allowed, restored):
    broken = {"runtimes/linux-x64/native/libcore.so": library(tmp_path / "a.so", THREE.replace("add", "plus"))}
    for version in ("1.10.0", "1.2.0", "1.2.0-rc.2"):
        nupkg(tmp_path / "feed", "Native", broken, version)
    nupkg(tmp_path / "feed", "Demo", {"lib/net8.0/Demo.dll": assembly}, needs={"Native": allowed})
    expected = [f"Native.{restored}.nupkg"] * bool(restored)
    assert [finding.artifact for finding in findings(tmp_path / "feed", "native-exports")] == expected


def test_a_library_of_another_release_is_not_held_against_the_wrapper(tmp_path, assembly):
    assert findings(release(tmp_path, assembly, "0.9.0", win=THREE.replace("add", "plus")), "native-exports") == []


def test_waiving_one_symbol_does_not_hide_another(tmp_path, assembly):
    packages = release(tmp_path, assembly, win=THREE.replace("add", "plus").replace("clamp", "limit"))
    waivers = write(tmp_path, {"w.yml": "- {rule: native-exports, symbol: a*d, platform: windows-*, reason: unused}"})
    result = shipway.check(packages, waivers=waivers / "w.yml")
    assert [(f.symbol, f.severity, f.waived) for f in result.findings] == [
        ("clamp", "error", None),
        ("add", "note", "unused"),
    ]


def test_exports_that_the_pipeline_requires(tmp_path):
    file = pipeline(tmp_path, "exports: [{library: core, symbols: [add, subtract]}, {library: other, symbols: add}]")
    package = wheel(tmp_path, {"demo/libcore.so": library(tmp_path / "a.so")})
    assert [finding.symbol for finding in findings(package, "native-exports", pipeline=file)] == ["subtract", "other"]
