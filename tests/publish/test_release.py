"""`shipway release` and smoke tests, on a pure project."""

import json
import subprocess
import time

import pytest

from shipway.publish.rehearsal import index_server
from support import (
    MACOS,
    cli,
    cli_json,
    command,
    commit,
    nvcc,
    pipeline,
    run,
    setuptools_project,
    smoke_results,
    write,
    zig,
)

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


def test_the_same_command_for_a_gpu_does_not_hide_a_failure(tmp_path):
    nvcc("--version")
    fails = "run: python -c 'raise SystemExit(3)'"
    text = f"""
    sdist: false
    variants: {{gpu: {{accelerator: cuda}}}}
    waivers: {{rule: gpu-coverage, reason: only the smoke tests matter here}}
    smoke: [{{{fails}}}, {{{fails}, gpu: true}}, {{{fails}, timeout: 99}}]"""
    result = cli_json("build", pipeline(setuptools_project(tmp_path / "p"), text), "-o", tmp_path / "dist", status=1)
    plain, on_gpu = result["cells"][0]["smoke"]
    assert (plain["status"], plain["gpu"], on_gpu["gpu"]) == ("failed", False, True)
    assert "the smoke test of gpu-" in cli("publish", tmp_path / "dist", status=1).stderr


def test_what_was_not_tested_is_said(project, tmp_path):
    file = pipeline(project, "abi: pure\nsmoke: {run: python -V, gpu: true}")
    report = cli("release", file, "--dry-run", "-o", tmp_path / "dist").stdout
    assert "this smoke test applies to no cell: python -V" in report
    assert "installed only" in report
    assert "1 passed" not in report


def test_publish_names_the_revision_and_the_tests_that_were_left_out(project, tmp_path):
    file = pipeline(project, "abi: pure\nsmoke: {run: python -V}")
    revision = run("git", "rev-parse", "HEAD", cwd=commit(project))[:12]
    cli("build", file, "-o", tmp_path / "dist", "--no-smoke")
    with index_server(tmp_path / "index") as url:
        credentials = {"TWINE_USERNAME": "a", "TWINE_PASSWORD": "b"}
        said = cli("publish", tmp_path / "dist", "--dry-run", "--repository-url", url, env=credentials).stderr
    assert f"demo 1.0, built from revision {revision}\n" in said
    assert "smoke tests were not run for cpu-any-py3: --no-smoke was given" in said


def test_an_empty_wheel_is_no_release(project, tmp_path):
    write(project, {"pyproject.toml": f"{PYPROJECT}[tool.setuptools]\npackages = []\n"})
    report = cli("release", pipeline(project, "abi: pure"), "--dry-run", "-o", tmp_path / "dist", status=1).stdout
    assert "holds nothing but its metadata" in report


def test_an_optional_extension_that_failed_to_compile_is_not_published(tmp_path):
    zig(MACOS)
    extension = "Extension('demo', ['demo.c'], optional=True)"
    setup = f"from setuptools import *\nsetup(ext_modules=[{extension}], py_modules=['a'])"
    project = write(setuptools_project(tmp_path / "p"), {"setup.py": setup, "demo.c": "#error", "a.py": ""})
    text = "sdist: false\nplatforms: macos-arm64\nbuilder: cross\n"
    arguments = ["release", pipeline(project, text), "--dry-run", "-o", tmp_path / "dist"]
    assert "holds no machine code" in cli(*arguments, status=1).stderr
    pipeline(project, text + "waivers: {rule: native-optimized, reason: it falls back to Python there}")
    assert "published (rehearsal)" in cli(*arguments).stdout
