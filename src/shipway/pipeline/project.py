"""A Python project, its files, and the settings in them that need no knowledge of its backend."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from shipway.errors import UsageError

PROJECT_FILES = ("pyproject.toml", "setup.py")
NO_PYTHON = "dotnet"
"""The backend name of a project that has no Python package."""


@dataclass(frozen=True)
class Project:
    """A project's name, version, build backend and ABI, as its files state them."""

    name: str
    version: str | None
    """The static version, or None if the backend computes it."""
    backend: str
    abi: str
    is_generated: bool = False
    """Whether the sources have no Python project, and only the steps make one."""


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


def has_python_package(folder: Path) -> bool:
    """Return whether a folder declares a Python package. A pyproject.toml with only tool settings does not count."""
    pyproject = read_toml(folder / "pyproject.toml")
    declared = "project" in pyproject or "build-system" in pyproject or lookup(pyproject, "tool", "poetry")
    return bool(declared) or any((folder / name).is_file() for name in ("setup.py", "setup.cfg"))


def requirements_of(folder: Path) -> tuple[list[str], list[str]]:
    """Return the build requirements and the run-time dependencies that a project's pyproject.toml lists."""
    pyproject = read_toml(folder / "pyproject.toml")
    return lookup(pyproject, "build-system", "requires") or [], lookup(pyproject, "project", "dependencies") or []


def requirement_name(text: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", str(text).strip())[0])


def supported_pythons(folder: Path) -> SpecifierSet:
    """Return a project's `requires-python`. If that is absent or invalid, the result admits every version."""
    try:
        return SpecifierSet(str(lookup(read_toml(folder / "pyproject.toml"), "project", "requires-python") or ""))
    except InvalidSpecifier:
        return SpecifierSet()


class ProjectFiles(NamedTuple):
    """A project's parsed pyproject.toml and setup.cfg, and the literal arguments of its setup() call."""

    folder: Path
    pyproject: dict[str, Any]
    setup_cfg: dict[str, dict[str, str]]
    setup_call: dict[str, Any]


def read_toml(file: Path) -> dict[str, Any]:
    """Parse a TOML file, or return {} if it does not exist. Raise UsageError if it cannot be read."""
    import tomllib

    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error


def lookup(table: Any, *keys: str) -> Any:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def limited_api(files: ProjectFiles) -> str:
    """Return "abi3" if a project sets bdist_wheel's py_limited_api, or else "cpython".

    This is for setuptools, and for backends that wrap it.
    """
    limited = (
        lookup(files.pyproject, "tool", "distutils", "bdist_wheel", "py-limited-api"),
        lookup(files.pyproject, "tool", "distutils", "bdist_wheel", "py_limited_api"),
        lookup(files.setup_cfg, "bdist_wheel", "py_limited_api"),
        lookup(files.setup_call, "options", "bdist_wheel", "py_limited_api"),
    )
    return "abi3" if any(limited) else "cpython"
