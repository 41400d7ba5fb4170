"""package-valid for NuGet, held to the real client, and assembly-references."""

from dataclasses import replace

import pytest

from dotnet_projects import Consumer
from fakes import binary, nuget_facts, severities
from shipway.inspect.facts import ManagedCode
from support import THREE, findings, library, nupkg

IMPORT = 'N.f()); static class N { [System.Runtime.InteropServices.DllImport("f")] public static extern int f(); } //'


@pytest.mark.parametrize(
    ("runtime_id", "version", "more", "works"),
    [
        ("linux-x64", "1.0", {}, True),
        ("linux", "01.0.0.4", {"deep/other.nuspec": ""}, True),
        ("linux-x86_64", "1.0.0", {}, False),
        ("debian.12-x64", "1.0.0", {}, False),
        ("linux-x64", "1.0.0", {"Other.nuspec": "<package/>"}, False),
        ("linux-x64", "1.0.0rc1", {}, False),
    ],
)
@pytest.mark.exhaustive
def test_the_gate_agrees_with_the_real_client(sample_toolchains, tmp_path, runtime_id, version, more, works):
    native = library(tmp_path / "libf.so", f"{THREE}\nint f(void) {{ return 5; }}")
    package = nupkg(tmp_path / "feed", "Demo", {f"runtimes/{runtime_id}/native/libf.so": native} | more, version)
    try:
        answer = Consumer(tmp_path / "app", package.parent, ["Demo"], IMPORT).run()
    except AssertionError:
        answer = None
    assert (answer == "5", not findings(package, "package-valid")) == (works, works)


def described(artifact, **changes):
    return replace(artifact, metadata=replace(artifact.metadata, **changes), members=("Demo.nuspec", *artifact.members))


@pytest.mark.parametrize(
    ("paths", "changes", "expected"),
    [
        ([], {"core": {"icon": ("icon.png",)}}, ["error"]),
        (["images/Icon.png"], {"core": {"icon": ("images\\icon.png",)}}, []),
        ([], {"dependencies": (("A", "[1.0, 2.0)"), ("B", ""), ("C", "[1.0.0-rc.1]"))}, []),
        ([], {"dependencies": (("A", ">=1.0"),)}, ["error"]),
        (["runtimes/android-x64/native/a.so"], {}, ["error"]),
        (["runtimes/debian.12-x64/native/a.so", "runtimes/linux-x64/native/a.so"], {}, ["warning"]),
    ],
)
@pytest.mark.quick
def test_what_a_nuspec_and_its_folders_promise(paths, changes, expected):
    package = described(nuget_facts(*(binary(path, needs=["libc.so.6"]) for path in paths)), **changes)
    assert severities("package-valid", package) == expected


def assembly(path, *references):
    return binary(path, "pe", "anycpu", native=None, managed=ManagedCode("optimized", "", True, references=references))


@pytest.mark.parametrize(
    ("framework", "needed", "dependencies", "expected"),
    [
        ("net8.0", "System.Text.Json", [], []),
        ("net8.0", "System.CommandLine", [], ["error"]),
        ("net462", "System.Windows.Forms", [], []),
        ("net8.0", "Beside", [], []),
        ("net462", "Beside", [], ["error"]),
        ("net8.0", "Deep", ["Middle"], []),
        ("net8.0", "Absent", ["Middle"], ["error"]),
        ("net8.0", "Google.Protobuf", ["Google.Apis"], []),
        ("net8.0", "Absent", ["Google.Apis"], ["warning"]),
    ],
)
@pytest.mark.quick
def test_where_a_referenced_assembly_can_come_from(framework, needed, dependencies, expected):
    own = nuget_facts(assembly(f"lib/{framework}/Demo.dll", needed), assembly("lib/net8.0/Beside.dll"))
    packages = [
        described(own, dependencies=tuple((name, "1.0.0") for name in dependencies)),
        described(nuget_facts(name="Middle"), dependencies=(("Last", "[1.0.0]"),)),
        nuget_facts(assembly("lib/netstandard2.0/Deep.dll"), name="Last"),
    ]
    assert severities("assembly-references", *packages) == expected
