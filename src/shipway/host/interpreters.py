"""This machine's Pythons."""

import sys
import sysconfig
from dataclasses import dataclass
from functools import cache

from shipway.host import cache as cache_folder
from shipway.secrets import environment_for_helpers


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    """As a pipeline names it."""
    full_version: str


@cache
def find_python(version: str) -> Interpreter | None:
    if version == this_python().version:
        return this_python()
    from python_discovery import DiskCache, get_interpreter

    known = DiskCache(cache_folder.root() / "pythons")
    found = get_interpreter(f"cpython{version}", cache=known, env=environment_for_helpers())
    executable = found and (found.system_executable or found.executable)
    return (
        Interpreter(executable, version, ".".join(map(str, found.version_info[:3]))) if found and executable else None
    )


def this_python() -> Interpreter:
    version = f"3.{sys.version_info.minor}"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        version += "t"
    return Interpreter(sys.executable, version, ".".join(map(str, sys.version_info[:3])))


def python_for(version: str | None, abi: str | None) -> Interpreter | None:
    """An interpreter that can build or run a wheel. A wheel for every later Python needs no particular one."""
    later_will_do = abi != "cpython" and not this_python().version.endswith("t")
    if version is None or (later_will_do and int(version[2:].rstrip("t")) <= sys.version_info.minor):
        return this_python()
    return find_python(version)
