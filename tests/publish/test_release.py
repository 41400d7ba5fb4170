"""`shipway release` and smoke tests, on a pure project."""

import json
import subprocess
import time

import pytest

from shipway.publish.rehearsal import index_server
from support import cli, cli_json, command, pipeline, smoke_results, write

PYPROJECT = '[build-system]\nrequires = ["setuptools>=77"]\n[project]\nname = "demo"\nversion = "1.0"\n'


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", {"pyproject.toml": PYPROJECT, "demo.py": "ANSWER = 42\n"})


def test_a_real_release_to_loopback_can_be_run_again(project, tmp_path):
    with index_server(tmp_path / "index") as url:
        file = pipeline(project, f"abi: pure\npublish: {{pypi: {{repository: '{url}'}}}}")
        arguments, credentials = (
            ["release", file, "-o", tmp_path / "dist"],
            {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"},
        )
        assert "cpu-any-py3  host" in cli(*arguments, "--dry-run").stdout
        assert not any((tmp_path / "index").iterdir())
        assert [row["state"] for row in cli_json(*arguments, env=credentials)["published"]] == ["published"] * 2
        # Another shell's variables would rebuild the sdist, to other bytes.
        again = cli_json(*arguments, env=credentials | {"SOMETHING": "else"})
        assert [row["state"] for row in again["published"]] == ["already there"] * 2


def test_each_combination_runs_and_a_failure_blocks_publishing(project, tmp_path):
    code = "import demo, sys; print('seen', sys.argv[1:]); sys.exit(sys.argv[1:] == ['2', '$(x) y'])"
    tests = {"run": ["python", "-c", code, "{a}", "{b}"], "with": {"a": [1, 2], "b": ["x", "$(x) y"]}}
    file = pipeline(project, f"abi: pure\nsmoke: {json.dumps(tests)}")
    result = cli_json("build", file, "-o", tmp_path / "dist", status=1)
    assert [status for status, _ in smoke_results(result)["cpu-any-py3"]] == ["passed", "passed", "passed", "failed"]
    assert "seen ['2', '$(x) y']" in result["cells"][0]["smoke"][3]["reason"]
    assert "the smoke test of cpu-any-py3 failed" in cli("publish", tmp_path / "dist", status=1).stderr
    assert "smoke test failed" in cli("release", file, "--dry-run", "-o", tmp_path / "dist", status=1).stdout
    cli("build", file, "-o", tmp_path / "dist", "--no-smoke", status=1)


def test_an_interrupted_rehearsal_cannot_be_published_and_a_failed_test_runs_again(project, tmp_path):
    script = write(tmp_path, {"test.py": "import os, time; os.remove(__file__); time.sleep(99)"}) / "test.py"
    file = pipeline(project, f"abi: pure\nsmoke: {json.dumps({'run': ['python', str(script)]})}")
    arguments = ["release", file, "--dry-run", "-o", tmp_path / "dist"]
    with subprocess.Popen(command(*arguments)) as process:
        while script.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
    assert "the smoke tests of cpu-any-py3 did not finish" in cli("publish", tmp_path / "dist", status=1).stderr
    assert "smoke test failed" in cli(*arguments, status=1).stdout
    script.write_text("")
    cli(*arguments, "--prebuilt", status=1)
    assert smoke_results(cli_json(*arguments)) == {"cpu-any-py3": [("passed", "native")]}


def test_the_environment_is_clean_and_a_test_that_hangs_is_stopped(project, tmp_path):
    tests = "[{run: python -c 'import pytest'}, {run: python -c 'import time; time.sleep(99)', timeout: 1}]"
    result = cli_json("build", pipeline(project, f"abi: pure\nsmoke: {tests}"), "-o", tmp_path / "dist", status=1)
    first, second = (test["reason"] for test in result["cells"][0]["smoke"])
    assert "No module named 'pytest'" in first
    assert "was stopped after 1 s" in second


def test_a_debug_build_is_not_even_rehearsed(project, tmp_path):
    file = pipeline(project, "abi: pure", "Debug")
    assert (
        "a Debug build is never published"
        in cli("release", file, "--dry-run", "-o", tmp_path / "dist", status=1).stderr
    )
