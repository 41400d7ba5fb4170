import os
import sys
import time
from pathlib import Path

import pytest

import shipway
from shipway.build import cibuildwheel
from shipway.build.job import Job
from shipway.build.processes import Log, Processes
from shipway.build.staging import read_sources
from shipway.pipeline.platforms import PLATFORMS
from support import (
    ROOT,
    THIS_PYTHON,
    cli_json,
    copy_sample,
    need,
    pipeline,
    run,
    setuptools_project,
    smoke_results,
    write,
)

OWN_SETTINGS = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "demo"
version = "1.0"
[tool.cibuildwheel]
environment = {OWN = "kept", CFLAGS = "-O0 -Wextra"}
config-settings = {"cmake.define.OWN" = "1", "cmake.define.GPU" = "OFF"}
test-command = "pytest"
[[tool.cibuildwheel.overrides]]
select = "*-win*"
inherit.environment = "append"
environment = {ONLY_WINDOWS = "yes"}
"""
AWKWARD = "$(echo run) 'a' \"b\" `c` \\d;e"
MATRIX = f"""
python: ["3.12", "3.14t"]
platforms: [{", ".join(PLATFORMS)}]
environment: {{TEXT: {AWKWARD!r}}}
variants:
  cpu: {{}}
  cu12: {{accelerator: cuda, cuda: "12.9", cmake: {{GPU: ON}}, architectures: [80, 90]}}
  metal: {{accelerator: metal}}
""".replace(repr(AWKWARD), "'" + AWKWARD.replace("'", "''") + "'")


def resolved(folder, cell_id, settings=OWN_SETTINGS):
    """What the real cibuildwheel makes of the project's settings and ours."""
    loaded = shipway.load(pipeline(write(folder / "p", {"pyproject.toml": settings}), MATRIX, "RelWithDebInfo"))
    cell = next(cell for cell in shipway.plan(loaded).cells if cell.id == cell_id)
    job = Job(
        cell, loaded.release, read_sources(loaded, folder / "dist"), "cibuildwheel", Log(Processes()), folder / "w"
    )
    options = cibuildwheel.resolve(job, cibuildwheel.environment_for(job)).build_options(cibuildwheel.identifier(cell))
    return options, options.environment.as_dictionary({}), options.config_settings


@pytest.mark.parametrize(
    ("system", "archs"), [("linux", "x86_64 aarch64"), ("windows", "all"), ("macos", "x86_64 arm64")]
)
def test_cibuildwheel_knows_every_cells_identifier(tmp_path, system, archs):
    plan = shipway.plan(pipeline(write(tmp_path, {"pyproject.toml": OWN_SETTINGS}), MATRIX))
    arguments = ["--print-build-identifiers", "--platform", system, "--archs", archs]
    known = run(sys.executable, "-m", "cibuildwheel", *arguments, cwd=tmp_path).split()
    ours = {cibuildwheel.identifier(c) for c in plan.cells if c.platform and PLATFORMS[c.platform].os == system}
    assert len(ours) >= 4
    assert ours <= set(known)


@pytest.mark.parametrize("cell", ["cu12-linux-aarch64-cp312", "cu12-windows-x86_64-cp314t", "metal-macos-arm64-cp312"])
def test_the_projects_own_settings_are_kept_and_the_configuration_wins(tmp_path, cell):
    options, environment, settings = resolved(tmp_path, cell)
    assert (environment["OWN"], environment["TEXT"], options.test_command) == ("kept", AWKWARD, "pytest")
    assert environment["SKBUILD_CMAKE_BUILD_TYPE"] == "RelWithDebInfo"
    assert ("ONLY_WINDOWS" in environment) == ("windows" in cell)
    assert environment["CFLAGS"] == "-O0 -Wextra" + " -O2 -g -DNDEBUG" * ("windows" not in cell)
    assert (settings["cmake.define.OWN"], settings["cmake.define.GPU"]) == ("1", "ON" if "cu12" in cell else "OFF")
    assert any("abi3audit" in command for command in options.audit_command)


def test_cuda_cells_get_an_image_and_leave_cudas_libraries_out_of_repair(tmp_path):
    linux = resolved(tmp_path / "a", "cu12-linux-x86_64-cp312")[0]
    assert linux.manylinux_images["x86_64"].endswith("/manylinux_cuda/manylinux_2_28_x86_64_cuda12_9:latest")
    assert "--exclude 'libcublas.so*'" in linux.repair_command
    assert "--exclude cublas64_*.dll" in resolved(tmp_path / "b", "cu12-windows-x86_64-cp312")[0].repair_command
    cpu = resolved(tmp_path / "c", "cpu-linux-x86_64-cp312")[0]
    assert "cuda" not in cpu.manylinux_images["x86_64"] + cpu.repair_command


def test_the_manuals_audit_settings_add_the_gate_to_cibuildwheels_own(tmp_path):
    snippet = (ROOT / "docs" / "ci.md").read_text(encoding="utf-8").partition("```toml")[2].partition("```")[0]
    options = resolved(tmp_path, "cpu-linux-x86_64-cp312", OWN_SETTINGS + snippet)[0]
    assert [command.split()[0] for command in options.audit_command] == ["abi3audit", "shipway"]
    assert options.audit_requires == ["abi3audit", "shipway @ git+URL@COMMIT"]


@pytest.fixture
def engine(tmp_path):
    need("bwrap")
    script = f'#!/bin/sh\nexec "{sys.executable}" "{Path(__file__).with_name("engine.py")}" "$@"\n'
    (write(tmp_path / "engine", {"docker": script}) / "docker").chmod(0o755)
    path = f"{tmp_path / 'engine'}{os.pathsep}{os.environ['PATH']}"
    return {"PATH": path, "ENGINE_STATE": str(tmp_path / "engine")}


def test_a_whole_linux_build(tmp_path, engine):
    own = f'[tool.cibuildwheel]\n    environment = {{CFLAGS = "-DANSWER=5"}}\n    # {time.time_ns()}'
    smoke = 'smoke: {run: [python, -c, "import demo; assert demo.answer() == 5"]}'
    text = f"variants: {{own: {{name: demo-own}}}}\noverrides: {{image: own-image}}\nsdist: false\n{smoke}"
    file = pipeline(setuptools_project(tmp_path / "project", own), text, "RelWithDebInfo")
    result = cli_json("build", file, "--output", tmp_path / "dist", "--strict", env=engine)
    symbols, wheel = sorted(result["files"], key=lambda file: file["kind"])
    assert (wheel["builder"], wheel["verdicts"][0]["verdict"], symbols["kind"]) == (
        "cibuildwheel",
        "optimized",
        "symbols",
    )
    assert wheel["name"].startswith("demo_own-1.0-")
    assert "manylinux" in wheel["name"]
    assert list(smoke_results(result).values()) == [[("passed", "native")]]
    assert (tmp_path / "engine" / "images").read_text() == "own-image\n"


def test_the_sample_builds_in_a_container(tmp_path, engine):
    file = copy_sample(tmp_path, f"python: '{THIS_PYTHON}'\nplatforms: linux-x86_64\nbuilder: cibuildwheel")
    # cibuildwheel audits an abi3 wheel with a virtualenv that it downloads from the web.
    offline = engine | {"CIBW_AUDIT_COMMAND": ""}
    result = cli_json("build", file, "--variant=cpu", "--platform=linux-x86_64", "-o", tmp_path / "dist", env=offline)
    assert [file["builder"] for file in result["files"]] == ["cibuildwheel"]
    assert list(smoke_results(result).values()) == [[("passed", "native")] * 2]
