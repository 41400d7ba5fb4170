""".NET projects that are not shaped like the sample, through to a consumer that computes with them."""

import re

import pytest

from dotnet_projects import CMAKE, PYPROJECT, Consumer, csproj, many_frameworks, project, wrapper
from shipway.release.manifest import read_manifest
from shipway.release.reporting import cell_table
from support import THREE, cli, cli_json, commit, library, members, need_linux, run, smoke_results, write

pytestmark = pytest.mark.usefixtures("sample_toolchains")
PLAIN = "dotnet: {project: cs/Tally/Tally.csproj}\n"
HELPER = {"cs/Help/Help.cs": "public static class Help { public static int Twice(int n) => 2 * n; }"}
TO_HELPER = '<ProjectReference Include="..\\Help\\Help.csproj" {} />'
TO_WRAPPER = '<ProjectReference Include="../Tally/Tally.csproj" />'
OWN_TARGETS = "<Project><PropertyGroup><DefineConstants>OWN</DefineConstants></PropertyGroup></Project>"


def build(file, status=0):
    return cli_json("build", file, "-o", file.parent.parent / "dist", status=status)


def nuspec(package):
    return next(data for name, data in members(package).items() if name.endswith(".nuspec")).decode()


def errors(result):
    failed = [cell["reason"] for cell in result["cells"] if cell["status"] == "failed"]
    return " ".join(
        [*failed, *(f"{f['rule']}: {f['message']}" for f in result["gate"]["findings"] if f["severity"] == "error")]
    )


@pytest.mark.exhaustive
def test_a_project_with_no_python_goes_from_init_to_a_rehearsed_release(tmp_path):
    need_linux("wine")
    test = {"tests/Check/Check.csproj": csproj("<OutputType>Exe</OutputType>", TO_WRAPPER.replace("..", "../../cs"))}
    test["tests/Check/Program.cs"] = "return Tally.Of(4) == 41 ? 0 : 1;"
    folder = project(tmp_path / "my project", files=test).parent
    (folder / "release.yml").unlink()
    cli(
        "init",
        "--no-index",
        folder,
        "--platform",
        "linux-x86_64",
        "--platform",
        "windows-x86_64",
        "--platform",
        "macos-arm64",
    )
    more = "extends: release.yml\nconfiguration: RelWithDebInfo\nsmoke: {dotnet: tests/Check/Check.csproj}"
    write(folder, {"pipelines/more.yml": more})
    result = cli_json("release", "pipelines/more.yml", "--dry-run", "--strict", cwd=folder, env={"CFLAGS": "-O0"})
    assert sorted(row["file"] for row in result["published"]) == ["Tally.1.2.0.nupkg", "Tally.1.2.0.snupkg"]
    assert smoke_results(result) == {"nuget-managed": [("passed", "native"), ("passed", "wine"), ("not run", None)]}
    assert (result["version"], sum(file["kind"] == "symbols" for file in result["files"])) == ("1.2.0", 3)
    assert Consumer(tmp_path / "app", folder / "dist", ["Tally"]).run() == "41"
    _, *rows = cell_table(read_manifest(folder / "dist"), {})
    assert [row[-1] for row in rows] == ["-", "-", "-", "no"]


def test_cibuildwheel_builds_the_libraries_in_its_container(tmp_path, engine):
    file = project(tmp_path / "p", PLAIN, {"CMakeLists.txt": CMAKE.partition("install(")[0]})
    result = cli_json("build", file, "-o", tmp_path / "dist", "--strict", env=engine)
    assert [cell["builder"] for cell in result["cells"]] == ["cibuildwheel", "dotnet", "nuget"]
    assert Consumer(tmp_path / "app", tmp_path / "dist", ["Tally"]).run() == "41"


