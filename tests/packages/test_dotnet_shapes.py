"""Wrappers whose libraries are committed, fetched, or built by cargo or a command, through to a consumer."""

import json
import sys

import pytest

from dotnet_projects import EXPORT, Consumer, csproj, project, wrapper
from shipway.release.manifest import read_manifest
from support import THREE, cli, cli_json, commit, library, members, need_linux, run, write, zig

pytestmark = pytest.mark.usefixtures("sample_toolchains")
WRAPPER = "dotnet:\n  project: cs/Tally/Tally.csproj\n"
OWN_RUNTIMES = '<Content Include="runtimes/**" PackagePath="%(Identity)" Pack="true" />'
CRATE = {
    "rust/Cargo.toml": '[package]\nname = "tallycore"\nversion = "0.1.0"\n[lib]\ncrate-type = ["cdylib"]\n'
    "[profile.release]\nopt-level = 0",
    "rust/src/lib.rs": '#[no_mangle] pub extern "C" fn tally(n: i32) -> i32 { (0..n).map(|_| 10).sum::<i32>() + 7 }',
}


def core(folder, flavour=1, flags=("-O2",), compiler=None, name="libtallycore.so"):
    source = f"{THREE}\n{EXPORT}int tally(int n) {{ return n * 10 + {flavour}; }}"
    return library(folder / "made" / f"{flavour}-{name}", source, flags, compiler).read_bytes()


def without_cmake(folder, settings, files):
    need_linux("gcc")
    file = project(folder / "project", settings, files)
    (file.parent / "CMakeLists.txt").unlink()
    return file


def rehearse(file, status=0):
    return cli("release", file, "--dry-run", "-o", file.parent.parent / "dist", status=status, cwd=file.parent)


def libraries(package):
    return sorted(name for name in members(package) if name.startswith("runtimes/"))


def trials(folder):
    return {trial.platform: trial.status for cell in read_manifest(folder).cells for trial in cell.trials}


def test_committed_libraries_go_from_init_to_one_package_with_the_tags_version(tmp_path):
    need_linux("wine")
    files = {
        "native/linux-x64/libtallycore.so": core(tmp_path),
        "native/win-x64/tallycore.dll": core(tmp_path, compiler=zig("x86_64-windows-gnu"), name="tallycore.dll"),
        "cs/Tally/Tally.csproj": csproj("<EmbedAllSources>true</EmbedAllSources>"),
        "native/ios-arm64/libtallycore.a": b"!<arch>\n",
    }
    folder = without_cmake(tmp_path, "", files).parent
    cli("init", folder)
    file = folder / "pipelines" / "release.yml"
    more = '  prebuilt:\n    - {runtime: ios-arm64, from: "native/ios-arm64/*.a"}\n'
    file.write_text(file.read_text(encoding="utf-8").replace("  prebuilt:\n", more), encoding="utf-8")
    commit(folder, "v3.1.0")
    done = cli("release", file, "--dry-run", "-o", tmp_path / "dist", cwd=folder)
    assert libraries(tmp_path / "dist" / "Tally.3.1.0.nupkg") == [
        "runtimes/ios-arm64/native/libtallycore.a",
        "runtimes/linux-x64/native/libtallycore.so",
        "runtimes/win-x64/native/tallycore.dll",
    ]
    assert trials(tmp_path / "dist") == {"linux-x86_64": "passed", "windows-x86_64": "passed", None: "not run"}
    assert "the gate does not read static libraries" in done.output
    assert Consumer(tmp_path / "app", tmp_path / "dist", ["Tally"]).run() == "41"

    # Between tags the version is one that no feed gets, and the gate judges a prebuilt library like any other.
    write(folder, {"native/linux-x64/libtallycore.so": core(tmp_path, 2, ["-O0"])})
    result = cli_json("build", file, "-o", tmp_path / "later", status=1)
    assert result["version"] == "3.1.1-0.snapshot"
    assert [f["rule"] for f in result["gate"]["findings"] if f["severity"] == "error"] == ["native-optimized"]


