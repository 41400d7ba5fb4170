import re
from importlib import import_module

import pytest
import yaml

import shipway
from dotnet_projects import csproj, project
from shipway.ci import matrix
from shipway.errors import PipelineError
from shipway.pipeline.msbuild import PlainProject
from shipway.pipeline.rule_ids import RULE_IDS
from shipway.release.manifest import StoredPlan
from shipway.rules.rule import FOR_NUGET
from support import cli, write

pytestmark = pytest.mark.quick
FOR_PYTHON_ALONE = ("python-abi", "platform-floor", "index-ready")
PLAIN = "dotnet: {project: cs/Tally/Tally.csproj}\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<A>$(Outer).$(MSBuildProjectName)</A>", "top.P"),
        ("<A>1</A><a Condition=\"'$(Configuration)' == 'release'\">2</a>", "2"),
        ("<A>1</A><A Condition=\"'$(Unset)' != '' Or '$(Outer)|x' == 'y|x'\">2</A>", None),
        ("<A>1</A><A Condition=\"'$(Unset)' != ''\">2</A>", "1"),
        ("</PropertyGroup><Import Project='../Other.props' /><PropertyGroup>", "other"),
        ("</PropertyGroup><Import Project='../Other.props' Condition='$(Outer.Length)' /><PropertyGroup>", None),
        ("</PropertyGroup><Choose><PropertyGroup><A>1</A></PropertyGroup></Choose><PropertyGroup>", None),
        ("<A Condition=\"Exists('P.csproj') And '$(A)' == ''\">2</A>", None),
        ("<A>1</A><A Condition=\"$(Outer.StartsWith('t'))\">2</A>", None),
        ("<A>$([System.DateTime]::Now)</A>", None),
        ("<Configuration>Debug</Configuration><A>$(Configuration)</A>", "Release"),
        ("<A>aaaaaaaa</A>" + "<A>$(A)$(A)$(A)$(A)</A>" * 40, None),
    ],
)
def test_what_can_be_known_of_a_property(tmp_path, body, expected):
    above = "$(MSBuildThisFileDirectory)../Directory.Build.props"
    files = {
        "Directory.Build.props": "<Project><PropertyGroup><Outer>top</Outer></PropertyGroup></Project>",
        "src/Directory.Build.props": f'<Project><Import Project="{above}" /></Project>'.encode("utf-16"),
        "src/Other.props": "<Project><PropertyGroup><A>other</A></PropertyGroup></Project>",
        "src/P/P.csproj": csproj(body),
    }
    assert PlainProject(write(tmp_path, files) / "src/P/P.csproj", {"Configuration": "Release"}).get("a") == expected


def test_a_project_with_no_python_has_only_libraries_and_nuget_packages(tmp_path):
    files = {
        "pyproject.toml": "[tool.ruff]",
        "Directory.Build.props": csproj("<Configurations>RelWithDebInfo</Configurations>"),
    }
    text = (
        PLAIN
        + "platforms: [linux-x86_64, macos-arm64]\nvariants: {cpu: {}, gpu: {accelerator: cuda, nuget: {split: true}}}"
    )
    plan = shipway.plan(project(tmp_path, text, files, "RelWithDebInfo"))
    assert [cell.name for cell in plan.cells if cell.kind == "nuget"] == [
        "Tally.Managed",
        "Tally",
        "Tally.Gpu.linux-x64",
        "Tally.Gpu",
    ]
    assert sorted(job["cells"] for job in matrix.jobs(plan, "github")) == [
        "cpu-linux-x86_64-libraries",
        "cpu-macos-arm64-libraries",
        "gpu-linux-x86_64-libraries",
    ]
    assert plan.flags(plan.cells[3])["dotnet"][:2] == ["-c", "RelWithDebInfo"]
    assert list(map(type, StoredPlan.of(plan).restored(plan.release).cells)) == list(map(type, plan.cells))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (PLAIN.replace("}", ", properties: {version: 2}}"), 'Set "dotnet.version"'),
        (PLAIN.replace("}", ", version: 1.0rc1}"), "is not a NuGet version"),
        (PLAIN.replace("}", ", projects: absent.csproj}"), "absent.csproj is not a file"),
        (PLAIN.replace("}", ", files: {from: a, to: ../b}}"), "has to be a relative path"),
        (PLAIN + "variants: {a: {}, b: {}}", 'two NuGet packages would have the id "tally"'),
    ],
)
def test_mistakes_are_named(tmp_path, text, expected):
    with pytest.raises(PipelineError, match=expected):
        shipway.load(project(tmp_path, text))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("prebuilt: {runtime: linux-amd64, from: a.so}", "a runtime id such as"),
        ("prebuilt: {runtime: osx, from: ../a.dylib}", 'without ".."'),
        ("prebuilt: {runtime: osx, from: 'a/**.dylib'}", "is no pattern for files"),
        ("prebuilt: {runtime: osx, from: a, platform: 'windows-*'}", "selects no variant and no runtime id"),
        ("cmake: ., command: make", 'only one of "cmake", "cargo" and "command"'),
        ("cargo: rust", "Cargo.toml is not a file"),
        ("layout: one", "layout"),
        ("place: bin, layout: separate", "the projects pack by themselves"),
        ("place: ../bin", "a path inside the project"),
        ("loads-from: $(Evil)", "a folder such as"),
        ("version: tags", 'or "tag"'),
    ],
)
def test_a_wrong_source_of_libraries_names_its_line(tmp_path, settings, words):
    file = project(tmp_path, f"dotnet: {{project: cs/Tally/Tally.csproj, {settings}}}")
    assert words in (output := cli("plan", file, status=2).output)
    assert "release.yml:2" in output


