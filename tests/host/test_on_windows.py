"""shipway itself on Windows. The project is a ctypes wrapper around a plain DLL, in a folder whose name has a space."""

import json
import random
import time

import pytest

from support import THREE, library, members, run, smoke_results, wheel, write
from windows import windows_machine, windows_path

pytestmark = pytest.mark.xdist_group("windows")

PROJECT = {
    "pyproject.toml": """
        [build-system]
        requires = ["scikit-build-core"]
        build-backend = "scikit_build_core.build"
        [project]
        name = "adder"
        version = "1.0"
        readme = {text = "Adds", content-type = "text/plain"}
        [tool.scikit-build]
        wheel.py-api = "py3"
        """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.26)
        project(adder C)
        add_library(adder SHARED three.c)
        install(TARGETS adder RUNTIME DESTINATION adder ARCHIVE DESTINATION lib EXCLUDE_FROM_ALL)
        """,
    "three.c": THREE,
    "src/adder/__init__.py": "import ctypes\nadd = ctypes.CDLL(__path__[0] + '/libadder.dll').add\n",
}
CELLS = ["cpu-windows-x86_64-py3", "sdist"]
MINGW = {"CC": "gcc", "CMAKE_GENERATOR": "Ninja"}


@pytest.fixture(scope="module")
def windows():
    with windows_machine() as machine:
        yield machine


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "my projéct", PROJECT | {"run.txt": str(time.time_ns())})


def test_check_with_a_member_that_is_too_large_for_memory(windows, tmp_path):
    folder = tmp_path / "two words"
    library(folder / "fast.so")
    slow = library(tmp_path / "slow.pyd", flags=["-O0"]).read_bytes()
    wheel(folder, {"demo/large.dll": slow + random.Random(0).randbytes(1 << 16) * 700}, "win_amd64")
    report = json.loads(windows.shipway("check", folder.name, "--format=json", cwd=tmp_path, status=1))
    assert [row["verdict"] for row in report["binaries"]] == ["unoptimized", "optimized"]
    assert [finding["rule"] for finding in report["findings"]] == ["native-optimized"]


def test_init_plan_and_ci(windows, project):
    windows.shipway("init", "--no-index", cwd=project)
    plan = json.loads(windows.shipway("plan", r"pipelines\release.yml", "--format=json", cwd=project, env=MINGW))
    assert [(cell["id"], cell["builder"]) for cell in plan["cells"]] == [
        ("cpu-windows-x86_64-py3", "host"),
        ("sdist", "host"),
    ]
    write(project, {"pipelines/ci.yml": "extends: release.yml\r\nci: {install: ./café, lock: false}\r\n"})
    windows.shipway("ci", r"pipelines\ci.yml", "--provider=github", cwd=project)
    workflow = (project / ".github" / "workflows" / "ci.yml").read_bytes()
    assert b'SHIPWAY_PIPELINE: "./pipelines/ci.yml"\n' in workflow


def test_a_rehearsal_by_the_host_builder(windows, project):
    smoke = 'smoke: {run: [python, -c, "import adder; assert adder.add(2, 3) == 5"]}'
    write(project, {"release.yml": f"configuration: RelWithDebInfo\n{smoke}"})
    # Wine sets TEMP itself, whatever it is given.
    temporary = windows_path(write(project.parent / "a temp", {"a": ""}))
    start = f"import os, shipway.cli; os.environ['TEMP'] = {temporary!r}; shipway.cli.main()"
    arguments = [windows.python, "-c", start, "release", "release.yml", "--dry-run", "--strict", "--format=json"]
    result = json.loads(windows.run(*arguments, cwd=project, env=MINGW | {"CFLAGS": "-O0"}))
    assert smoke_results(result) == {"cpu-windows-x86_64-py3": [("passed", "native")]}
    assert [cell["id"] for cell in result["cells"] if "passed" in str(cell["trials"])] == CELLS
    assert [row["state"] for row in result["published"]] == ["published"] * 2
    assert [row["verdict"] for file in result["files"] for row in file["verdicts"]] == ["optimized"]
    assert "a temp" in (project / "dist" / "logs" / "cpu-windows-x86_64-py3.log").read_text(encoding="utf-8")
    assert b"three.c" not in members(next(project.glob("dist/*.whl")))["adder/libadder.dll"]
    kept = [data for file in project.glob("dist/symbols/*") for data in members(file).values()]
    assert [b"three.c" in data for data in kept] == [True]


def test_a_program_is_found_by_a_path_without_its_suffix(windows, tmp_path):
    write(tmp_path, {"CUDA 12/bin/nvcc.exe": "", "CUDA 12/bin/nvcc.profile": ""})
    home = windows_path(tmp_path / "CUDA 12")
    found = windows.script("from shipway.host import tools; print(tools.nvcc())", env={"CUDA_PATH": home})
    assert found.strip() == rf"{home}\bin\nvcc.exe"


def test_a_server_that_a_finished_command_left_behind_is_ended(windows):
    leave = "import subprocess, sys; print(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)']).pid)"
    code = f"""
