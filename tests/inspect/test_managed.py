import json
import shutil
from pathlib import Path

import pytest

import shipway
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from support import ROOT, SOURCES, cli, dotnet, need_linux, run, verdicts, write

PROJECT = """
<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup><TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework>{}</PropertyGroup>
  {}
</Project>"""


def test_plain_dotnet_pack_with_relwithdebinfo_fails_with_cause_and_fix(tmp_path):
    project = shutil.copytree(ROOT / "packaging/sample/dotnet/Sample", tmp_path / "Sample")
    dotnet("pack", "-c", "RelWithDebInfo", "-o", tmp_path / "dist", cwd=project)
    report = " ".join(cli("check", tmp_path / "dist", status=1).stdout.split())
    assert "error[managed-optimized] Sample.1.0.0.nupkg: lib/net" in report
    assert 'built as "RelWithDebInfo", which is optimized in CMake but means nothing to the C# compiler' in report
    assert "-p:Optimize=true" in report
    reference = shipway.check(next(project.glob("obj/*/*/ref/Sample.dll")))
    assert (reference.ok, reference.binaries[0].verdict, reference.findings[0].severity) == (
        True,
        "unoptimized",
        "note",
    )


@pytest.mark.exhaustive
def test_fsharp(tmp_path):
    offline = "<configuration><packageSources><clear /></packageSources></configuration>"
    project = PROJECT.format("", '<ItemGroup><Compile Include="A.fs" /></ItemGroup>')
    write(tmp_path, {"A.fsproj": project, "A.fs": "module A\nlet twice x = x * 2\n", "nuget.config": offline})
    for configuration, expected in (("Debug", "unoptimized"), ("Release", "optimized")):
        dotnet("build", "-c", configuration, "-o", configuration, cwd=tmp_path)
        assert verdicts(tmp_path / configuration / "A.dll", "managed") == [expected]


@pytest.mark.parametrize(
    ("attribute", "expected"),
    [("", "optimized"), ("Debuggable(true, false)", "optimized"), ("Debuggable(false, true)", "unoptimized")],
)
def test_no_attribute_and_the_two_boolean_constructor(tmp_path, attribute, expected):
    header = f"[assembly: System.Diagnostics.{attribute}]" if attribute else ""
    write(tmp_path, {"a.cs": header + "public class A { public int F() { return 1; } }"})
    run(need_linux("mcs"), "-target:library", "-out:a.pyd", "a.cs", cwd=tmp_path)
    (row,) = shipway.check(tmp_path / "a.pyd").binaries
    assert (row.code, row.arch, row.verdict) == ("managed", "anycpu", expected)


@pytest.mark.exhaustive
def test_the_verdict_agrees_with_dotnets_own_reader_on_the_whole_sdk(tmp_path):
    project = PROJECT.format("<OutputType>Exe</OutputType><UseAppHost>false</UseAppHost>", "")
    write(tmp_path, {"Oracle.csproj": project, "Program.cs": (SOURCES / "oracle.cs").read_bytes()})
    dotnet("build", "-o", "out", cwd=tmp_path)
    sdk = Path(dotnet_sdk.dotnet(Log())).resolve().parent
    dotnet("out/Oracle.dll", sdk, "oracle.json", cwd=tmp_path)
    expected = {Path(name): disabled for name, disabled in json.loads((tmp_path / "oracle.json").read_bytes()).items()}
    assert len(expected) > 1000
    assert any(expected.values())
    rows = list(shipway.check(list(expected))._outcome.rows())
    managed = {row.package.artifact.file: row.facts.verdict == "unoptimized" for row in rows if row.code == "managed"}
    assert managed == {
        file: disabled for file, disabled in expected.items() if not file.is_symlink() or file in managed
    }
    ready_to_run = [row for row in rows if row.code == "native"]
    assert any(row.binary.name == "System.Private.CoreLib.dll" for row in ready_to_run)
    assert all(row.facts.verdict == "optimized" or managed[row.package.artifact.file] for row in ready_to_run)


OFFLINE = "<configuration><packageSources><clear /></packageSources></configuration>"


def test_a_wrapper_that_only_declares_pinvokes_is_no_facade(tmp_path):
    source = 'public static class A { [System.Runtime.InteropServices.DllImport("a")] public static extern int f(); }'
    write(tmp_path, {"A.csproj": PROJECT.format("", ""), "A.cs": source, "nuget.config": OFFLINE})
    dotnet("build", "-c", "Debug", "-o", "out", cwd=tmp_path)
    assert not shipway.check(tmp_path / "out" / "A.dll").ok
    summary = cli("check", next(tmp_path.glob("obj/*/*/ref/A.dll"))).stdout.splitlines()[-1]
    assert "0 unoptimized" in summary
    assert "1 facade" in summary


def test_the_assemblies_in_a_single_file_app(tmp_path):
    need_linux()
    settings = (
        "<OutputType>Exe</OutputType><PublishSingleFile>true</PublishSingleFile><SelfContained>false</SelfContained>"
    )
    settings += "<EnableSingleFileAnalyzer>false</EnableSingleFileAnalyzer>"
    files = {"A.csproj": PROJECT.format(settings, ""), "A.cs": "System.Console.Write(1);", "nuget.config": OFFLINE}
    write(tmp_path, files)
    for configuration, expected in (("RelWithDebInfo", "unoptimized"), ("Release", "optimized")):
        dotnet("publish", "-c", configuration, "--use-current-runtime", "-o", configuration, cwd=tmp_path)
        rows = shipway.check(tmp_path / configuration / "A").binaries
        assert [(row.path, row.verdict) for row in rows if row.code == "managed"] == [("A!/A.dll", expected)]
