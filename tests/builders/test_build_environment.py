"""The Python and the requirements that a backend runs with."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from shipway.builders.named_files import in_settings
from shipway.files import sha256
from shipway.host import interpreters
from shipway.host.processes import Log
from support import (
    THIS_PYTHON,
    cli_json,
    need_linux,
    pipeline,
    pure_project,
    setuptools_project,
    spec_of,
    wheel,
    write,
)


def test_build_requirements_come_from_where_the_pipeline_says(tmp_path):
    wheel(tmp_path / "vendored", {"helper.py": ""}, "any", "shipway-test-helper", python="py3-none")
    pure_project(tmp_path / "p", requires=["shipway-test-helper"])
    file = pipeline(tmp_path / "p", f"abi: pure\nenvironment: {{PIP_FIND_LINKS: '{(tmp_path / 'vendored').as_uri()}'}}")
    assert cli_json("build", file, cwd=tmp_path)["complete"]


def test_a_python_that_pyenv_has_not_activated_is_found(tmp_path):
    need_linux()
    later = f"3.{int(THIS_PYTHON[2:]) + 1}"
    home = Path(interpreters.from_conda_forge(later, Log()).executable).parent.parent
    (write(tmp_path, {"pyenv/versions/none": ""}) / "pyenv" / "versions" / f"{later}.1").symlink_to(home)
    file = pipeline(setuptools_project(tmp_path / "p"), f"python: '{later}'\nbuilder: host")
    cell = cli_json("plan", file, env={"PYENV_ROOT": str(tmp_path / "pyenv")})["cells"][0]
    assert (cell["builder"], cell["unavailable"]) == ("host", None)


def test_an_edit_to_the_constraints_that_pip_reads_gives_another_environment(tmp_path):
    for version in "12":
        wheel(tmp_path / "vendored", {"helper.py": ""}, "any", "shipway-test-helper", version, python="py3-none")
    project = '[build-system]\nrequires = ["shipway-test-helper"]\n[project]\nname = "a"\nversion = "1"'
    variables = {"PIP_FIND_LINKS": (tmp_path / "vendored").as_uri(), "PIP_CONSTRAINT": str(tmp_path / "outer.txt")}
    file = pipeline(
        write(tmp_path / "p", {"pyproject.toml": project}), f"abi: pure\nenvironment: {json.dumps(variables)}"
    )
    for version in "12":
        write(tmp_path, {"outer.txt": "-c inner.txt", "inner.txt": f"shipway-test-helper=={version}"})
        assert spec_of(file).tools["shipway-test-helper"] == version


@pytest.mark.quick
@pytest.mark.parametrize(
    ("texts", "variables"),
    [
        (["NAMED"], {}),
        (["-DA=1 -DCMAKE_TOOLCHAIN_FILE=NAMED"], {}),
        (["{project}/../outside.txt"], {}),
        (["x" * 5000], {"LDFLAGS": "-Wl,--version-script,NAMED", "MY_LOG": "../outside.txt"}),
    ],
)
def test_a_file_outside_the_sources_counts_wherever_a_setting_names_it(tmp_path, texts, variables):
    file = str(write(tmp_path, {"outside.txt": "1", "p/a": ""}) / "outside.txt")
    texts = [text.replace("NAMED", file) for text in texts]
    variables = {name: value.replace("NAMED", file) for name, value in variables.items()}
    sources = SimpleNamespace(project_folder=tmp_path / "p", answers={})
    assert list(in_settings(texts, variables, sources).values()) == [sha256(Path(file))]
