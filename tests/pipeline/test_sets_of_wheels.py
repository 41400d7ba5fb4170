"""The sets of wheels that a pipeline can describe, as they are planned."""

import pytest

import shipway
from shipway.errors import PipelineError
from shipway.pipeline.smoke_cases import pythons_of
from support import pipeline, write

pytestmark = pytest.mark.quick
LINUX = "platforms: linux-x86_64\nsdist: false\n"
PYTHONS = "python: [3.10, 3.11, 3.12, 3.13, 3.14t, pypy3.11]\n"
SCIKIT_BUILD = """
[build-system]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1.0"
[tool.scikit-build]
wheel.py-api = "cp312"
"""
WRAPPER = '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><Version>1.0</Version></PropertyGroup></Project>'


def cells(folder, text):
    return {cell.id: cell for cell in shipway.plan(pipeline(folder, text)).cells}


@pytest.mark.parametrize(("project", "abi"), [(None, "cp312-abi3"), (SCIKIT_BUILD, "auto"), (SCIKIT_BUILD, "abi3")])
def test_pythons_older_than_the_stable_abi_get_their_own_wheels(tmp_path, project, abi):
    write(tmp_path, {"pyproject.toml": project} if project else {})
    plan = shipway.plan(pipeline(tmp_path, f"{LINUX}{PYTHONS}abi: {abi}"))
    assert [(cell.abi, *pythons_of(plan.release, cell)) for cell in plan.cells] == [
        ("cpython", "3.10"),
        ("cpython", "3.11"),
        ("abi3", "3.12", "3.13"),
        ("cpython", "3.14t"),
        ("cpython", "pypy3.11"),
    ]


def test_a_pure_wheel_shares_its_name_with_the_compiled_ones(tmp_path):
    planned = cells(tmp_path, "python: 3.12\nplatforms: linux-x86_64\nvariants: {cpu: {}, pure: {abi: pure}}")
    assert {name: cell.name for name, cell in planned.items()} == dict.fromkeys(
        ["cpu-linux-x86_64-cp312", "pure-any-py3", "sdist"], "demo"
    )


def test_two_pure_wheels_cannot_share_a_name(tmp_path):
    with pytest.raises(PipelineError, match='would both be named "demo"'):
        cells(tmp_path, "abi: pure\nvariants: {one: {}, two: {}}")


def test_the_pure_wheel_has_no_nuget_package(tmp_path):
    write(tmp_path, {"Demo.csproj": WRAPPER})
    text = "python: 3.12\nvariants: {pure: {abi: pure}, cpu: {}}\ndotnet: {project: Demo.csproj, natives: libdemo*}"
    assert [name for name in cells(tmp_path, LINUX + text) if "nuget" in name] == ["nuget-managed", "cpu-nuget"]
