"""The files that hold a Python project's static build settings."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shipway.errors import UsageError


@dataclass(frozen=True)
class ProjectFiles:
    """What can be read of a project's build settings."""

    folder: Path
    pyproject: dict[str, Any]
    setup_cfg: dict[str, dict[str, str]]
    setup_call: dict[str, Any]


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig")) if file.is_file() else {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error


def lookup(table: Any, *keys: str) -> Any:
    """A value in nested tables, or None."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def limited_api(files: ProjectFiles) -> str:
    """Return the ABI of a project that is built by setuptools, or by a backend that wraps it."""
    limited = (
        lookup(files.pyproject, "tool", "distutils", "bdist_wheel", "py-limited-api"),
        lookup(files.pyproject, "tool", "distutils", "bdist_wheel", "py_limited_api"),
        lookup(files.setup_cfg, "bdist_wheel", "py_limited_api"),
        lookup(files.setup_call, "options", "bdist_wheel", "py_limited_api"),
    )
    return "abi3" if any(limited) else "cpython"
