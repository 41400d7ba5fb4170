"""Which Python makes the sdist, and whether a wheel can be built from it."""

import tarfile

import pytest

from shipway.child_environment import DEFAULT_EPOCH
from support import (
    THIS_PYTHON,
    cli,
    cli_json,
    commit,
    pipeline,
    write,
)


@pytest.mark.parametrize(
    ("needed", "expected"),
    [("open('table.txt')", "the build backend failed"), ("pass", "lacks demo/table.txt")],
    ids=["it cannot be built", "it builds less"],
)
def test_a_rehearsal_fails_an_sdist_that_lacks_a_file(tmp_path, needed, expected):
    setup = f"from setuptools import setup\n{needed}\nsetup(packages=['demo'], package_data={{'demo': ['*.txt']}})"
    files = {"setup.py": setup, "demo/__init__.py": "", "demo/table.txt": "", "table.txt": ""}
    files |= {"MANIFEST.in": "global-exclude *.txt", "pyproject.toml": '[project]\nname = "demo"\nversion = "1"'}
    file = pipeline(write(tmp_path, files), "abi: pure\ntrials: sdist")
    assert expected in cli("release", file, "--dry-run", cwd=tmp_path, status=1).stdout


def test_an_untracked_module_fails_a_rehearsal_and_an_untracked_pipeline_does_not(tmp_path):
    files = {"pyproject.toml": '[project]\nname = "demo"\nversion = "1"', "src/demo/__init__.py": ""}
    project = commit(write(tmp_path / "project", files))
    file = pipeline(write(project, {".github/workflows/release.yml": ""}), "abi: pure\ntrials: sdist")
    assert "leaves out" not in cli("release", file, "--dry-run", cwd=tmp_path).output
    write(project, {"src/demo/new.py": ""})
    shown = cli("release", file, "--dry-run", cwd=tmp_path, status=1).stdout
    assert "lacks demo/new.py" in shown
    assert "the sdist leaves out src/demo/new.py" in shown


def test_the_sdist_is_made_by_a_python_that_the_project_supports(tmp_path):
    later = f"3.{int(THIS_PYTHON[2:]) + 1}"
    setup = f"import sys, setuptools\nassert sys.version.startswith('{later}')\nsetuptools.setup(py_modules=[])"
    project = f'[project]\nname = "demo"\nversion = "1"\nrequires-python = "=={later}.*"'
    file = pipeline(write(tmp_path, {"setup.py": setup, "pyproject.toml": project}), "abi: pure")
    assert cli_json("build", file, "--cell", "sdist", cwd=tmp_path)["files"][0]["name"] == "demo-1.tar.gz"


def test_the_same_sources_give_the_same_sdist(tmp_path):
    long_name = f"demo/{'é' * 60}.py"
    file = pipeline(write(tmp_path, {"demo/__init__.py": "", long_name: "a = 1"}), "abi: pure")
    first, second = (cli_json("build", file, "--cell", "sdist", "--no-cache", cwd=tmp_path)["files"] for _ in range(2))
    assert first[0]["sha256"] == second[0]["sha256"]
    with tarfile.open(tmp_path / "dist" / first[0]["name"]) as sdist:
        assert sdist.extractfile(f"demo-1.0/{long_name}").read() == b"a = 1"
        assert {member.mtime for member in sdist} == {int(DEFAULT_EPOCH)}


def test_meson_packs_sources_that_are_in_no_repository(tmp_path):
    backend = '[build-system]\nrequires = ["meson-python"]\nbuild-backend = "mesonpy"\n'
    files = {"pyproject.toml": f'{backend}[project]\nname = "demo"\nversion = "1"', "demo.py": ""}
    file = pipeline(write(tmp_path, files | {"meson.build": "project('demo')"}), "abi: pure")
    cli("build", file, "--cell", "sdist", cwd=tmp_path)
    with tarfile.open(tmp_path / "dist" / "demo-1.tar.gz") as sdist:
        assert "demo-1/demo.py" in sdist.getnames()