def test_a_project_that_packs_its_own_runtimes_keeps_its_package(tmp_path):
    own = OWN_RUNTIMES + '<None Include="Tally.targets" Pack="true" PackagePath="build" />'
    pdb = "<{0}>.dll;.pdb</{0}>".format("AllowedOutputExtensionsInPackageBuildOutputFolder")
    files = {
        "cs/Tally/Tally.csproj": csproj(pdb, own),
        "cs/Tally/Tally.targets": "<Project />",
        "cs/Tally/runtimes/linux-x64/native/libtallycore.so": core(tmp_path),
    }
    folder = project(tmp_path / "project", files=files).parent
    cli("init", folder)
    file = folder / "pipelines" / "release.yml"
    file.write_text(file.read_text(encoding="utf-8").replace("  version: tag\n", ""), encoding="utf-8")
    done = cli("release", file, "--dry-run", "-o", tmp_path / "dist", cwd=folder)
    names = [name.rpartition("/")[2] for name in members(tmp_path / "dist" / "Tally.1.0.0.nupkg")]
    assert {"Tally.dll", "Tally.pdb", "Tally.targets", "libtallycore.so"} < set(names)
    assert trials(tmp_path / "dist") == {"linux-x86_64": "passed"}
    assert "the .NET SDK's default, 1.0.0" in done.stdout
    refused = cli("publish", tmp_path / "dist", "--nuget-source", tmp_path / "feed", status=1)
    assert "the .NET SDK's default" in refused.output
    assert not list(tmp_path.glob("feed/**/*.nupkg"))


@pytest.mark.exhaustive
def test_cargo_builds_under_the_pipelines_configuration(tmp_path):
    need_linux("cargo")
    folder = without_cmake(tmp_path, "", CRATE).parent
    cli("init", folder)
    commit(folder, "v2.0.0")
    result = cli_json("release", "pipelines/release.yml", "--dry-run", "-o", tmp_path / "dist", cwd=folder)
    assert [row["file"] for row in result["published"]] == ["Tally.2.0.0.nupkg"]
    assert Consumer(tmp_path / "app", tmp_path / "dist", ["Tally"]).run() == "47"


@pytest.mark.exhaustive
def test_a_command_builds_each_variant_and_they_are_installed_side_by_side(tmp_path):
    script = """
    mkdir "$SHIPWAY_RUNTIME_ID"
    ${CC:-cc} $CFLAGS -shared -fPIC -DFLAVOUR=$FLAVOUR tally.c -o "$SHIPWAY_RUNTIME_ID/libtallycore.so"
    """
    settings = f"""{WRAPPER}  command: sh build.sh
  layout: single
  version: 1.2.0
builder: host
variants:
  cpu: {{environment: {{FLAVOUR: 1}}}}
  wide: {{name: tally-wide, environment: {{FLAVOUR: 2}}, nuget: {{folder: wide}}}}
"""
    rehearse(without_cmake(tmp_path, settings, {"build.sh": script}))
    wide = "runtimes/linux-x64/native/wide/libtallycore.so"
    assert libraries(tmp_path / "dist" / "Tally.Wide.1.2.0.nupkg") == [wide]
    consumer = Consumer(tmp_path / "app", tmp_path / "dist", ["Tally.Wide"])
    consumer.dotnet("publish", "-r", "linux-x64", "--no-self-contained", "-o", "out")
    assert consumer.dotnet("out/App.dll") == "41"
    published = (file.relative_to(consumer.folder / "out") for file in consumer.folder.glob("out/**/*.so"))
    assert sorted(file.as_posix() for file in published) == ["libtallycore.so", wide]


