"""Nothing stale and nothing untried is published, by whichever way a release goes."""

import json
import shutil
import time

import pytest

from shipway.rules.trial_results import Obstacle, Status, TrialResult, merged_results
from support import cli, cli_json, members, pipeline, pure_project, wheel, write
from tried import only_from, pure

HOOK = "import os, shutil; shutil.copy(os.environ['OUTSIDE'], 'src/demo.py')"
SETTINGS = "abi: pure\nsdist: false\npublish: {pypi: {repository: ../site}}\ntrials: clean\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A project whose one module is a copy of a file outside it, which no cache key sees."""

    def make(code, requires=()):
        monkeypatch.setenv("OUTSIDE", str(write(tmp_path, {"outside.py": code}) / "outside.py"))
        folder = pure_project(tmp_path / "project", f"dependencies = {list(requires)} # {time.time_ns()}")
        return pipeline(write(folder, {"hook.py": HOOK}), SETTINGS).parent

    return make


def published(tmp_path):
    return [members(file)["demo.py"].decode() for file in tmp_path.glob("site/**/*.whl")]


@pytest.mark.parametrize(
    "commands",
    [
        ["release release.yml"],
        ["build release.yml", "publish dist"],
        ["build release.yml", "release release.yml --prebuilt"],
    ],
    ids=["release", "build and publish", "prebuilt"],
)
def test_a_cached_wheel_is_built_anew_for_its_release(project, tmp_path, commands):
    folder = project("OLD = 1")
    cli("build", "release.yml", cwd=folder)
    write(tmp_path, {"outside.py": "NEW = 1"})
    for command in commands:
        cli(*command.split(), cwd=folder)
    assert published(tmp_path) == ["NEW = 1"]


def test_a_cached_wheel_that_cannot_be_built_anew_is_refused(project, tmp_path):
    folder = project("")
    assert [cli_json("build", "release.yml", cwd=folder)["cells"][0]["cached"] for _ in range(2)] == [False, True]
    moved = shutil.move(folder / "dist", tmp_path / "elsewhere" / "dist")
    assert "again with --no-cache" in cli("publish", moved, cwd=folder, status=1).stderr
    cli("publish", moved, "--pipeline", "release.yml", cwd=folder)
    assert published(tmp_path) == [""]


def test_a_release_resolves_its_build_requirements_anew(tmp_path):
    file = pipeline(pure_project(tmp_path / "project", requires=["shipway-test-helper"]), SETTINGS)
    versions = []
    for version, command in (("1", "build"), ("2", "release")):
        wheel(tmp_path / "index", {"helper.py": ""}, "any", "shipway-test-helper", version, python="py3-none")
        variables = {"PIP_EXTRA_INDEX_URL": (tmp_path / "simple").as_uri()}
        links = "".join(f'<a href="{each.as_uri()}">{each.name}</a>' for each in tmp_path.glob("index/*"))
        write(tmp_path, {"simple/shipway-test-helper/index.html": links})
        versions += [
            cli_json(command, file, cwd=file.parent, env=variables)["files"][0]["tools"]["shipway-test-helper"]
        ]
    assert versions == ["1", "2"]


def test_publish_runs_the_trials_that_have_no_result(project, tmp_path):
    folder = project("import absent")
    cli("build", "release.yml", cwd=folder)
    assert "No module named 'absent'" in cli("publish", "dist", cwd=folder, status=1).stderr
    assert published(tmp_path) == []


def test_a_trial_that_went_wrong_stops_the_release_until_it_has_run(project, tmp_path):
    folder = project("import helper", ["shipway-test-helper"])
    pure(tmp_path / "index", {"helper.py": "raise RuntimeError"}, name="shipway-test-helper")
    variables = {"PIP_FIND_LINKS": only_from(tmp_path / "index")["PIP_FIND_LINKS"]}
    shown = cli("release", "release.yml", cwd=folder, env=variables, status=1).stdout
    assert "A trial went wrong" in shown
    assert shown.partition("published\n")[2].splitlines()[0].split()[-2:] == ["FAILED", "no"]
    pure(tmp_path / "index", {"helper.py": ""}, name="shipway-test-helper", version="2")
    cli("publish", "dist", cwd=folder, env=variables)
    assert json.loads((folder / "dist/manifest.json").read_bytes())["cells"][0]["trials"][0]["status"] == "passed"


@pytest.mark.quick
def test_of_two_results_the_one_that_says_more_stands_unless_a_trial_ran_again():
    ranked = [
        TrialResult(status=Status.NOT_RUN),
        TrialResult(status=Status.NOT_RUN, obstacle=Obstacle.CANNOT),
        TrialResult(status=Status.NOT_RUN, obstacle=Obstacle.WENT_WRONG),
        TrialResult(status=Status.PASSED),
        TrialResult(status=Status.FAILED),
    ]
    for position, better in enumerate(ranked):
        for worse in ranked[:position]:
            assert merged_results([better], [worse], False) == merged_results([worse], [better], False) == [better]
            assert merged_results([better], [worse], True) == [worse if worse.status == Status.PASSED else better]
