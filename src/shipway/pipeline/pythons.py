"""A Python, as a pipeline names it: 3.12, 3.14t or pypy3.11."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    """The version as a pipeline names it."""
    full_version: str


def release_of(python: str) -> tuple[int, int]:
    return 3, int(re.sub(r"^(pypy)?3\.|t$", "", python))


def is_pypy(python: str) -> bool:
    return python.startswith("pypy")


def is_free_threaded(python: str) -> bool:
    return python.endswith("t")


def has_stable_abi(python: str) -> bool:
    return not (is_pypy(python) or is_free_threaded(python))


def tag_of(python: str) -> str:
    """As cibuildwheel's identifiers begin."""
    return ("pp" if is_pypy(python) else "cp") + python.removeprefix("pypy").replace(".", "")


def named_by(tag: str) -> str:
    return f"{'pypy' if tag.startswith('pp') else ''}3.{tag[3:]}"


def order(python: str) -> tuple[bool, bool, tuple[int, int]]:
    return is_pypy(python), is_free_threaded(python), release_of(python)
