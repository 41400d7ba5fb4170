"""`publish` and `collect` on packages that another tool has built. Every upload goes to loopback or to a folder."""

import json
import tarfile
from pathlib import Path

import pytest
import yaml

from pypi_server import TOKEN, PyPI
from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.rule_ids import TRIALS
from shipway.publish.routing import Overrides, find_destinations
from shipway.release.building.foreign import read_foreign
from shipway.rules.trial_results import Observation, Status, TrialResult
from support import ROOT, THREE, cli, cli_json, library, need_linux, nupkg, pipeline, run, wheel, write

BACKEND = """
import shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    return shutil.copy("demo-1.0-py3-none-any.whl", folder).rpartition("/")[2]
"""


def pure(folder, code="", **more):
    name = more.get("name", "demo")
    return wheel(folder, {f"{name}.py": code}, "any", python="py3-none", **more)


def sdist(folder, scratch):
    system = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    about = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"
    pure(write(scratch, {"pyproject.toml": system, "backend.py": BACKEND, "PKG-INFO": about}))
    with tarfile.open(folder / "demo-1.0.tar.gz", "w:gz") as packed:
        packed.add(scratch, "demo-1.0")


@pytest.fixture
def dist(tmp_path):
    (tmp_path / "dist").mkdir()
    return tmp_path / "dist"


@pytest.fixture
def index():
    with PyPI() as server:
        yield server


def states(document):
    return {row["file"]: row["state"] for row in document["files"]}


def test_an_interrupted_upload_is_finished_and_the_folder_stays_as_it_was(dist, index, tmp_path):
    need_linux()
    built = pure(dist)
    sdist(dist, tmp_path / "sources")
    write(dist, {".gitignore": "*"})
    before = sorted(dist.iterdir())
    assert set(states(cli_json("publish", dist, "--dry-run", env=index.variables)).values()) == {"would be uploaded"}
    assert not index.files
    index.refusals[".tar.gz"] = "Not now."
    assert "1 of 2 files are done" in cli("publish", dist, env=index.variables, status=1).stderr
    index.refusals.clear()
    done = cli("publish", *dist.glob("demo*"), "--format", "json", env=index.variables)
    assert states(json.loads(done.stdout)) == {built.name: "already there", "demo-1.0.tar.gz": "published"}
    assert "the clean trial" not in done.stderr
    assert index.files[built.name]["content"] == built.read_bytes()
    assert sorted(dist.iterdir()) == before
    kept = Path(done.stderr.partition("any receipt are in ")[2].splitlines()[0])
    assert [(kept / name).exists() for name in ("receipt.json", "report.html", built.name)] == [True, True, False]


def test_a_wheel_that_cannot_be_imported_stays_here(dist, index):
    built = pure(dist, "import absent_module")
    wheel(dist, {"demo.py": ""}, "pyemscripten_2025_0_wasm32", python="py3-none")
    said = cli("publish", dist, env=index.variables, status=1).stderr
    assert (said.count("error["), "absent_module" in said, f"shipway try {built}" in said) == (1, True, True)
    assert "this machine cannot run code for pyodide-wasm32" in said
    assert not index.files


def test_the_gate_judges_as_check_does_and_takes_its_waivers(dist, index, tmp_path):
    """Debug info is an error only under a pipeline. No machine here runs this wheel."""
    compiled = library(tmp_path / "libdemo.so", THREE, ["-O0", "-g"], [need_linux("gcc")])
    built = wheel(dist, {"demo/libdemo.so": compiled}, "linux_x86_64", python="py3-none")
    assert "error[native-optimized]" in cli("publish", dist, env=index.variables, status=1).stderr
    assert not index.files
    cli("check", dist, "--accept", tmp_path / "accepted.yml")
    cli("publish", dist, "--waivers", tmp_path / "accepted.yml", "--skip", "nothing-borrowed", env=index.variables)
    assert list(index.files) == [built.name]


