"""Create and examine virtual environments, and make pip's command lines."""

import sys
from importlib.metadata import metadata
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from shipway.host.processes import Log
from shipway.pipeline.pythons import Interpreter
from shipway.secrets import environment_for_helpers


def scripts_folder(environment: Path) -> Path:
    return environment / ("Scripts" if sys.platform == "win32" else "bin")


def python_in(environment: Path) -> Path:
    return scripts_folder(environment) / ("python.exe" if sys.platform == "win32" else "python")


def pip(*arguments: str | Path, python: Path | None = None) -> list[str | Path]:
    """Return a pip command line that acts on the environment of `python`, or else on shipway's own.

    An environment that has no pip is served by shipway's, through --python.
    """
    options = ["-m", "pip", "--disable-pip-version-check", "--no-input"]
    if python is None:
        return [sys.executable, *options, *arguments]
    if any(python.parent.glob("pip3*")):
        return [python, *options, *arguments]
    return [sys.executable, *options, "--python", python, *arguments]


def create_environment(folder: Path, python: Interpreter, log: Log) -> None:
    """Create a virtual environment in `folder`, without pip if shipway's own pip supports that Python."""
    # Installing pip takes seconds, so only a Python that is too old for shipway's gets its own.
    shares_pip = python.full_version in SpecifierSet(metadata("pip")["Requires-Python"])
    options = ["--without-pip"] if shares_pip else []
    log.run(
        [python.executable, "-m", "venv", *options, folder],
        env=environment_for_helpers() | {"PYTHONHOME": "", "PYTHONPATH": ""},
    )


def installed_versions(environment: Path) -> dict[str, str]:
    """Return the version of each distribution in a virtual environment, by normalized name."""
    return {name: v for site in environment.glob("[Ll]ib/**/site-packages") for name, v in versions_in(site).items()}


def versions_in(site: Path) -> dict[str, str]:
    """Return the version of each distribution in a site-packages folder, by normalized name."""
    found = (path.stem.partition("-") for path in site.glob("*.dist-info"))
    return {canonicalize_name(name): version for name, _, version in sorted(found)}
