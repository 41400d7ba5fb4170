"""The Pythons of one run compile their common code once, and get the bytes that they would get without that."""

import re
import time
from pathlib import Path

import pytest

from shipway.host import tools
from support import (
    EXTENSION,
    THREE,
    cli_json,
    need_linux,
    path_with_pythons,
    pipeline,
    write,
)

PYPROJECT = '[build-system]\nrequires = ["{}"]\nbuild-backend = "{}"\n[project]\nname = "demo"\nversion = "1.0"\n'
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(demo LANGUAGES C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
configure_file(core.c generated.c COPYONLY)
Python_add_library(demo MODULE demo.c core.c WITH_SOABI)
add_library(generated OBJECT ${CMAKE_BINARY_DIR}/generated.c)
install(TARGETS demo DESTINATION .)
"""
SETUP = 'from setuptools import *\nsetup(ext_modules=[Extension("demo", ["demo.c", "core.c"])], py_modules=[])'
PROJECTS = {
    "cmake": {
        "pyproject.toml": PYPROJECT.format("scikit-build-core", "scikit_build_core.build"),
        "CMakeLists.txt": CMAKE,
    },
    "setuptools": {"pyproject.toml": PYPROJECT.format("setuptools>=77", "setuptools.build_meta"), "setup.py": SETUP},
}
PROJECTS["setup.py that runs cmake"] = PROJECTS["setuptools"] | {
    "setup.py": f"import os, sys\nif 'bdist_wheel' in sys.argv:\n    os.system('cmake bundled && make')\n{SETUP}",
    "bundled/CMakeLists.txt": "cmake_minimum_required(VERSION 3.24)\nproject(a C)\nadd_library(a STATIC ../core.c)",
}
# The assembler runs once for each object that is really compiled, and notes which source that came from.
COUNTING_ASSEMBLER = """#!/bin/sh
for last; do :; done
grep -o "mark_of_[a-z]*" "$last" | sort -u >> "{log}"
exec /usr/bin/as "$@"
"""


@pytest.fixture
def counted(tmp_path):
    """Return a function that builds a project, and gives the wheels' hashes and how often its core was compiled."""
    need_linux("gcc")
    log = tmp_path / "tools" / "log"
    (write(log.parent, {"as": COUNTING_ASSEMBLER.format(log=log)}) / "as").chmod(0o755)
    sources = {"demo.c": EXTENSION, "core.c": f"{THREE}\nconst char *mark_of_core(void) {{ return __FILE__; }}"}

    def build(files, settings, variables=None, configuration="Release"):
        log.write_text("")
        text = f"sdist: false\nenvironment: {{CFLAGS: '-B{log.parent}'}}\n{settings}"
        file = pipeline(write(tmp_path / "p", sources | files | {"README": str(time.time_ns())}), text, configuration)
        variables = {"PATH": path_with_pythons("3.11", "3.12")} | (variables or {})
        result = cli_json("build", file, "-o", tmp_path / "dist", "--strict", env=variables)
        return {file["name"]: file["sha256"] for file in result["files"]}, log.read_text().count("mark_of_core"), result

    return build


BOTH = 'python: ["3.11", "3.12"]'
# The first Python compiles everything itself in any case, so only the second is built again for comparison.
SECOND_ALONE = 'python: "3.12"\ncompiler-cache: none'


@pytest.mark.parametrize(
    ("name", "configuration"), [("cmake", "RelWithDebInfo"), ("setup.py that runs cmake", "Release")]
)
def test_the_core_is_compiled_once_and_the_bytes_stay(counted, name, configuration):
    shared, count, _ = counted(PROJECTS[name], BOTH, configuration=configuration)
    alone = counted(PROJECTS[name], SECOND_ALONE, configuration=configuration)
    assert (sum(file.endswith(".whl") for file in shared), count, alone[1]) == (2, 2, 2)
    assert alone[0].items() < shared.items()


@pytest.mark.exhaustive
def test_each_run_compiles_the_core_once_unless_sharing_is_switched_off(counted):
    settings = (f"{BOTH}\ncompiler-cache: none", BOTH, BOTH)
    apart, *shared = (counted(PROJECTS["setuptools"], text, configuration="RelWithDebInfo")[:2] for text in settings)
    assert (apart[1], shared) == (2, [(apart[0], 1)] * 2)


@pytest.mark.parametrize("name", ["cmake", "setuptools"])
@pytest.mark.exhaustive
def test_cross_builds_share_too(counted, tmp_path, name):
    alone = counted(PROJECTS[name], f"{SECOND_ALONE}\nplatforms: linux-aarch64")[0]
    statistics = {"CCACHE_STATSLOG": str(tmp_path / "statistics")}
    assert alone.items() < counted(PROJECTS[name], f"{BOTH}\nplatforms: linux-aarch64", statistics)[0].items()
    assert re.search(r"core\.c\n(\w+\n)*\w+_cache_hit\n", (tmp_path / "statistics").read_text())


def test_containers_share_too(counted, engine, tmp_path):
    mount = f"[tool.cibuildwheel]\ncontainer-engine = 'docker; create_args: --volume={tmp_path}/tools:{tmp_path}/tools'"
    # The Pythons of the usual images name one compiler, and those of the tests' image do not.
    mount += "\nenvironment = {CC = 'gcc'}"
    files = PROJECTS["setuptools"] | {"pyproject.toml": PROJECTS["setuptools"]["pyproject.toml"] + mount}
    assert counted(files, 'python: ["3.11", "3.12"]\nbuilder: cibuildwheel', engine)[1] == 1


@pytest.mark.exhaustive
def test_without_ccache_the_build_goes_on_with_a_note(counted, tmp_path):
    if tools.which("ccache"):
        pytest.skip("this machine has ccache on PATH")
    variables = {"SHIPWAY_NO_DOWNLOAD": "1", "SHIPWAY_CACHE_DIR": str(tmp_path / "cache")}
    _, count, result = counted(PROJECTS["setuptools"], 'python: ["3.11", "3.12"]', variables)
    assert (count, ["built without ccache" in cell["notes"][0] for cell in result["cells"]]) == (2, [True, True])


def test_a_kept_tree_is_not_replaced_by_the_next_python(tmp_path):
    need_linux("gcc")
    file = pipeline(
        write(tmp_path, PROJECTS["cmake"] | {"core.c": "", "demo.c": "#error stop"}),
        'python: ["3.11", "3.12"]\nsdist: false',
    )
    failed, waiting = cli_json(
        "build", file, "--keep", cwd=tmp_path, env={"PATH": path_with_pythons("3.12")}, status=1
    )["cells"]
    assert (Path(failed["kept"]).is_dir(), waiting["status"]) == (True, "not built")