@pytest.mark.exhaustive
def test_a_step_or_an_earlier_job_leaves_the_files_and_a_pattern_has_to_match(tmp_path):
    fetch = [sys.executable, "-c", "import shutil; shutil.copytree('cache', 'fetched/linux-x64')"]
    prebuilt = '  version: 1.2.0\n  prebuilt: [{runtime: [linux-x64, linux-arm64], from: "fetched/{runtime}/*.so"}]\n'
    settings = (
        f"{WRAPPER}{prebuilt}before: [{{run: {json.dumps(fetch)}}}]\nvariants: {{cpu: {{nuget: {{split: true}}}}}}"
    )
    file = without_cmake(tmp_path, settings, {"cache/libtallycore.so": core(tmp_path), ".gitignore": "fetched"})
    commit(file.parent)
    assert '"fetched/linux-arm64/*.so", under dotnet.prebuilt, matches no file' in rehearse(file, 1).stdout
    write(file.parent, {"fetched/linux-arm64/libtallycore.so": core(tmp_path, compiler=zig("aarch64-linux-gnu"))})
    cli("build", file, "-o", tmp_path / "dist")
    assert libraries(tmp_path / "dist" / "Tally.linux-arm64.1.2.0.nupkg") == [
        "runtimes/linux-arm64/native/libtallycore.so"
    ]
    assert Consumer(tmp_path / "app", tmp_path / "dist", ["Tally"]).run() == "41"


def test_an_import_that_nothing_ships_stops_the_release_unless_it_is_external(tmp_path):
    imports = {"libmixxer": "mix", "kernel32": "Beep", "libc": "getpid", "__Internal": "inner", "cudart": "cudaFree"}
    more = "".join(f'[DllImport("{module}")] static extern int {name}();' for module, name in imports.items())
    more += 'public static nint Find(nint library) => NativeLibrary.GetExport(library, "tally");'
    settings = f"{WRAPPER}  version: 1.2.0\n  prebuilt: {{runtime: linux-x64, from: native}}\n"
    files = {"cs/Tally/Tally.cs": wrapper(more=more), "native/libtallycore.so": core(tmp_path)}
    file = without_cmake(tmp_path, settings, files)
    output = rehearse(file, 1).stdout
    assert 'imports from "libmixxer", which no package ships' in output
    assert "looks exports up as it runs" in output
    report = cli_json("try", tmp_path / "dist", status=1, cwd=file.parent)
    assert [(f["artifact"], f["symbol"]) for f in report["findings"]] == [("Tally.1.2.0.nupkg", "libmixxer")]
    file.write_text(f"{file.read_text(encoding='utf-8')}external: [libmixxer*]", encoding="utf-8")
    cli("try", tmp_path / "dist", "--pipeline", file, cwd=file.parent)


def test_try_names_a_library_that_does_not_load_and_an_entry_point_that_is_absent(tmp_path):
    absent = library(tmp_path / "made" / "libabsent.so", "int far(void) { return 1; }")
    needy = library(tmp_path / "libneedy.so", "int far(void); int near(void) { return far(); }", ["-O2"])
    run(need_linux("gcc"), "-shared", "-o", needy, "-Wl,--no-as-needed", f"-L{absent.parent}", "-labsent")
    more = '[DllImport("needy")] static extern int near(); [DllImport("tallycore")] static extern int gone();'
    files = {
        "cs/Tally/Tally.csproj": csproj(items=OWN_RUNTIMES),
        "cs/Tally/Tally.cs": wrapper(more=more),
        "cs/Tally/runtimes/linux-x64/native/libtallycore.so": core(tmp_path),
        "cs/Tally/runtimes/linux-x64/native/libneedy.so": needy.read_bytes(),
    }
    file = without_cmake(tmp_path, f"{WRAPPER}  layout: single", files)
    cli("build", file, "-o", tmp_path / "dist", status=1)
    report = cli_json("try", tmp_path / "dist" / "Tally.1.0.0.nupkg", status=1, cwd=file.parent)
    assert sorted((f["symbol"], f["severity"]) for f in report["findings"]) == [
        ("gone", "error"),
        ("libabsent.so", "error"),
    ]
