"""Where things lie in a virtual environment, and what is installed there."""

import re
import sys
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files


def scripts_folder(environment: Path) -> Path:
    return environment / ("Scripts" if sys.platform == "win32" else "bin")


def python_in(environment: Path) -> Path:
    return scripts_folder(environment) / ("python.exe" if sys.platform == "win32" else "python")


def installed_versions(environment: Path) -> dict[str, str]:
    return {name: v for site in environment.glob("[Ll]ib/**/site-packages") for name, v in versions_in(site).items()}


def versions_in(site: Path) -> dict[str, str]:
    found = (path.stem.partition("-") for path in site.glob("*.dist-info"))
    return {canonicalize_name(name): version for name, _, version in sorted(found)}


def contents_digest(folder: Path) -> str:
    """Return a digest of what is installed in a virtual environment or a folder of packages, going by the RECORDs."""
    records = sorted([*folder.glob("*.dist-info/RECORD"), *folder.glob("[Ll]ib/**/site-packages/*.dist-info/RECORD")])
    # An installer's own notes in .dist-info have times and paths, and so can the scripts that it writes.
    own = re.compile(rb"[^,]*\.dist-info/|\.\./|bin/")
    rows = {file.parent.name: [row for row in file.read_bytes().splitlines() if not own.match(row)] for file in records}
    return files.digest(rows)


def install_any_wheel(wheel: Path, environment: Path) -> None:
    """Install a wheel into a virtual environment without its dependencies, even if it is for another platform."""
    from installer import install
    from installer.destinations import SchemeDictionaryDestination
    from installer.sources import WheelFile
    from installer.utils import get_launcher_kind

    site = next(environment.glob("[Ll]ib/**/site-packages"))
    folders = {"purelib": site, "platlib": site, "scripts": scripts_folder(environment), "data": environment}
    scheme = {name: str(folder) for name, folder in (folders | {"headers": environment / "include"}).items()}
    # The environment is renamed afterwards, so its scripts find their Python on PATH.
    python = "python.exe" if sys.platform == "win32" else "/usr/bin/env python"
    with WheelFile.open(wheel) as source:
        install(source, SchemeDictionaryDestination(scheme, python, get_launcher_kind(), overwrite_existing=True), {})