@pytest.fixture(scope="module")
def family(sample_toolchains, tmp_path_factory):
    """A wrapper with a helper of its own version, two libraries that build on it, and three variants."""
    settings = """
platforms: [linux-x86_64, windows-x86_64]
variants:
  cpu: {}
  fast: {accelerator: other, cmake: {FLAVOUR: 2}, platforms: linux-x86_64, nuget: {split: true}}
  rival: {accelerator: other, cmake: {FLAVOUR: 3}, platforms: linux-x86_64, nuget: {name: Other.Tally}}
dotnet:
  project: cs/Tally/Tally.csproj
  properties: {Greeting: 'a;b,"c" $(d)'}
  files: {from: data/*, variant: fast}
  projects:
    - {project: cs/Plus/Plus.csproj, twins: {fast: Acme.Plus.Fast}}
    - cs/Minus/Minus.csproj
sign: {binaries: [python, sign.py, "{file}"], binary-names: Plus.dll}
smoke: {dotnet: cs/Check.cs, platform: linux-*, variant: fast}
"""
    shared = """<Project><PropertyGroup><Prefix>Acme</Prefix><PackageId>$(Prefix).$(MSBuildProjectName)</PackageId>
        <Title>$(Greeting)</Title><PackageReleaseNotes>Newer.</PackageReleaseNotes>
        <PackageLicenseExpression>MIT</PackageLicenseExpression><PublishRepositoryUrl>true</PublishRepositoryUrl>
        <PackageRequireLicenseAcceptance>true</PackageRequireLicenseAcceptance></PropertyGroup></Project>"""
    own_targets = '<None Include="own.targets" Pack="true" PackagePath="buildTransitive/Acme.Tally.targets" />'
    files = HELPER | {
        "Directory.Build.props": shared,
        "THIRD-PARTY-NOTICES.txt": "Thanks.",
        "sign.py": "import os, sys; open(sys.argv[1], 'ab').write(os.urandom(8))",
        "data/table.bin": "1",
        "cs/Check.cs": "return Plus.One(4) == 85 ? 0 : 1;",
        "cs/Help/Help.csproj": csproj("<Version>3.1.0</Version>"),
        "cs/Tally/Tally.csproj": csproj("", TO_HELPER.format("") + own_targets),
        "cs/Tally/Tally.cs": wrapper("Help.Twice(tally(n))"),
        "cs/Tally/own.targets": OWN_TARGETS,
        "cs/Plus/Plus.csproj": csproj("", TO_WRAPPER),
        "cs/Plus/Plus.cs": "public static class Plus { public static int One(int n) => Tally.Of(n) + 1; }",
        "cs/Minus/Minus.csproj": csproj("", '<PackageReference Include="Acme.Tally" Version="1.0.0" />'),
        "cs/Minus/Minus.cs": "public static class Minus { public static int One(int n) => Tally.Of(n) - 1; }",
    }
    folder = commit(project(tmp_path_factory.mktemp("family") / "p", settings, files).parent)
    run("git", "remote", "add", "origin", "https://user:password@git.example.invalid/acme/tally.git", cwd=folder)
    return folder.parent / "dist", cli_json("release", "release.yml", "--dry-run", "-o", "../dist", cwd=folder)


@pytest.mark.xdist_group("family")
@pytest.mark.exhaustive
class TestAFamilyOfPackages:
    def test_each_goes_up_after_what_it_depends_on(self, family):
        order = [row["file"].removesuffix(".1.2.0.nupkg") for row in family[1]["published"]]
        for chain in (
            ["Acme.Help.3.1.0.nupkg", "Acme.Tally.Managed", "Acme.Tally", "Acme.Plus"],
            ["Acme.Tally.Fast.linux-x64", "Acme.Tally.Fast", "Acme.Plus.Fast"],
        ):
            assert [name for name in order if name in chain] == chain
        assert smoke_results(family[1])["fast-nuget"] == [("passed", "native")]

    def test_every_package_has_the_metadata_the_notices_and_the_commit(self, family):
        feed, result = family
        assert len(list(feed.glob("*.nupkg"))) == 9
        for package in feed.glob("*.nupkg"):
            for text in ('a;b,"c" $(d)', "Newer.", "<requireLicenseAcceptance>true", result["source"]["revision"]):
                assert text in nuspec(package), package
            assert 'url="https://git.example.invalid/acme/tally' in nuspec(package)
            assert "THIRD-PARTY-NOTICES.txt" in members(package)

    def test_the_twin_has_the_same_signed_assembly_and_brings_its_variant(self, family, tmp_path):
        original, twin = (members(family[0] / f"{name}.1.2.0.nupkg") for name in ("Acme.Plus", "Acme.Plus.Fast"))
        (assembly,) = (name for name in twin if name.endswith(".dll"))
        assert twin[assembly] == original[assembly]
        assert Consumer(tmp_path / "app", family[0], ["Acme.Plus.Fast"], "Plus.One(4)").run() == "85"

    def test_libraries_bring_the_cpu_package_and_the_wrappers_targets(self, family, tmp_path):
        expression = "\n#if OWN\nPlus.One(4) + Minus.One(4)\n#endif\n"
        assert Consumer(tmp_path / "app", family[0], ["Acme.Plus", "Acme.Minus"], expression).run() == "164"

    def test_a_variant_wins_over_the_default(self, family, tmp_path):
        app = Consumer(tmp_path / "app", family[0], ["Acme.Plus", "Acme.Tally", "Acme.Tally.Fast"])
        assert app.run() == "84"
        for name, options in (("portable", []), ("specific", ["-r", "linux-x64", "--no-self-contained"])):
            app.dotnet("publish", "-o", tmp_path / name, *options)
            assert app.dotnet(tmp_path / name / "App.dll") == "84"
        assert (tmp_path / "specific" / "table.bin").is_file()
        assert (tmp_path / "portable" / "runtimes" / "win-x64" / "native" / "tallycore.dll").is_file()

    def test_rivals_are_a_build_error_that_names_them(self, family, tmp_path):
        with pytest.raises(AssertionError, match=r"rivals.*: (?=.*Acme\.Tally\.Fast)(?=.*Other\.Tally)"):
            Consumer(tmp_path / "app", family[0], ["Other.Tally", "Acme.Tally.Fast"]).dotnet("build")


