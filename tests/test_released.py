"""What each release promised still holds: its interface, its JSON, its folders, and the projects that it built."""

import json
import os
import re
import subprocess
import sys
import tarfile

import pytest

from interface import interface
from released_projects import PROJECTS, packages_in
from servers import index_server
from support import ROOT, cli, cli_json, commit, pipeline, pure_project, run

RELEASES = sorted((ROOT / "tests" / "released").glob("*.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda file: file.stem)
# CHANGELOG.md names each of these.
CHANGED = (".commands.publish.wait.default", ".commands.release.wait.default", ".api.Cell.members")


def assert_holds(then, now, where=""):
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where}.{key} is gone"
            assert_holds(value, now[key], f"{where}.{key}")
    elif where.endswith(".parameters"):
        assert now[: len(then)] == then, where
        assert all(added.endswith("optional") for added in now[len(then) :]), where
    elif isinstance(then, list):
        assert set(then) <= set(now) or where in CHANGED, where
    else:
        assert then == now or where in CHANGED, where


def keys_of(document, path=""):
    if isinstance(document, list):
        return {key for item in document for key in keys_of(item, path)}
    if isinstance(document, dict):
        return {
            key for name, value in document.items() for key in (f"{path}.{name}", *keys_of(value, f"{path}.{name}"))
        }
    return set()


@pytest.mark.quick
@each_release
def test_its_commands_options_api_and_schemas(release):
    # The schema names each table after its class, which no pipeline mentions.
    recorded = re.sub(r'"/Job\b', '"/JobSettings', release.read_text(encoding="utf-8"))
    assert_holds(json.loads(recorded), interface())


@pytest.fixture
def as_released(release, tmp_path):
    """The environment in which `cli` runs that release's own code."""
    archive = tmp_path / "source.tar"
    if subprocess.run(["git", "archive", "-o", archive, release.stem, "src"], cwd=ROOT).returncode:
        pytest.skip("this checkout has no history")
    with tarfile.open(archive) as source:
        source.extractall(tmp_path / "released", filter="data")
    environment = {"PYTHONPATH": str(tmp_path / "released" / "src")}
    assert "released" in run(
        sys.executable, "-c", "import shipway; print(shipway.__file__)", env=os.environ | environment
    )
    return environment


@each_release
def test_its_plans_keep_their_keys_and_its_folders_are_collected_and_published(as_released, tmp_path):
    sample = ROOT / "pipelines" / "relwithdebinfo.yml"
    for command in ("plan", "doctor"):
        assert keys_of(cli_json(command, sample, env=as_released)) <= keys_of(cli_json(command, sample))
    file = pipeline(pure_project(tmp_path / "project"), "abi: pure\nsmoke: {run: python -c 'import demo'}")
    commit(file.parent)
    for cell in ("cpu-any-py3", "sdist"):
        built = cli_json("build", file, "--cell", cell, "-o", tmp_path / "parts" / cell, env=as_released)
    collected = cli_json("collect", tmp_path / "parts", "-o", tmp_path / "dist")
    assert collected["complete"]
    assert keys_of(built) <= keys_of(collected)
    with index_server(tmp_path / "index") as url:
        arguments, credentials = ["--repository-url", url], {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}
        assert [
            row["state"] for row in cli_json("publish", tmp_path / "dist", *arguments, env=credentials)["files"]
        ] == ["published"] * 2
        assert "already there" in cli("publish", tmp_path / "dist", *arguments, env=credentials).stdout


@each_release
def test_its_folder_still_belongs_to_the_pipeline_that_built_it(as_released, tmp_path):
    file = pipeline(pure_project(tmp_path), "abi: pure\nsdist: false\nsmoke: {run: python -c 'import demo'}")
    cli("build", file, "--no-smoke", cwd=tmp_path, env=as_released)
    assert "1 passed" in cli("smoke", "dist", "--pipeline", file, cwd=tmp_path).stdout
    pipeline(tmp_path, "abi: pure\nsdist: false")
    assert "as it is now" in cli("smoke", "dist", "--pipeline", file, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("name", PROJECTS)
def test_a_project_that_a_release_built_still_gives_the_same_packages(sample_toolchains, tmp_path, name):
    cli("build", PROJECTS[name](tmp_path / "project"), "--strict", "--output", tmp_path / "dist")
    records = [json.loads(file.read_bytes()) for file in (ROOT / "tests" / "released" / "packages").glob("*.json")]
    expected = [record[name] for record in records if name in record]
    assert expected
    assert [packages_in(tmp_path / "dist")] * len(expected) == expected
