"""Find this machine's compilers and other programs."""

import os
import re
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from shipway.child_environment import search_path
from shipway.errors import MissingToolError, ToolError
from shipway.host.processes import output_of
from shipway.pipeline.cells import Cell

EXE = ".exe" if sys.platform == "win32" else ""
_USUAL_COMPILERS = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++"), "FC": ("gfortran", "flang")}
_LAUNCHERS = ("ccache", "sccache", "distcc", "icecc", "buildcache")
_CMAKE_COMPILERS = {
    "CC": "CMAKE_C_COMPILER",
    "CXX": "CMAKE_CXX_COMPILER",
    "FC": "CMAKE_Fortran_COMPILER",
    "CUDACXX": "CMAKE_CUDA_COMPILER",
}


def which(*names: str, path: str | None = None) -> str | None:
    """Return the path of the first of these programs that is found, or None. A name can also be a path."""
    spellings = (spelling for name in names for spelling in _with_suffixes(name))
    return next(filter(None, (shutil.which(spelling, path=path or search_path()) for spelling in spellings)), None)


def _with_suffixes(name: str) -> list[str]:
    """Return the names to try for a program: on Windows a path gets each PATHEXT suffix, unless it has one."""
    # Before Python 3.12, shutil.which adds no suffix to a name that has a folder.
    if sys.platform != "win32" or Path(name).name == name:
        return [name]
    suffixes = os.environ.get("PATHEXT", ".EXE;.BAT").lower().split(os.pathsep)
    return [name] if Path(name).suffix.lower() in suffixes else [name + suffix for suffix in suffixes]


def _program_in_package(package: str, pattern: str) -> str | None:
    """Return the path of an executable that matches a glob pattern inside an installed Python package, or None."""
    spec = find_spec(package)
    folders = spec.submodule_search_locations or () if spec else ()
    return next((str(file) for folder in folders for file in sorted(Path(folder).glob(pattern + EXE))), None)


def zig() -> str | None:
    return _program_in_package("ziglang", "zig")


def nvcc(environment: Mapping[str, str] = os.environ) -> str | None:
    homes = filter(None, map(environment.get, ("CUDA_PATH", "CUDA_HOME")))
    stated = [*filter(None, [environment.get("CUDACXX")]), *(str(Path(home, "bin", "nvcc")) for home in homes)]
    return which(*stated, "nvcc", path=search_path(environment)) or nvcc_from_pypi()


def nvcc_from_pypi() -> str | None:
    return _program_in_package("nvidia", "cu*/bin/nvcc")


def compiler(variable: str = "CC", environment: Mapping[str, str] = os.environ) -> str | None:
    """Return the path of the compiler that CC, CXX or FC names, or of the usual one if it is unset, or None.

    On Windows without cl on PATH this is vswhere's path, since build backends find MSVC through it on their own.
    """
    path = search_path(environment)
    if stated := environment.get(variable, "").strip():
        words = (word.strip("\"'") for word in stated.split())
        quoted = re.findall(r'"([^"]+)"', stated)
        return which(stated, *quoted, *(word for word in words if Path(word).stem not in _LAUNCHERS), path=path)
    if sys.platform == "win32" and variable != "FC":
        return which("cl", path=path) or vswhere()
    return which(*_USUAL_COMPILERS[variable], path=path)


def gnu_cxx() -> str:
    if found := which("g++"):
        return found
    raise MissingToolError("a wheel that exports a C++ runtime is tried beside another library: apt install g++")


def vswhere() -> str | None:
    return which(str(Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere")))


def dsymutil() -> str | None:
    return which("dsymutil", "llvm-dsymutil", *(f"dsymutil-{version}" for version in range(24, 10, -1)))


@cache
def version_of(program: str) -> str:
    """Run a program to ask its version, and return the first line that has a version number, or "unknown"."""
    try:
        text = output_of([program, "version" if Path(program).stem == "zig" else "--version"]) or ""
    except ToolError:
        # Not every program has the option. A broken one fails the build, with its own message.
        text = ""
    return next((line.strip() for line in text.splitlines() if re.search(r"\d+\.\d+", line)), "unknown")


def tool_variables(cell: Cell) -> dict[str, str]:
    """Return the environment in which to look for a cell's compilers: the user's variables, then the cell's.

    CMake settings such as CMAKE_C_COMPILER replace CC and the like, as they do in CMake.
    """
    defined = {name.partition(":")[0]: value for name, value in cell.cmake.items()}
    by_cmake = {variable: defined[name] for variable, name in _CMAKE_COMPILERS.items() if name in defined}
    return {**os.environ, **cell.environment, **by_cmake}