@pytest.mark.exhaustive
def test_versioned_libraries_of_a_wheel_ship_once_under_the_imported_names(tmp_path):
    cmake = f"""{CMAKE}
add_library(tallybase SHARED base.c)
target_link_libraries(tallycore PRIVATE tallybase)
set_target_properties(tallycore tallybase PROPERTIES VERSION 1.2.0 SOVERSION 1)
if(APPLE)
  set_target_properties(tallycore PROPERTIES INSTALL_RPATH @loader_path)
else()
  set_target_properties(tallycore PROPERTIES INSTALL_RPATH $ORIGIN)
endif()
install(TARGETS tallybase LIBRARY DESTINATION tally NAMELINK_SKIP)
add_library(_tally MODULE module.c)
install(TARGETS _tally DESTINATION tally)"""
    files = {
        "pyproject.toml": PYPROJECT,
        "CMakeLists.txt": cmake.replace(
            "LIBRARY DESTINATION tally RUNTIME DESTINATION tally", "LIBRARY DESTINATION tally NAMELINK_SKIP"
        ),
        "base.c": f"{THREE}\nint base(void) {{ return 7; }}",
        "tally.c": f"{THREE}\nint base(void);\nint tally(int n) {{ return n * base(); }}",
        "module.c": f"{THREE}\nvoid *PyInit_lib_tally(void) {{ return 0; }}",
        "cs/Tally/Tally.cs": wrapper("tally(n) + @base()", more='[DllImport("tallybase")] static extern int @base();'),
    }
    settings = "platforms: [linux-x86_64, macos-arm64]\nsdist: false\nwaivers: {rule: python-abi, reason: a stand-in}\n"
    result = build(
        project(
            tmp_path / "p", settings + "dotnet: {project: cs/Tally/Tally.csproj, natives: ['*tally*', typo]}", files
        )
    )
    assert sorted(
        name.rpartition("/")[2] for name in members(tmp_path / "dist" / "Tally.1.2.0.nupkg") if "native" in name
    ) == [
        "libtallybase.dylib",
        "libtallybase.so",
        "libtallycore.dylib",
        "libtallycore.so",
    ]
    assert '"typo", under dotnet.natives, matches none' in result["cells"][-1]["notes"][0]
    assert Consumer(tmp_path / "app", tmp_path / "dist", ["Tally"]).run() == "35"


@pytest.mark.exhaustive
def test_a_python_project_can_take_its_libraries_from_cmake(tmp_path):
    files = {"pyproject.toml": '[project]\nname = "tally"\nversion = "2.0rc1"', "src/tally.py": ""}
    result = build(project(tmp_path / "p", "abi: pure\ndotnet: {project: cs/Tally/Tally.csproj, cmake: .}", files))
    assert {"tally-2.0rc1-py3-none-any.whl", "Tally.2.0.0-rc.1.nupkg"} < {file["name"] for file in result["files"]}


