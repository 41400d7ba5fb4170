"""The files that hold a Python project's static build settings."""

from pathlib import Path
from typing import Any, NamedTuple

from shipway.errors import UsageError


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
