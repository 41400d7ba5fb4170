"""Virtual environments, and pip."""

import sys
from pathlib import Path

from shipway.host.environment import inherited_environment
from shipway.host.interpreters import Interpreter
from shipway.host.processes import Log


def scripts_folder(environment: Path) -> Path:
    return environment / ("Scripts" if sys.platform == "win32" else "bin")


def python_in(environment: Path) -> Path:
    return scripts_folder(environment) / ("python.exe" if sys.platform == "win32" else "python")


def pip(*arguments: str | Path, python: Path | str | None = None) -> list[str | Path]:
    """shipway's own pip, acting on another interpreter if one is given."""
    target = ["--python", python] if python else []
    return [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *target, *arguments]


def create_environment(folder: Path, python: Interpreter, log: Log) -> None:
    log.run([python.executable, "-m", "venv", "--without-pip", folder], env=inherited_environment())


def installed_versions(environment: Path) -> dict[str, str]:
    found = (path.stem.partition("-") for path in environment.glob("[Ll]ib/**/site-packages/*.dist-info"))
    return {name.replace("_", "-").lower(): version for name, _, version in sorted(found)}