def test_pypirc_names_the_index_and_the_previous_release_there_is_compared(dist, index, tmp_path):
    old = wheel(tmp_path, {"demo.py": "", "gone.py": ""}, "any", version="0.9", python="py3-none")
    index.take(old.name, ("demo", "0.9", None), old.read_bytes())
    built = pure(dist)
    settings = f"[distutils]\nindex-servers = own\n[own]\nrepository = {index.url}legacy/\n"
    write(tmp_path, {".pypirc": f"{settings}username = __token__\npassword = {TOKEN}\n"})
    home = dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path))
    assert "gone" in cli("publish", dist, "-r", "own", env=home).stderr
    assert built.name in index.files


def test_other_bytes_under_a_published_name_are_a_conflict_unless_skipped(dist, index, tmp_path):
    built = pure(dist)
    index.take(built.name, ("demo", "1.0", None), pure(tmp_path, "other = 1").read_bytes())
    needing = pure(dist, "import demo", name="plugin", requires=["demo==1.0"])
    assert "conflict" in cli("publish", dist, env=index.variables, status=1).stderr
    assert "is skipped" in cli("publish", dist, "--skip-existing", env=index.variables).stderr
    assert needing.name in index.files


def test_collect_tries_without_credentials_and_publish_takes_its_folder(dist, index, tmp_path):
    (dist / "job").mkdir()
    built = pure(dist / "job")
    test = "smoke: {run: python -c 'import demo'}"
    file = pipeline(
        tmp_path, f"abi: pure\nsdist: false\n{test}\npublish: {{pypi: {{repository: '{index.url}legacy/'}}}}"
    )
    cell = cli_json("collect", dist, "--pipeline", file, "-o", tmp_path / "proved")["cells"][0]
    assert (cell["id"], cell["smoke"][0]["status"], cell["was_tried"]) == ("cpu-any-py3", "passed", True)
    cli("publish", tmp_path / "proved", env={"TWINE_USERNAME": "__token__", "TWINE_PASSWORD": TOKEN})
    assert list(index.files) == [built.name]