import psutil, sys
from shipway.host.processes import Log
child = int(Log().run([sys.executable, "-c", {leave!r}]))
print(psutil.pid_exists(child) and psutil.wait_procs([psutil.Process(child)], 10)[1] != [])"""
    assert windows.script(code).strip() == "False"


def test_a_feeds_address_names_a_folder(windows):
    code = """
from shipway.publish.routing import Address, destination_at
print(destination_at("nuget", Address("file:///C:/my%20feed")).address)"""
    assert windows.script(code).strip() == r"C:\my feed"


VSWHERE = """
#include <stdio.h>
#include <stdlib.h>
int main(void) { puts(getenv("VSWHERE_ANSWER")); }
"""
VCVARSALL = """
@echo off
set "VSCMD_ARG_TGT_ARCH=x64"
set "VCVARS_ARGUMENTS=%*"
set "PATH=%~dp0;%PATH%"
"""


@pytest.fixture(scope="module")
def visual_studio(tmp_path_factory):
    """Stand-ins for vswhere and vcvarsall, with the toolsets of the windows-2025 image."""
    folder = tmp_path_factory.mktemp("Program Files (x86) & more")
    home, installer = folder / "Visual Studio", folder / "Microsoft Visual Studio" / "Installer"
    write(home, {f"VC/Tools/MSVC/{version}/bin/cl.exe": "" for version in ("14.29.30133", "14.44.35207", "14.51.1")})
    write(home, {"VC/Auxiliary/Build/vcvarsall.bat": VCVARSALL.replace("\n", "\r\n")})
    run("x86_64-w64-mingw32-gcc", write(installer, {"a.c": VSWHERE}) / "a.c", "-o", installer / "vswhere.exe")
    answer = json.dumps([{"installationPath": windows_path(home)}])
    return {"PROGRAMFILES(X86)": windows_path(folder), "VSWHERE_ANSWER": answer}


@pytest.mark.exhaustive
def test_a_cuda_cell_gets_ninja_and_a_toolset_that_its_toolkit_accepts(windows, visual_studio, project):
    write(project, {"release.yml": "configuration: Release\nvariants: {gpu: {accelerator: cuda}}"})
    toolsets = {"12.2": "14.29", "13.1": "14.44", "13.2": "14.51"}
    toolkits = [
        write(project.parent / f"toolkit {cuda}", {"bin/nvcc.bat": f"@echo Cuda compilation tools, release {cuda}, V1"})
        for cuda in toolsets
    ]
    code = f"""
import json, os, pathlib, shipway
from shipway.builders.cibuildwheel import identifiers, settings
from shipway.internals.cibuildwheel import read_options
from shipway.host import processes
from shipway.release.building.cell_builder import CellBuilder
from shipway.sources import staging
os.environ.update({visual_studio!r})
loaded, log = shipway.load("release.yml"), processes.Log()
for os.environ["CUDA_PATH"] in {list(map(windows_path, toolkits))!r}:
    cells = CellBuilder(loaded.release, staging.read_sources(loaded, pathlib.Path("dist")))
    spec = cells.job_for(shipway.plan(loaded).cells[0], "cibuildwheel", log, ()).spec
    started_with = settings.environment_for(spec, settings.Launch())
    options = read_options("windows", identifiers.identifier(spec.cell), pathlib.Path(), started_with)
    options = options.build_options(identifiers.identifier(spec.cell))
    print(json.dumps(options.environment.as_dictionary(started_with)))"""
    printed = map(json.loads, windows.script(code, cwd=project).splitlines())
    for seen, toolkit, toolset in zip(printed, toolkits, toolsets.values(), strict=True):
        assert seen["VCVARS_ARGUMENTS"] == f"x64 -vcvars_ver={toolset}"
        assert (seen["CMAKE_GENERATOR"], seen["CXX"], seen["DISTUTILS_USE_SDK"]) == ("Ninja", "cl", "1")
        assert seen["CUDACXX"] == f"Z:{toolkit}/bin/nvcc.bat"
        assert "Auxiliary" in seen["PATH"].split(";")[0]
