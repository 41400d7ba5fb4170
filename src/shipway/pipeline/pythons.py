"""Python versions as a pipeline names them: 3.12, 3.14t, pypy3.11 or graalpy3.12."""

import re
from dataclasses import dataclass

_PREFIXES = {"": "cp", "pypy": "pp", "graalpy": "gp"}


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    """The version as a pipeline names it."""
    full_version: str


def release_of(python: str) -> tuple[int, int]:
    return 3, int(re.sub(r"^[a-z]*3\.|t$", "", python))


def is_cpython(python: str) -> bool:
    return python.startswith("3")


def is_free_threaded(python: str) -> bool:
    return python.endswith("t")


def has_stable_abi(python: str) -> bool:
    """Return whether a Python can load abi3 wheels, which only CPython with a GIL can."""
    return is_cpython(python) and not is_free_threaded(python)


def tag_of(python: str) -> str:
    """Return the tag with which cibuildwheel's identifiers for a Python begin, such as cp312, cp314t or pp311."""
    return _PREFIXES[python.partition("3.")[0]] + "3" + python.partition("3.")[2]


def named_by(tag: str) -> str:
    """Return the Python that a tag names: 3.12 for cp312, pypy3.11 for pp311, graalpy3.12 for gp312_250."""
    prefix, _, minor = tag.partition("_")[0].partition("3")
    return f"{next((name for name, own in _PREFIXES.items() if own == prefix), prefix)}3.{minor}"


def order(python: str) -> tuple[bool, bool, tuple[int, int]]:
    """Return a sort key that puts CPython first, then free-threaded CPython, then the others, each by version."""
    return not is_cpython(python), is_free_threaded(python), release_of(python)
