"""A smoke test runs the installed wheel, and nothing of the checkout or of the user's own environment."""

import os
import sysconfig
from pathlib import Path

import pytest

import shipway
from shipway.pipeline.smoke_cases import cases_for
from support import (
    EXTENSION,
    THIS_PYTHON,
    cli,
    cli_json,
    from_conda_forge,
    need_compiler,
    pipeline,
    setuptools_project,
    write,
)

PYPROJECT = """
[build-system]
requires = ["setuptools>=77"]
[project]
name = "demo"
version = "1.0"
optional-dependencies = {{colour = ["pygments"]}}
[dependency-groups]
testing = ["pytest"]
[tool.setuptools]
packages = {packages}
"""
DEVELOPER = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}


def project(folder, packages):
    files = {
        "pyproject.toml": PYPROJECT.format(packages=packages),
        "demo/__init__.py": "",
        "demo/sub/__init__.py": "ANSWER = 42",
        "try.py": "import demo.sub, pygments",
        "tests/__init__.py": "",
        "tests/needs.txt": "iniconfig",
        "tests/answer.txt": "42",
        "tests/test_demo.py": """
            import pathlib, demo.sub
            def test():
                assert str(demo.sub.ANSWER) == pathlib.Path(__file__).with_name("answer.txt").read_text()
        """,
    }
    return write(folder / "project", files)


TESTS = """
abi: pure
sdist: false
smoke:
  - {run: "pytest {project}/tests", groups: testing}
  - {run: "python {project}/try.py", extras: colour}
  - {run: python -c "import iniconfig; import demo.sub", requires: -r tests/needs.txt}
"""


@pytest.mark.parametrize(("packages", "status"), [(["demo", "demo.sub"], "passed"), (["demo"], "failed")])
def test_a_subpackage_that_the_wheel_lacks_is_not_found_in_the_sources(tmp_path, packages, status):
    file = pipeline(project(tmp_path, packages), TESTS)
    (cell,) = cli_json("build", file, "-o", tmp_path / "dist", env=DEVELOPER, status=int(status == "failed"))["cells"]
    assert [result["status"] for result in cell["smoke"]] == [status] * 3
    assert status == "passed" or all("No module named 'demo.sub'" in result["reason"] for result in cell["smoke"])


def test_a_program_of_the_developers_environment_is_not_run(tmp_path):
    own = Path(sysconfig.get_path("scripts"), "pytest")
    tests = f"abi: pure\nsdist: false\nsmoke: [{{run: pytest --version}}, {{run: ['{own}', --version]}}]"
    file = pipeline(project(tmp_path, ["demo"]), tests)
    (cell,) = cli_json("build", file, "-o", tmp_path / "dist", env=DEVELOPER, status=1)["cells"]
    assert ['under "requires"' in result["reason"] for result in cell["smoke"]] == [True, True]


def test_an_abi3_wheel_runs_on_the_oldest_and_the_newest_python(tmp_path):
    need_compiler()
    from_conda_forge("python=3.9", "python")
    folder = setuptools_project(tmp_path / "project")
    setup = "Extension('demo', ['demo.c'], py_limited_api=True)], options={'bdist_wheel': {'py_limited_api': 'cp39'}}"
    write(
        folder,
        {"demo.c": EXTENSION, "setup.py": f"from setuptools import *\nsetup(py_modules=[], ext_modules=[{setup})"},
    )
    tests = "[{run: python -c 'import demo'}, {run: python -c 'import tomllib'}]"
    file = pipeline(folder, f"abi: abi3\nsdist: false\npython: ['3.9', '3.10', '{THIS_PYTHON}']\nsmoke: {tests}")
    shown = cli("build", file, "-o", tmp_path / "dist", status=1).stdout
    assert f"1 FAILED, 1 passed on 3.9, {THIS_PYTHON}" in shown
    assert "on Python 3.9: " in shown


@pytest.mark.quick
def test_which_pythons_a_case_is_for(tmp_path):
    text = """
    abi: abi3
    python: ["3.13", "3.9", "3.14", "3.14t", "3.10"]
    exclude: {python: "3.14"}
    smoke: [{run: a}, {run: b, python: ["3.9", "3.10"]}]
    """
    plan = shipway.plan(pipeline(tmp_path, text))
    pythons = [[case.pythons for case in cases_for(plan, cell)] for cell in plan.cells[:2]]
    assert pythons == [[("3.9", "3.10", "3.13"), ("3.9", "3.10")], [("3.14t",)]]


@pytest.mark.quick
def test_cases_that_look_alike_all_run(tmp_path):
    plan = shipway.plan(pipeline(tmp_path, "smoke: [{run: a --token one}, {run: a --token two}, {run: a --token two}]"))
    assert [case.label for case in cases_for(plan, plan.cells[0])] == ["a --token '***'", "a --token '***' (2)"]
