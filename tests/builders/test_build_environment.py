"""The Python and the requirements that a backend runs with."""

from pathlib import Path

from shipway.host import interpreters
from shipway.host.processes import Log, Processes
from support import (
    THIS_PYTHON,
    cli_json,
    need_linux,
    pipeline,
    setuptools_project,
    wheel,
    write,
)


def test_build_requirements_come_from_where_the_pipeline_says(tmp_path):
    wheel(tmp_path / "vendored", {"helper.py": ""}, "any", "shipway-test-helper", python="py3-none")
    project = '[build-system]\nrequires = ["setuptools", "shipway-test-helper"]\n[project]\nname = "a"\nversion = "1"'
    write(tmp_path / "p", {"pyproject.toml": project, "a.py": ""})
    file = pipeline(tmp_path / "p", f"abi: pure\nenvironment: {{PIP_FIND_LINKS: '{(tmp_path / 'vendored').as_uri()}'}}")
    assert cli_json("build", file, cwd=tmp_path)["complete"]


def test_a_python_that_pyenv_has_not_activated_is_found(tmp_path):
    need_linux()
    later = f"3.{int(THIS_PYTHON[2:]) + 1}"
    home = Path(interpreters.from_conda_forge(later, Log(Processes())).executable).parent.parent
    (write(tmp_path, {"pyenv/versions/none": ""}) / "pyenv" / "versions" / f"{later}.1").symlink_to(home)
    file = pipeline(setuptools_project(tmp_path / "p"), f"python: '{later}'\nbuilder: host")
    cell = cli_json("plan", file, env={"PYENV_ROOT": str(tmp_path / "pyenv")})["cells"][0]
    assert (cell["builder"], cell["unavailable"]) == ("host", None)
