"""The processor time of building for three Pythons, as a multiple of that for one, beside `build` run by hand.

Every run starts from an empty cache folder, so it includes making the build environments and fetching ccache.
Arguments choose among the projects. It needs Linux, a C++ compiler and the three Pythons.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import downloads
from shipway.child_environment import search_path
from shipway.host import interpreters

PYTHONS = ("3.11", "3.12", "3.13")
CORE_FILES = 11
CORE = """
#include <map>
#include <regex>
#include <string>
long part_{n}(const char *text) {{
    std::map<std::string, long> counts;
    std::regex word("[a-z]{{{n},}}");
    for (std::cregex_iterator at(text, text + std::char_traits<char>::length(text), word), end; at != end; ++at)
        counts[at->str()] += {n};
    return (long)counts.size();
}}
"""
BINDING = """
#include <Python.h>
{declarations}
static PyObject *count(PyObject *, PyObject *text) {{
    const char *bytes = PyUnicode_AsUTF8(text);
    return bytes ? PyLong_FromLong({total}) : nullptr;
}}
static PyMethodDef methods[] = {{{{"count", count, METH_O, nullptr}}, {{}}}};
static PyModuleDef module = {{PyModuleDef_HEAD_INIT, "words", nullptr, 0, methods}};
PyMODINIT_FUNC PyInit_words() {{ return PyModuleDef_Init(&module); }}
"""
CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(words LANGUAGES CXX)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
file(GLOB core_sources core/*.cpp)
add_library(core STATIC ${core_sources})
set_target_properties(core PROPERTIES POSITION_INDEPENDENT_CODE ON)
Python_add_library(words MODULE binding.cpp WITH_SOABI)
target_link_libraries(words PRIVATE core)
install(TARGETS words DESTINATION .)
"""
PYPROJECT = """
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "words"
version = "1.0"
"""


def generated(folder: Path) -> None:
    """Write a CMake project with a C++ core and a thin binding."""
    (folder / "core").mkdir(parents=True)
    numbers = range(1, CORE_FILES + 1)
    texts = {f"core/part_{n}.cpp": CORE.format(n=n) for n in numbers} | {"CMakeLists.txt": CMAKE}
    declarations = "".join(f"long part_{n}(const char *);" for n in numbers)
    texts["binding.cpp"] = BINDING.format(
        declarations=declarations, total="+".join(f"part_{n}(bytes)" for n in numbers)
    )
    for name, text in (texts | {"pyproject.toml": PYPROJECT}).items():
        (folder / name).write_text(text, encoding="utf-8")


PROJECTS = {
    "generated": generated,
    "brotli": lambda folder: shutil.copytree(downloads.sdist("brotli==1.2.0"), folder),
    "sentencepiece": lambda folder: shutil.copytree(downloads.sdist("sentencepiece==0.2.1"), folder),
}


def processor_time(command: list[str | Path], variables: dict[str, str]) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)
    return used() - before


def measure(name: str, folder: Path) -> None:
    PROJECTS[name](project := folder / "project")

    def with_shipway(label: str, pythons: tuple[str, ...], more: str = "") -> tuple[float, dict[str, str]]:
        text = f"configuration: Release\nbuilder: host\nsdist: false\npython: {json.dumps(pythons)}\n{more}"
        (project / "release.yml").write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "shipway", "build", project / "release.yml", "--output", folder / label]
        seconds = processor_time([*command, "--no-smoke"], {"SHIPWAY_CACHE_DIR": str(folder / f"{label}-cache")})
        return seconds, {
            row["name"]: row["sha256"] for row in json.loads((folder / label / "manifest.json").read_bytes())["files"]
        }

    def by_hand(python: str) -> float:
        copy = shutil.copytree(project, folder / f"by-hand-{python}")
        subprocess.run([interpreters.find_python(python).executable, "-m", "venv", copy / ".venv"], check=True)
        subprocess.run([copy / ".venv/bin/pip", "install", "build"], check=True, capture_output=True)
        return processor_time([copy / ".venv/bin/python", "-m", "build", "--wheel", copy], {"PATH": search_path()})

    one, alone = with_shipway("one", PYTHONS[-1:])
    three, shared = with_shipway("three", PYTHONS)
    hand = by_hand(PYTHONS[-1])
    print(f"{name}: one Python {one:.0f} s, three {three:.0f} s ({three / one:.2f} x); `build` for one {hand:.0f} s")
    print(f"  the last wheel has the bytes of the one that was built alone: {alone.items() <= shared.items()}")


if __name__ == "__main__":
    for chosen in sys.argv[1:] or PROJECTS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(chosen, Path(scratch))