@pytest.mark.quick
def test_nuget_packages_go_to_their_feed(dist, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWAY_CACHE_DIR", str(tmp_path / "cache"))
    built = nupkg(dist, "Demo", {"readme.txt": ""})
    assert "--nuget-source" in cli("publish", dist, status=2).stderr
    done = cli_json("publish", dist, "--nuget-source", tmp_path / "feed", "--skip", "clean")
    assert states(done) == {built.name: "published"}


def test_the_action_passes_its_inputs_on(tmp_path):
    action = yaml.safe_load((ROOT / ".github/actions/publish/action.yml").read_bytes())
    step = action["runs"]["steps"][-1]
    inputs = {name: entry["default"] for name, entry in action["inputs"].items()}
    inputs |= {"path": "wheel house", "skip": "sdist lowest", "dry-run": "True", "repository-url": "own"}
    variables = {name: inputs[text.split()[1].removeprefix("inputs.")] for name, text in step["env"].items()}
    pythons = {
        f"{name}-environment/bin/python": '#!/bin/sh\nprintf "%s|" "$@"' for name in ("shipway", "shipway-publish")
    }
    (write(tmp_path, pythons) / "shipway-environment/bin/python").chmod(0o755)
    said = run(need_linux("bash"), "-ec", step["run"], env=variables | {"RUNNER_TEMP": str(tmp_path)})
    assert said.endswith("publish|--repository-url=own|--skip=sdist|--skip=lowest|--dry-run|--|wheel house|")


@pytest.mark.quick
def test_twines_default_repository_is_chosen_only_with_no_pipeline(dist, tmp_path, monkeypatch):
    """Nothing is contacted."""
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    pure(dist)
    release = read_foreign([dist], None, (), ()).planned.pipeline
    assert find_destinations(release, Overrides()).for_kind("wheel").address == "https://upload.pypi.org/legacy/"
    monkeypatch.setenv("TWINE_REPOSITORY", "testpypi")
    assert find_destinations(release, Overrides()).for_kind("wheel").address == "https://test.pypi.org/legacy/"
    monkeypatch.delenv("TWINE_REPOSITORY")
    file = pipeline(tmp_path, "abi: pure\nsdist: false")
    assert "no destination" in cli("publish", dist, "--pipeline", file, status=2).stderr


@pytest.mark.quick
def test_symbols_signatures_and_attestations_go_with_their_package(dist):
    built = pure(dist)
    nupkg(dist, "Demo", {})
    write(dist, dict.fromkeys([f"{built.name}.asc", f"{built.name}.publish.attestation", "Demo.1.0.0.snupkg"], ""))
    cells = read_foreign([dist], None, (), ()).cells
    kinds = {cell.record.id: [file.kind for file in cell.files] for cell in cells}
    assert kinds == {built.name: ["wheel", "signature", "signature"], "Demo.1.0.0.nupkg": ["nuget", "nuget-symbols"]}


@pytest.mark.quick
@pytest.mark.parametrize(
    ("files", "arguments", "status", "cause"),
    [
        ({"empty/a.txt": ""}, ["empty"], 3, "no manifest.json, wheel, sdist or NuGet package is in empty"),
        ({"dist/x-1-py3-none-any.whl": "text"}, ["dist"], 2, "x-1-py3-none-any.whl cannot be read"),
        ({"dist/x-1.tar.gz": "text"}, ["dist"], 2, "x-1.tar.gz cannot be read"),
        ({"demo-1.0.zip": ""}, ["dist", "demo-1.0.zip"], 2, "demo-1.0.zip is no wheel"),
        ({"b/demo-1.0-py3-none-any.whl": ""}, ["dist", "b"], 2, "the same name, and other bytes"),
        ({}, ["dist", "old"], 2, "are not of one release"),
        ({"dist/manifest.json": ""}, ["dist/demo-1.0-py3-none-any.whl"], 2, "taken only as a whole"),
        ({"dist/manifest.json": ""}, ["dist", "--skip", "clean"], 2, "--skip is for packages that were built else"),
        ({}, ["dist", "--pipeline", "release.yml"], 1, "nothing fills the cell sdist"),
        ({}, ["dist", "--pipeline", "release.yml"], 1, "demo-1.0-py3-none-any.whl fills no cell"),
    ],
)
def test_what_is_no_release_is_refused(dist, tmp_path, files, arguments, status, cause):
    pure(dist)
    (tmp_path / "old").mkdir()
    pure(tmp_path / "old", version="0.9")
    pipeline(write(tmp_path, files))
    refusal = cli_json("publish", *arguments, "--repository-url", "./site", cwd=tmp_path, status=status)
    assert cause in refusal["error"]


@pytest.mark.quick
@pytest.mark.parametrize(("version", "errors"), [("1.0", 0), ("0.9", 1)])
def test_a_recorded_trial_is_accepted_for_one_version(dist, tmp_path, version, errors):
    pure(dist)
    waiver = Waiver(rule="trial", path="demo.py", version=version, reason="meant")
    foreign = read_foreign([dist], None, [waiver], ())
    (built,) = foreign.cells
    seen = Observation("error", "It fails.", "", path="demo.py")
    record = built.record.with_results([TrialResult(trial="clean", status=Status.FAILED, problems=(seen,))])
    manifest = foreign.planned.model_copy(update={"cells": [record], "files": built.files})
    assert len(manifest.trial_errors()) == errors


@pytest.mark.quick
def test_one_part_of_a_release_is_compared_too(dist, tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWAY_CACHE_DIR", str(tmp_path / "cache"))
    site = tmp_path / "site"
    wheel(site, {"demo.py": "", "demo.pyi": ""}, "any", version="0.9", python="py3-none")
    pure(dist)
    options = ["--repository-url", site, "--only", "static-indexes", *(f"--skip={name}" for name in TRIALS)]
    assert "shipway accept 1.0 stubs" in cli("publish", dist, *options, status=1).stderr
