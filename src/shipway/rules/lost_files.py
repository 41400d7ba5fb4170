"""Find the modules and data files that a wheel has lost, except those that were moved, renamed or never for users."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

_NOT_FOR_USERS = re.compile(
    r"(^|/)(_*(tests?|testing|test_?data|examples?|benchmarks?|docs?|vendor(ed)?|third_?party|extern(als?)?|licenses?)"
    r"|__pycache__|[^/]+\.(libs|egg-info)|\.dylibs)/|(^|/)(test_[^/]*|conftest\.py|setup\.py|\.[^/]*)$"
    r"|(^|/)(licen[sc]e|copying|notice|readme|changelog|authors)[^/]*$|\.(c|cc|cpp|cu|pyx|pyi|pyc|in|md|rst|map)$"
    r"|\.cp\d+t?-\w+\.(lib|exp|dll\.a)$",
    re.IGNORECASE,
)


def lost_modules(before: Collection[str], now: Collection[str], extensions: Collection[str]) -> list[str]:
    """Return the public Python modules that are among the paths in `before` and are gone from those in `now`.

    `extensions` holds the paths, without a suffix, of the current extension modules, which can replace a .py file.
    """
    present = {_module_path(path) for path in now if path.endswith((".py", ".pyc"))} | set(
        map(_module_path, extensions)
    )
    gone = (path for path in before if path.endswith(".py") and _module_path(path) not in present)
    public = (path for path in gone if not re.search(r"/_(?!_init__)", path) and not _NOT_FOR_USERS.search(path))
    return _collapse_lost_folders(public, now)


def lost_data(before: Collection[str], now: Collection[str]) -> list[str]:
    """Return the data files that are among the paths in `before` and are gone from those in `now`.

    Files that are not meant for users, such as tests and licences, are left out.
    """
    # A file that has moved, or whose name has a new version or hash in it, is still there.
    added = Counter(_without_numbers(path) for path in set(now) - set(before))
    lost = []
    for path in sorted(set(before) - set(now)):
        if not (path.endswith(".py") or _NOT_FOR_USERS.search(path)):
            added[name := _without_numbers(path)] -= 1
            lost += [path] if added[name] < 0 else []
    return _collapse_lost_folders(iter(lost), now)


def type_stubs(paths: Collection[str]) -> list[str]:
    """Return the .pyi files among the paths, apart from those of tests and vendored code."""
    return sorted(path for path in paths if path.endswith(".pyi") and not _NOT_FOR_USERS.search(path[:-1]))


def _module_path(path: str) -> str:
    """Return a module's path without its .py or .pyc suffix, and without a final /__init__."""
    return re.sub(r"(/__init__)?(\.pyc?)?$", "", path)


def _without_numbers(path: str) -> str:
    name = PurePosixPath(path).name
    return re.sub(r"[.-](?=[\w-]*[\dA-Z])[\w-]{8,}(?=\.)|[\d.]*\d", "", name)


def _collapse_lost_folders(paths: Iterator[str], now: Collection[str]) -> list[str]:
    """Return the lost paths sorted, with a folder that is wholly gone from `now` listed in place of its files."""
    remaining = {folder for path in now for folder in PurePosixPath(path).parents}
    outermost = (
        next((f"{folder}/" for folder in reversed(PurePosixPath(path).parents[:-1]) if folder not in remaining), path)
        for path in paths
    )
    return sorted(set(outermost))
