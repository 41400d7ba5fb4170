"""Releases that are not shaped like the sample: siblings, shared names, further platforms, and their sdists."""

from pathlib import Path

import pytest

import shipway
from shipway.ci import matrix
from shipway.host import interpreters
from shipway.host.processes import Log, Processes
from support import (
    EXTENSION,
    THIS_PYTHON,
    cli,
    cli_json,
    many_functions,
    members,
    need_compiler,
    need_linux,
    pipeline,
    setuptools_project,
    smoke_results,
    wheel,
    write,
)

CORE_AND_PLUGIN = {
    "pyproject.toml": '[project]\nname = "shipway-test-core"\nversion = "2.0"',
    "src/core.py": "NUMBER = 5",
    "plugin/pyproject.toml": """
        [build-system]
        requires = ["setuptools", "shipway-test-core"]
        build-backend = "setuptools.build_meta"
        [project]
        name = "shipway-test-plugin"
        version = "0.3"
        dependencies = ["shipway-test-core>=2"]""",
    "plugin/setup.py": """
        import core, setuptools
        open("plugin.py", "w").write(f"BUILT_WITH = {core.NUMBER}")
        setuptools.setup(py_modules=["plugin"])""",
}
SIBLINGS = """
abi: pure
variants:
  plugin: {project: plugin, abi: pure}
  core: {}
smoke: {variant: plugin, run: [python, -c, "import core, plugin; assert plugin.BUILT_WITH == core.NUMBER"]}
"""


def test_a_plugin_is_built_against_the_fresh_core_and_released_with_it(tmp_path):
    result = cli_json("release", pipeline(write(tmp_path, CORE_AND_PLUGIN), SIBLINGS), "--dry-run", cwd=tmp_path)
    assert [row["file"].rpartition("_")[2].removesuffix("-py3-none-any.whl") for row in result["published"]] == [
        "core-2.0",
        "plugin-0.3",
        "core-2.0.tar.gz",
        "plugin-0.3.tar.gz",
    ]
    assert list(smoke_results(result).values()) == [[("passed", "native")]] * 4


@pytest.mark.quick
def test_a_plugin_gets_a_later_stage_in_ci(tmp_path):
    plan = shipway.plan(pipeline(write(tmp_path, CORE_AND_PLUGIN), SIBLINGS))
    assert [[cell.id for cell in cells] for cells in matrix.stages(plan).values()] == [
        ["core-any-py3", "sdist"],
        ["plugin-any-py3", "sdist-plugin"],
    ]


def test_a_variant_replaces_a_dependency_and_pins_a_sibling(tmp_path):
    project = '[project]\nname = "demo"\nversion = "1.0"\ndependencies = ["engine>=1; os_name != \'x\'", "gone"]'
    text = """
    abi: pure
    sdist: false
    variants:
      cpu: {}
      fast: {name: demo-fast, dependencies: "demo=={version}", replace-dependencies: {engine: engine-gpu, gone: null}}
    """
    cli("build", pipeline(write(tmp_path, {"pyproject.toml": project, "demo.py": ""}), text), cwd=tmp_path)
    metadata = members(tmp_path / "dist" / "demo_fast-1.0-py3-none-any.whl")["demo_fast-1.0.dist-info/METADATA"]
    assert [line for line in metadata.decode().splitlines() if line.startswith("Requires-Dist")] == [
        'Requires-Dist: engine-gpu; os_name != "x"',
        "Requires-Dist: demo==1.0",
    ]


@pytest.mark.quick
def test_one_name_serves_variants_whose_platforms_are_apart(tmp_path):
    text = "platforms: [linux-x86_64, macos-arm64]\nvariants:\n  gpu: {name: '{name}', accelerator: cuda}\n  cpu: "
    plan = shipway.plan(pipeline(tmp_path, text + "{platforms: macos-arm64}"))
    assert [(cell.name, cell.accelerator) for cell in plan.cells[:2]] == [("demo", "cuda"), ("demo", None)]
    assert "would both be named" in cli("plan", pipeline(tmp_path, text + "{}"), status=2).stderr


@pytest.mark.quick
def test_null_takes_an_inherited_variant_back(tmp_path):
    pipeline(tmp_path, "variants: {cpu: {}, gpu: {accelerator: cuda}}")
    write(tmp_path, {"less.yml": "extends: release.yml\nvariants: {gpu: null}"})
    assert {cell.variant for cell in shipway.plan(tmp_path / "less.yml").cells} == {"cpu", None}


def test_an_accelerator_that_cannot_be_inspected_says_so(tmp_path):
    need_compiler()
    file = pipeline(setuptools_project(tmp_path), "sdist: false\nvariants: {vk: {accelerator: vulkan}}")
    assert "cannot inspect device code for vulkan" in str(cli_json("build", file, cwd=tmp_path)["gate"]["findings"])


