"""Python versions as a pipeline names them: 3.12, 3.14t or pypy3.11."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Interpreter:
    """A Python executable and its version."""

    executable: str
    version: str
    """The version as a pipeline names it."""
    full_version: str


def release_of(python: str) -> tuple[int, int]:
    """Return the major and minor version of a Python such as 3.14t or pypy3.11."""
    return 3, int(re.sub(r"^(pypy)?3\.|t$", "", python))


def is_pypy(python: str) -> bool:
    return python.startswith("pypy")


def is_free_threaded(python: str) -> bool:
    return python.endswith("t")


def has_stable_abi(python: str) -> bool:
    """Return whether a Python can load abi3 wheels, which PyPy and free-threaded builds cannot."""
    return not (is_pypy(python) or is_free_threaded(python))


def tag_of(python: str) -> str:
    """Return the tag with which cibuildwheel's identifiers for a Python begin, such as cp312, cp314t or pp311."""
    return ("pp" if is_pypy(python) else "cp") + python.removeprefix("pypy").replace(".", "")


def named_by(tag: str) -> str:
    """Return the Python that a tag names: 3.12 for cp312, or pypy3.11 for pp311."""
    return f"{'pypy' if tag.startswith('pp') else ''}3.{tag[3:]}"


def order(python: str) -> tuple[bool, bool, tuple[int, int]]:
    """Return a sort key that puts CPython first, then free-threaded CPython, then PyPy, each by version."""
    return is_pypy(python), is_free_threaded(python), release_of(python)
