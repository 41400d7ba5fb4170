"""Which programs a smoke test can start: its own environment's, and the system's that are not Python's."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from shipway.errors import BuildError
from shipway.host import tools

_PYTHON = re.compile(r"(pythonw?|pypy|graalpy|py)[\d.]*t?", re.I)


def search_path(scripts: Path, inherited: Mapping[str, str]) -> str:
    """Return a test's PATH: `scripts`, and then the inherited PATH without the folders of Python environments."""
    folders = filter(None, inherited.get("PATH", os.defpath).split(os.pathsep))
    return os.pathsep.join([str(scripts), *(folder for folder in folders if not _is_of_an_environment(Path(folder)))])


def _is_of_an_environment(folder: Path) -> bool:
    homes = (folder, folder.parent)
    marked = any(os.path.lexists(home / sign) for home in homes for sign in ("pyvenv.cfg", "conda-meta"))
    return marked or folder.name == "shims"


def find_program(name: str, scripts: Path) -> str:
    """Return the path of the program that a test names, looking in `scripts` first and then on the system.

    Raise BuildError if it is missing or runs another Python, which would import its own packages and not the wheel.
    """
    found = tools.which(name, path=search_path(scripts, os.environ))
    if found is None and Path(name).name != name:
        return name
    if found is None or (Path(found).parent != scripts and _runs_another_python(Path(found))):
        raise BuildError(
            f"{name} is not in the test's own environment, which holds only the wheel and its dependencies. "
            'Name the package that brings it under "requires"'
        )
    return found


def _runs_another_python(program: Path) -> bool:
    """Return whether a program is a Python interpreter, or a script that is tied to a particular one."""
    if _PYTHON.fullmatch(program.name.removesuffix(tools.EXE)) or program.parent.name == "Scripts":
        return True
    with program.open("rb") as stream:
        head = stream.read(512)
    # pip starts a script through /bin/sh where its interpreter's path is long. `env python` finds the test's own.
    return re.match(rb"#!(/bin/sh\n'''exec' )?(?!\S*/env\s)[^\n]*python", head) is not None