def test_further_processors_are_built_and_unreadable_code_stays_unknown(sample_toolchains, tmp_path):
    platforms = "[linux-i686, linux-armv7l, linux-ppc64le, linux-s390x, linux-riscv64]"
    write(setuptools_project(tmp_path), {"demo.c": EXTENSION + many_functions("f", 12)})
    result = cli_json("build", pipeline(tmp_path, f"platforms: {platforms}"), cwd=tmp_path)
    assert result["complete"]
    assert [row["verdict"] for file in result["files"] for row in file["verdicts"]] == ["optimized", *["unknown"] * 4]


def test_abi_none_fails_a_wheel_that_needs_one_python(tmp_path):
    need_compiler()
    file = pipeline(setuptools_project(tmp_path), "abi: none\nsdist: false")
    assert "error[python-abi]" in cli("build", file, cwd=tmp_path, status=1).stdout


@pytest.mark.parametrize(
    ("needed", "expected"),
    [("open('table.txt')", "the build backend failed"), ("pass", "lacks demo/table.txt")],
    ids=["it cannot be built", "it builds less"],
)
def test_a_rehearsal_fails_an_sdist_that_lacks_a_file(tmp_path, needed, expected):
    setup = f"from setuptools import setup\n{needed}\nsetup(packages=['demo'], package_data={{'demo': ['*.txt']}})"
    files = {"setup.py": setup, "demo/__init__.py": "", "demo/table.txt": "", "table.txt": ""}
    files |= {"MANIFEST.in": "global-exclude *.txt", "pyproject.toml": '[project]\nname = "demo"\nversion = "1"'}
    file = pipeline(write(tmp_path, files), "abi: pure")
    assert expected in cli("release", file, "--dry-run", cwd=tmp_path, status=1).stdout


def test_the_projects_own_tests_run_on_every_machine(sample_toolchains, tmp_path):
    need_linux("wine")
    needs = '[project.optional-dependencies]\n    more = ["six"]\n    [dependency-groups]\n    tests = ["pytest"]'
    test = "import demo, idna, six\ndef test_answer(): assert demo.answer() == 42"
    text = f"""
    python: "{THIS_PYTHON}"
    platforms: [linux-x86_64, linux-aarch64, windows-x86_64]
    sdist: false
    smoke: {{run: "pytest {{project}}/tests", requires: idna, extras: more, groups: tests}}
    """
    file = pipeline(write(setuptools_project(tmp_path, needs), {"tests/test_it.py": test}), text)
    results = smoke_results(cli_json("build", file, cwd=tmp_path))
    assert list(results.values()) == [[("passed", where)] for where in ("native", "qemu", "wine")]


def test_build_requirements_come_from_where_the_pipeline_says(tmp_path):
    wheel(tmp_path / "vendored", {"helper.py": ""}, "any", "shipway-test-helper", python="py3-none")
    project = '[build-system]\nrequires = ["setuptools", "shipway-test-helper"]\n[project]\nname = "a"\nversion = "1"'
    write(tmp_path / "p", {"pyproject.toml": project, "a.py": ""})
    file = pipeline(tmp_path / "p", f"abi: pure\nenvironment: {{PIP_FIND_LINKS: '{(tmp_path / 'vendored').as_uri()}'}}")
    assert cli_json("build", file, cwd=tmp_path)["complete"]


def test_the_sdist_is_made_by_a_python_that_the_project_supports(tmp_path):
    later = f"3.{int(THIS_PYTHON[2:]) + 1}"
    setup = f"import sys, setuptools\nassert sys.version.startswith('{later}')\nsetuptools.setup(py_modules=[])"
    project = f'[project]\nname = "demo"\nversion = "1"\nrequires-python = "=={later}.*"'
    file = pipeline(write(tmp_path, {"setup.py": setup, "pyproject.toml": project}), "abi: pure")
    assert cli_json("build", file, "--cell", "sdist", cwd=tmp_path)["files"][0]["name"] == "demo-1.tar.gz"


@pytest.mark.quick
def test_scikit_build_cores_setuptools_backend_gets_the_configuration(tmp_path):
    project = '[build-system]\nbuild-backend = "scikit_build_core.setuptools.build_meta"\n[project]\nname = "a"'
    plan = shipway.plan(pipeline(write(tmp_path, {"pyproject.toml": project}), "cmake: {A: 1}", "RelWithDebInfo"))
    assert plan.release.project.backend == "setuptools"
    assert plan.flags(plan.cells[0])["cmake"] == ["-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-DA=1"]


def test_a_python_that_pyenv_has_not_activated_is_found(tmp_path):
    need_linux()
    later = f"3.{int(THIS_PYTHON[2:]) + 1}"
    home = Path(interpreters.from_conda_forge(later, Log(Processes())).executable).parent.parent
    (write(tmp_path, {"pyenv/versions/none": ""}) / "pyenv" / "versions" / f"{later}.1").symlink_to(home)
    file = pipeline(setuptools_project(tmp_path / "p"), f"python: '{later}'\nbuilder: host")
    cell = cli_json("plan", file, env={"PYENV_ROOT": str(tmp_path / "pyenv")})["cells"][0]
    assert (cell["builder"], cell["unavailable"]) == ("host", None)