@pytest.mark.exhaustive
def test_a_resolvers_name_is_noted_until_it_is_mapped(tmp_path):
    resolver = """static Tally() => NativeLibrary.SetDllImportResolver(typeof(Tally).Assembly,
        (name, assembly, path) => NativeLibrary.Load("tallycore", assembly, path));
        [DllImport("logical")] public static extern int absent();"""
    files = {"cs/Tally/Tally.cs": wrapper(module="logical", more=resolver)}
    (note,) = build(project(tmp_path / "p", PLAIN, files))["gate"]["findings"]
    assert (note["severity"], note["symbol"]) == ("note", "logical")
    mapped = project(tmp_path / "p", PLAIN.replace("}", ", imports: {logical: tallycore}}"), files)
    assert "Tally.absent needs absent" in errors(build(mapped, 1))


def test_a_native_library_of_the_wrappers_own_is_a_finding(tmp_path):
    other = library(tmp_path / "libtallycore.so", f"{THREE}\nint tally(int n) {{ return 0; }}").read_bytes()
    packs_it = csproj("", '<None Include="libtallycore.so" Pack="true" PackagePath="runtimes/linux-x64/native" />')
    file = project(tmp_path / "p", PLAIN, {"cs/Tally/Tally.csproj": packs_it, "cs/Tally/libtallycore.so": other})
    assert "package-valid: Tally.Managed.1.2.0.nupkg also ships this library" in errors(build(file, 1))


def managed_only(folder, files, settings=PLAIN):
    file = project(folder / "p", settings, files)
    (file.parent / "CMakeLists.txt").unlink()
    return file


COMPUTED = "$([System.String]::Concat('Acme', '.Tally'))"


@pytest.mark.parametrize(
    ("properties", "reference", "helper", "expected"),
    [
        ("", 'PrivateAssets="all"', "", "assembly-references: This needs Help"),
        ("", "", "<IsPackable>false</IsPackable>", 'List it under "dotnet.projects"'),
        (f"<PackageId>{COMPUTED}</PackageId>", "", "", 'Set "name: Acme.Tally"'),
        ("<NuspecFile>own.nuspec</NuspecFile>", "", "", "packs from own.nuspec"),
    ],
    ids=["a private reference", "one that is not packed", "a computed id", "a nuspec of its own"],
)
@pytest.mark.exhaustive
def test_what_would_not_work_stops_with_its_cause(tmp_path, properties, reference, helper, expected):
    files = HELPER | {
        "cs/Help/Help.csproj": csproj(helper),
        "cs/Tally/Tally.csproj": csproj(f"<Version>2.0.0</Version>{properties}", TO_HELPER.format(reference)),
        "cs/Tally/Tally.cs": wrapper("Help.Twice(n)"),
    }
    assert expected in errors(build(managed_only(tmp_path, files), 1))


@pytest.mark.parametrize(
    ("choice", "count"), [("<IncludeSymbols>true</IncludeSymbols>", 2), ("<DebugType>embedded</DebugType>", 1)]
)
@pytest.mark.exhaustive
def test_a_project_can_choose_symbols_under_release_and_compute_its_version(tmp_path, choice, count):
    computing = """<Project><PropertyGroup><Version>$([System.String]::Concat('2.0.0-', 'preview.3'))</Version>
        </PropertyGroup></Project>"""
    files = {"cs/Tally/Tally.csproj": csproj(choice), "Directory.Build.targets": computing}
    result = build(managed_only(tmp_path, files))
    assert [re.sub(r"\.s?nupkg", "", file["name"]) for file in result["files"]] == ["Tally.2.0.0-preview.3"] * count
    assembly = next(
        data for name, data in members(tmp_path / "dist" / result["files"][0]["name"]).items() if ".dll" in name
    )
    assert (b"MPDB" in assembly) == (count == 1)


def test_a_project_with_many_frameworks_computes_its_version_and_has_its_references_checked(tmp_path):
    version = "<Version>$([System.String]::Concat('2.', '5.0'))</Version>"
    files = HELPER | {
        "cs/Help/Help.csproj": csproj("<IsPackable>false</IsPackable>"),
        "cs/Tally/Tally.csproj": many_frameworks(version),
    }
    assert [file["name"] for file in build(managed_only(tmp_path, files))["files"]] == ["Tally.2.5.0.nupkg"]
    files["cs/Tally/Tally.csproj"] = many_frameworks(version, TO_HELPER.format(""))
    assert 'List it under "dotnet.projects"' in errors(build(managed_only(tmp_path, files), 1))
