"""The modules and data files that a wheel's users lose, apart from what was only moved, renamed or never theirs."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

_NOT_FOR_USERS = re.compile(
    r"(^|/)(_*(tests?|testing|test_?data|examples?|benchmarks?|docs?|vendor(ed)?|third_?party|extern(als?)?|licenses?)"
    r"|__pycache__|[^/]+\.(libs|egg-info)|\.dylibs)/|(^|/)(test_[^/]*|conftest\.py|setup\.py|\.[^/]*)$"
    r"|(^|/)(licen[sc]e|copying|notice|readme|changelog|authors)[^/]*$|\.(c|cc|cpp|cu|pyx|pyi|pyc|in|md|rst|map)$",
    re.IGNORECASE,
)


def lost_modules(before: Collection[str], now: Collection[str], extensions: Collection[str]) -> list[str]:
    """Return the public modules that are gone. `extensions` are the paths, without a suffix, of the compiled ones."""
    present = {_module(path) for path in now if path.endswith((".py", ".pyc"))} | set(map(_module, extensions))
    gone = (path for path in before if path.endswith(".py") and _module(path) not in present)
    public = (path for path in gone if not re.search(r"/_(?!_init__)", path) and not _NOT_FOR_USERS.search(path))
    return _by_folder(public, now)


def lost_data(before: Collection[str], now: Collection[str]) -> list[str]:
    # A file that has moved, or whose name has a new version or hash in it, is still there.
    added = Counter(_without_numbers(path) for path in set(now) - set(before))
    lost = []
    for path in sorted(set(before) - set(now)):
        if not (path.endswith(".py") or _NOT_FOR_USERS.search(path)):
            added[name := _without_numbers(path)] -= 1
            lost += [path] if added[name] < 0 else []
    return _by_folder(iter(lost), now)


def _module(path: str) -> str:
    return re.sub(r"(/__init__)?(\.pyc?)?$", "", path)


def _without_numbers(path: str) -> str:
    name = PurePosixPath(path).name
    return re.sub(r"[.-](?=[\w-]*[\dA-Z])[\w-]{8,}(?=\.)|[\d.]*\d", "", name)


def _by_folder(paths: Iterator[str], now: Collection[str]) -> list[str]:
    """Name a folder that is gone as a whole in place of its files."""
    remaining = {folder for path in now for folder in PurePosixPath(path).parents}
    outermost = (
        next((f"{folder}/" for folder in reversed(PurePosixPath(path).parents[:-1]) if folder not in remaining), path)
        for path in paths
    )
    return sorted(set(outermost))
