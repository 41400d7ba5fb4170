"""Find this machine's Python interpreters, or fetch them from conda-forge."""

import os
import sys
import sysconfig
from functools import cache
from pathlib import Path

from shipway.child_environment import child_environment
from shipway.errors import MissingToolError
from shipway.host import cache as cache_folder
from shipway.host import conda_forge
from shipway.host.processes import Log
from shipway.pipeline import pythons
from shipway.pipeline.pythons import Interpreter


@cache
def find_python(version: str) -> Interpreter | None:
    """Return an installed interpreter for a version such as 3.12, 3.14t or pypy3.11, or None if there is none."""
    if version == this_python().version:
        return this_python()
    from python_discovery import DiskCache, get_interpreter

    known = DiskCache(cache_folder.root() / "pythons")
    wanted = f"cpython{version}" if pythons.is_cpython(version) else version
    found = get_interpreter(wanted, [str(path) for path in _pyenv_executables(version)], known, child_environment())
    executable = found and (found.system_executable or found.executable)
    return (
        Interpreter(executable, version, ".".join(map(str, found.version_info[:3]))) if found and executable else None
    )


def _pyenv_executables(version: str) -> list[Path]:
    """Return the executables that pyenv has installed for a version. pyenv puts only the active ones on PATH."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    homes = sorted(root.glob(f"versions/{version.rstrip('t')}[.-]*"), reverse=True)
    return [file for home in homes for file in (home / "bin" / "python", home / "python.exe") if file.is_file()]


def this_python() -> Interpreter:
    version = f"3.{sys.version_info.minor}"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        version += "t"
    return Interpreter(sys.executable, version, ".".join(map(str, sys.version_info[:3])))


def python_for(version: str | None, abi: str | None) -> Interpreter | None:
    """Return an installed interpreter that can build or run a wheel of this Python version and ABI, or None.

    A wheel that also works on later Pythons needs no particular one, so shipway's own is used where it fits.
    """
    later_will_do = abi != "cpython" and not this_python().version.endswith("t")
    if version is None or (later_will_do and pythons.release_of(version) <= sys.version_info[:2]):
        return this_python()
    return find_python(version)


def from_conda_forge(version: str, log: Log, subdir: str | None = None) -> Interpreter:
    """Fetch a CPython from conda-forge, for this machine or for the conda platform `subdir`, and return it."""
    if not pythons.is_cpython(version):
        raise MissingToolError(f"{version} is missing: install it, with uv or pyenv for example")
    number = version.rstrip("t")
    package = f"python-freethreading={number}" if pythons.is_free_threaded(version) else f"python={number}"
    home = conda_forge.from_conda_forge([package], log, subdir)
    on_windows = (subdir or sys.platform).startswith("win")
    return Interpreter(str(home / ("python.exe" if on_windows else f"bin/python{number}")), version, number)


def stand_in_for(version: str, log: Log) -> Interpreter:
    """Return a Python that uv can start here, and from which it takes the ABI when it installs for `version`."""
    if pythons.has_stable_abi(version):
        return this_python()
    return find_python(version) or from_conda_forge(version, log)
