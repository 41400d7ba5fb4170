"""What {project} stands for: a copy of the sources, from which the wheel's own code cannot be imported."""

import re
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from shipway.host.processes import Log
from shipway.machines.installable import Installable
from shipway.sources.staging import Sources

_IMPORTABLE = (".py", ".pyc", ".pyw", ".pyd", ".so", ".dylib", ".dll")
_TEST_FOLDER = re.compile(r"_?(tests?|testsuite|unittests?)")
_TEST_FILE = re.compile(r"conftest\.py|tests?(_.*)?\.py|.*_test\.py")


def copy_project(
    sources: Sources, wheel: Installable, name: str, words: Collection[str], folder: Path, log: Log
) -> Path:
    """Copy the sources into `folder` without the wheel's own importable code, and return the project's folder there.

    `name` is the project's name. `words` are the words of the tests' commands, and a script that they name is kept.
    """
    sources.stage(folder, log)
    project = folder / sources.project
    # A wheel that lacks a whole package must not find it here either.
    own = _top_level_names(wheel) | {re.sub(r"[-.]", "_", name.lower())}
    own |= {file.parent.name for file in project.glob("src/*/__init__.py")}
    named = {
        (project / word.partition("{project}")[2].lstrip("/\\")).resolve() for word in words if "{project}" in word
    }
    for path in map(PurePosixPath, sources.hashes):
        if _is_own_code(path, sources.project, own) and (folder / path).resolve() not in named:
            (folder / path).unlink()
    return project


def _top_level_names(wheel: Installable) -> set[str]:
    members = (re.sub(r"^[^/]+\.data/(pure|plat)lib/", "", name) for name in wheel.members)
    return {re.split(r"[/.]", name)[0] for name in members if name.endswith(_IMPORTABLE) and ".data/" not in name}


def _is_own_code(path: PurePosixPath, project: Path, own: set[str]) -> bool:
    """Return whether a source file is importable code of one of the packages in `own`, and not a test.

    Removing these files is enough: a folder without code is at most a namespace package, and an installed package wins
    over that.
    """
    if path.suffix not in _IMPORTABLE or _TEST_FILE.fullmatch(path.name):
        return False
    if path.is_relative_to(project.as_posix()):
        path = path.relative_to(project.as_posix())
    folders = path.parts[:-1]
    return not any(map(_TEST_FOLDER.fullmatch, folders)) and not own.isdisjoint((*folders, path.name.partition(".")[0]))
