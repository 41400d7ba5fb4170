"""Variants' names and requirements, and platforms beyond the sample's."""

import pytest

import shipway
from shipway.inspect.artifacts import inspect_files
from shipway.pipeline.platforms import PLATFORMS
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
    pure_project,
    run,
    setuptools_project,
    smoke_results,
    write,
    zig,
)


def test_a_variant_replaces_a_dependency_and_pins_a_sibling(tmp_path):
    project = 'dependencies = ["engine>=1; os_name != \'x\'", "gone"]'
    text = """
    abi: pure
    sdist: false
    variants:
      cpu: {}
      fast: {name: demo-fast, dependencies: "demo=={version}", replace-dependencies: {engine: engine-gpu, gone: null}}
    """
    cli("build", pipeline(pure_project(tmp_path, project), text), cwd=tmp_path)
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


@pytest.mark.exhaustive
def test_further_processors_are_built_and_unreadable_code_stays_unknown(sample_toolchains, tmp_path):
    platforms = "[linux-i686, linux-s390x]"
    write(setuptools_project(tmp_path), {"demo.c": EXTENSION + many_functions("f", 12)})
    result = cli_json("build", pipeline(tmp_path, f"platforms: {platforms}\nsdist: false"), cwd=tmp_path)
    assert result["complete"]
    assert [row["verdict"] for file in result["files"] for row in file["verdicts"]] == ["optimized", "unknown"]
    # To link for a further target, zig would first compile a runtime for it.
    for name in ("linux-armv7l", "linux-ppc64le", "linux-riscv64"):
        source = write(tmp_path, {"f.c": many_functions("f", 1)}) / "f.c"
        run(*zig(PLATFORMS[name].zig_target), "-c", source, "-o", tmp_path / "f.o")
        assert [binary.arch for binary in inspect_files([tmp_path / "f.o"])[0].binaries] == [PLATFORMS[name].arch]


def test_abi_none_fails_a_wheel_that_needs_one_python(tmp_path):
    need_compiler()
    file = pipeline(setuptools_project(tmp_path), "abi: none\nsdist: false")
    assert "error[python-abi]" in cli("build", file, cwd=tmp_path, status=1).stdout


@pytest.mark.exhaustive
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


@pytest.mark.quick
def test_scikit_build_cores_setuptools_backend_gets_the_configuration(tmp_path):
    project = '[build-system]\nbuild-backend = "scikit_build_core.setuptools.build_meta"\n[project]\nname = "a"'
    plan = shipway.plan(pipeline(write(tmp_path, {"pyproject.toml": project}), "cmake: {A: 1}", "RelWithDebInfo"))
    assert plan.release.project.backend == "setuptools"
    assert plan.flags(plan.cells[0])["cmake"] == ["-DCMAKE_BUILD_TYPE=RelWithDebInfo", "-DA=1"]