@pytest.mark.parametrize("provider", ["github", "azure"])
def test_the_workflow_gets_the_sdk_fetches_the_files_and_tests_where_they_are_native(tmp_path, provider):
    settings = """
dotnet:
  project: cs/Tally/Tally.csproj
  layout: single
  prebuilt: {runtime: [linux-x64, win-x64, osx], from: "native/{runtime}"}
ci: {install: ., lock: false, before: [{run: ./download.sh}]}
"""
    file = project(tmp_path, settings, {"cs/global.json": '// Pinned.\n{"sdk": {"version": "8.0.100"}}'})
    cli("ci", file, "--provider", provider, "--output", tmp_path / "workflow.yml")
    jobs = yaml.safe_load((tmp_path / "workflow.yml").read_bytes())["jobs"]
    texts = {name: str(job) for name, job in (jobs.items() if provider == "github" else ((j["job"], j) for j in jobs))}
    sdk = "'global-json-file': 'cs/global.json'" if provider == "github" else "'workingDirectory': 'cs'"
    assert [name for name, text in texts.items() if sdk in text] == ["plan", "nuget", "dotnet", "collect"]
    assert [name for name, text in texts.items() if "./download.sh" in text] == ["nuget"]
    assert all(word in texts["dotnet"].lower() for word in ("windows", "macos", "--dotnet"))
    assert "--smoke-results" in texts["collect"]


def test_placed_libraries_reach_every_project_and_no_id_changes(tmp_path):
    settings = """
platforms: [linux-x86_64, windows-x86_64]
variants: {cpu: {}, gpu: {accelerator: cuda, platforms: linux-x86_64}}
dotnet:
  project: cs/Tally/Tally.csproj
  projects: cs/Runtime/Tally.Runtime.csproj
  place: [{variant: cpu, to: "bin/{runtime}"}, {variant: gpu, to: bin/cuda}]
"""
    cells = shipway.plan(project(tmp_path, settings, {"cs/Runtime/Tally.Runtime.csproj": csproj()})).cells
    built = {cell.id for cell in cells if cell.kind == "libraries"}
    assert len(built) == 3
    assert {cell.name: built <= set(cell.needs) for cell in cells if cell.kind == "nuget"} == {
        "Tally": True,
        "Tally.Runtime": True,
    }


def test_one_tag_releases_two_packagings_but_never_one_package_twice(tmp_path):
    full = """<PackageId Condition="'$(BuildType)' == 'Full'">Tally.Full</PackageId>"""
    settings = "platforms: linux-x86_64\ndotnet: {project: cs/Tally/Tally.csproj, layout: single}\n"
    settings += "ci: {install: ., lock: false, tags: '*'}"
    others = {
        "full.yml": "extends: release.yml\ndotnet: {properties: {BuildType: Full}}",
        "same.yml": "extends: release.yml",
    }
    file = project(tmp_path, settings, others | {"cs/Tally/Tally.csproj": csproj(full)})
    cli("ci", file, "--provider", "github")
    cli("ci", tmp_path / "full.yml", "--provider", "github")
    assert "would publish both" in cli("ci", tmp_path / "same.yml", "--provider", "github", status=2).stderr


@pytest.mark.parametrize("rule", [name for name in RULE_IDS if name not in FOR_PYTHON_ALONE])
def test_advice_for_a_nuget_package_names_no_tool_of_python(rule):
    fixes = import_module(f"shipway.rules.{rule.replace('-', '_')}").RULE.fixes
    own = [fixes.get(case + FOR_NUGET, fix) for case, fix in fixes.items() if case != "setuptools"]
    assert not re.search("auditwheel|delocate|delvewheel|setuptools|Python's", str(own))
