"""The sets of wheels that a pipeline can describe, as they are planned."""

import pytest

import shipway
from shipway.errors import PipelineError
from shipway.pipeline.smoke_cases import cases_for, pythons_of
from shipway.pipeline.specifying import specify
from support import cli, pipeline, write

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


def test_a_stable_abi_stands_beside_each_pythons_own_unless_both_would_build_one(tmp_path):
    text = LINUX + "python: [3.12, 3.14t]\nvariants: {cpu: {}, stable: {abi: abi3}}\n"
    with pytest.raises(PipelineError, match="exclude what both would build"):
        cells(tmp_path, text)
    planned = cells(tmp_path, text + "exclude: {variant: stable, python: '*t'}")
    assert [cell.abi for cell in planned.values()] == ["cpython", "cpython", "abi3"]


def test_the_pure_wheel_has_no_nuget_package(tmp_path):
    write(tmp_path, {"Demo.csproj": WRAPPER})
    text = "python: 3.12\nvariants: {pure: {abi: pure}, cpu: {}}\ndotnet: {project: Demo.csproj, natives: libdemo*}"
    assert [name for name in cells(tmp_path, LINUX + text) if "nuget" in name] == ["nuget-managed", "cpu-nuget"]


MERGED = """
python: [3.11, 3.12]
platforms: [linux-x86_64, macos-arm64]
sdist: false
variants:
  cpu: {merge: "cu*"}
  cu12: {accelerator: cuda, abi: none}
  cu13: {accelerator: cuda}
exclude: {variant: cpu, python: "3.11"}
smoke: {run: python -V, gpu: true, variant: cu13}
"""


def test_a_wheel_needs_the_parts_that_fit_it_and_no_other_is_planned(tmp_path):
    planned = cells(tmp_path, MERGED)
    assert {name: (cell.kind, *cell.needs) for name, cell in planned.items()} == {
        "cu12-linux-x86_64-py3": ("part",),
        "cu13-linux-x86_64-cp312": ("part",),
        "cpu-linux-x86_64-cp312": ("wheel", "cu12-linux-x86_64-py3", "cu13-linux-x86_64-cp312"),
        "cpu-macos-arm64-cp312": ("wheel",),
    }


def test_a_merged_variants_tests_run_on_the_merged_wheel(tmp_path):
    plan = shipway.plan(pipeline(tmp_path, MERGED))
    assert [(cell.id, case.accelerator) for cell in plan.cells for case in cases_for(plan, cell)] == [
        ("cpu-linux-x86_64-cp312", "cuda")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("variants: {cpu: {merge: gpv}, gpu: {}}", r'2:25: unknown variant "gpv". Did you mean "gpu"'),
        ("variants: {cpu: {merge: '*'}, gpu: {}}", '"cpu" merges variants itself'),
        ("variants: {cpu: {merge: gpu}, gpu: {dependencies: six}}", 'Move "dependencies" there'),
        ("variants: {cpu: {merge: gpu, abi: pure}, gpu: {}}", "nothing can be merged into it"),
        ("build-from: ../out", "not a path inside the project"),
        ("build-from: 'C:\\out'", "not a path inside the project"),
        ("version-file: VERSION", "has to exist"),
        ("before: {run: make, python: cp312}", "is not a Python version"),
    ],
)
def test_what_cannot_be_meant_is_refused_where_it_stands(tmp_path, text, expected):
    with pytest.raises(PipelineError, match=expected):
        cells(tmp_path, text)


def test_steps_are_shared_unless_one_selects_by_python(tmp_path):
    text = "python: [3.11, 3.12, 3.13]\nbefore: [make, {run: make old, python: '3.11'}]"
    plan = shipway.plan(pipeline(tmp_path, LINUX + text))
    old, new, newest = (specify(plan.release, cell).steps for cell in plan.cells)
    assert (old.cell.python, old.commands) == ("3.11", (("make",), ("make", "old")))
    assert (new.cell.python, new.commands) == (None, (("make",),))
    assert new == newest


def without_python(folder, text):
    files = {"Demo.csproj": WRAPPER, "CMakeLists.txt": "", "VERSION": "1.2.0-dev\r\n"}
    own = f"configuration: Release\nplatforms: linux-x86_64\ndotnet: {{project: Demo.csproj}}\n{text}"
    return shipway.plan(write(folder, files | {"release.yml": own}) / "release.yml")


@pytest.mark.parametrize("text", ["python: 3.12", "publish: {pypi: {repository: pypi}}"])
def test_asking_for_wheels_without_a_python_project_is_an_error(tmp_path, text):
    with pytest.raises(PipelineError, match=r'asks for wheels.*"build-from"'):
        without_python(tmp_path, text)


def test_publishing_to_an_index_with_every_wheel_excluded_is_an_error(tmp_path):
    write(tmp_path, {"pyproject.toml": '[project]\nname = "demo"\nversion = "1.0"', "Demo.csproj": WRAPPER})
    text = "exclude: {python: '*'}\ndotnet: {project: Demo.csproj, cmake: .}\npublish: {pypi: {repository: pypi}}"
    with pytest.raises(PipelineError, match="every wheel is excluded"):
        cells(write(tmp_path, {"CMakeLists.txt": ""}), text)


def test_a_generated_project_has_wheels_and_no_sdist(tmp_path):
    plan = without_python(tmp_path, "python: 3.12\nname: demo\nversion-file: VERSION\nbuild-from: build\\wheel")
    assert [(cell.kind, cell.build_from) for cell in plan.cells if cell.kind != "nuget"] == [("wheel", "build/wheel")]
    assert plan.release.project.version == "1.2.0.dev0"


def test_a_plan_shows_the_oldest_macos_that_cibuildwheel_will_take(tmp_path):
    own = '[tool.cibuildwheel.macos]\nenvironment = {MACOSX_DEPLOYMENT_TARGET = "10.14"}'
    write(tmp_path, {"pyproject.toml": f"{SCIKIT_BUILD}{own}"})
    file = pipeline(tmp_path, "python: 3.12\nplatforms: [macos-x86_64, macos-arm64]")
    intel, arm = (line for line in cli("plan", file).stdout.splitlines() if line.startswith("  macOS"))
    assert intel.endswith("tells cibuildwheel (10.14), and 10.15 under other builders")
    assert arm.endswith("11.0 or later")


def test_a_plan_gives_each_python_the_oldest_macos_of_its_own_override(tmp_path):
    own = '[[tool.cibuildwheel.overrides]]\nselect = "cp313-*"\nenvironment = {MACOSX_DEPLOYMENT_TARGET = "14.0"}'
    write(tmp_path, {"pyproject.toml": f"{SCIKIT_BUILD}{own}"})
    file = pipeline(tmp_path, "python: [3.12, 3.13]\nabi: cpython\nplatforms: macos-arm64")
    older, newer = (line for line in cli("plan", file).stdout.splitlines() if line.startswith("  macOS"))
    assert older.endswith("11.0 or later")
    assert newer.endswith("tells cibuildwheel (14.0), and 11.0 under other builders")
