"""Find this machine's compilers and other programs."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from shipway.host.processes import output_of

EXE = ".exe" if sys.platform == "win32" else ""


def search_path() -> str:
    """Tools from PyPI lie beside shipway, whose environment need not be active."""
    return os.pathsep.join([os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")])


def which(*names: str, path: str | None = None) -> str | None:
    """The first of these programs that is found. A name can also be a path."""
    spellings = (spelling for name in names for spelling in _with_suffixes(name))
    return next(filter(None, (shutil.which(spelling, path=path or search_path()) for spelling in spellings)), None)


def _with_suffixes(name: str) -> list[str]:
    # Before Python 3.12, shutil.which adds no suffix to a name that has a folder.
    if sys.platform != "win32" or Path(name).name == name:
        return [name]
    suffixes = os.environ.get("PATHEXT", ".EXE;.BAT").lower().split(os.pathsep)
    return [name] if Path(name).suffix.lower() in suffixes else [name + suffix for suffix in suffixes]


def _in_package(package: str, pattern: str) -> str | None:
    spec = find_spec(package)
    folders = spec.submodule_search_locations or () if spec else ()
    return next((str(file) for folder in folders for file in sorted(Path(folder).glob(pattern + EXE))), None)


def zig() -> str | None:
    return _in_package("ziglang", "zig")


def nvcc() -> str | None:
    homes = filter(None, map(os.environ.get, ("CUDA_PATH", "CUDA_HOME")))
    stated = [*filter(None, [os.environ.get("CUDACXX")]), *(str(Path(home, "bin", "nvcc")) for home in homes)]
    return which(*stated, "nvcc") or _in_package("nvidia", "cu*/bin/nvcc")


def compiler(variable: str = "CC") -> str | None:
    """The host's C or C++ compiler. Build backends find MSVC on their own, through vswhere."""
    if stated := os.environ.get(variable, "").strip():
        return which(stated, stated.split()[-1], shlex.split(stated, posix=sys.platform != "win32")[0].strip('"'))
    if sys.platform == "win32":
        return which("cl") or vswhere()
    return which("cc", "gcc", "clang") if variable == "CC" else which("c++", "g++", "clang++")


def vswhere() -> str | None:
    return which(str(Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere")))


def dsymutil() -> str | None:
    return which("dsymutil", "llvm-dsymutil", *(f"dsymutil-{version}" for version in range(24, 10, -1)))


@cache
def container_engine() -> str | None:
    """The client alone is not enough: its server has to answer."""
    engine = re.split(r"[;\s]", os.environ.get("CIBW_CONTAINER_ENGINE", "docker").strip())[0]
    return engine if which(engine) and output_of([engine, "version"]) is not None else None


@cache
def version_of(program: str) -> str:
    text = output_of([program, "version" if Path(program).stem == "zig" else "--version"]) or ""
    return next((line.strip() for line in text.splitlines() if re.search(r"\d+\.\d+", line)), "unknown")
