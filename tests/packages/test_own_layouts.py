"""Projects that pack or load their libraries in a way of their own, from `init` to a rehearsal."""

import pytest
import yaml

import shipway
from dotnet_projects import CMAKE, csproj, project, wrapper
from support import cli, commit, members, write

pytestmark = pytest.mark.usefixtures("sample_toolchains")
# It installs nothing, and writes a versioned library into the sources.
INTO_BIN = CMAKE.partition("install(")[0] + (
    "set_target_properties(tallycore PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_SOURCE_DIR}/bin)"
)
VERSION = "<Version>1.2.0</Version>"


def initialised(folder, files):
    project(folder, files=files).unlink()
    cli("init", folder)
    return folder / "pipelines" / "release.yml"


def edit(file, old, new):
    assert old in file.read_text(encoding="utf-8")
    file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_a_project_of_its_own_packs_the_libraries_from_where_they_are_placed(tmp_path):
    packed = '<Content Include="../out/linux-x64/libtallycore.so" PackagePath="runtimes/linux-x64/native" />'
    computed = "<PackageId>$(MSBuildProjectName.Replace('Runtime', 'Tally.Linux'))</PackageId>"
    files = {
        "CMakeLists.txt": INTO_BIN,
        "cs/Tally/Tally.csproj": csproj(VERSION),
        "runtime/Runtime.csproj": csproj(VERSION + computed, packed),
    }
    project(tmp_path / "project", files=files)
    commit(tmp_path / "project", "1.2.0")
    file = initialised(tmp_path / "project", files)
    written = yaml.safe_load(file.read_bytes())
    assert (written["dotnet"]["place"], written["ci"]["tags"]) == (["out/{runtime}"], "*")
    cli("release", file, "--dry-run", "-o", tmp_path / "dist")
    libraries = {p.name: [name for name in members(p) if ".so" in name] for p in tmp_path.glob("dist/*.nupkg")}
    assert libraries == {
        "Tally.1.2.0.nupkg": [],
        "Tally.Linux.1.2.0.nupkg": ["runtimes/linux-x64/native/libtallycore.so"],
    }


def test_a_wrappers_own_loader_has_to_run_and_to_find_its_library(tmp_path):
    load = 'NativeLibrary.Load(System.AppContext.BaseDirectory + "runtimes/linux-x64/libtallycore.so")'
    files = {"CMakeLists.txt": INTO_BIN, "cs/Tally/Tally.cs": wrapper(f"{load} == 0 ? 0 : tally(n)")}
    file = initialised(tmp_path / "project", files)
    assert "QUESTION" in (tmp_path / "project/.smoke/Program.cs").read_text(encoding="utf-8")
    rehearse = ("release", file, "--dry-run", "-o", tmp_path / "dist")
    edit(file, "  # loads-from", "  loads-from")
    write(tmp_path / "project", {".smoke/Program.cs": "return Tally.Of(4) - 41;"})
    assert "1 passed" in cli(*rehearse).stdout

    edit(file, '- dotnet: ".smoke/Program.cs"', "[]")
    assert "Tally.dll loads libraries with code of its own" in cli(*rehearse, status=1).output


def test_init_takes_the_project_that_the_others_build_on(tmp_path):
    own = '<None Include="runtimes/**" Pack="true" PackagePath="runtimes" />'
    more = '[DllImport("libc")] static extern int a(); [DllImport("extra")] static extern int b();'
    files = {
        "cs/Tally/Tally.csproj": csproj(items=own),
        "cs/Extra/Extra.csproj": csproj(items=own + '<ProjectReference Include="../Tally/Tally.csproj" />'),
        "cs/Extra/Extra.cs": wrapper(module="extra", more=more),
        "tools/Helper.csproj": csproj(),
        "broken/Broken.csproj": '<Project Sdk="Absent" />',
    }
    file = initialised(tmp_path, files)
    assert [cell.name for cell in shipway.plan(file).cells] == ["Tally", "Extra"]
    questions = [line for line in file.read_text(encoding="utf-8").splitlines() if "QUESTION" in line]
    assert [name in str(questions) for name in ("Helper.csproj", "Broken.csproj")] == [True, True]


@pytest.mark.parametrize(
    ("items", "words"),
    [("", "libraries (tallycore)"), ('<PackageReference Include="libtallycore" />', "from the package libtallycore")],
)
def test_init_says_what_it_knows_of_libraries_that_the_repository_lacks(tmp_path, items, words):
    others = '[DllImport("__Internal")] extern int a(); [DllImport("cudart")] extern int b();'
    cli("init", write(tmp_path, {"Tally/Tally.csproj": csproj(items=items), "Tally/Tally.cs": wrapper(more=others)}))
    assert words in (tmp_path / "pipelines" / "release.yml").read_text(encoding="utf-8")
