"""Fetch tools, and Pythons for other platforms, from conda-forge."""

import os
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from shipway.child_environment import child_environment
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.files import digest
from shipway.host import cache
from shipway.host.processes import Log

_INSTALLER = Path(__file__).with_name("templates") / "conda_install.py"


def why_no_download() -> str | None:
    if os.environ.get("SHIPWAY_NO_DOWNLOAD"):
        return "SHIPWAY_NO_DOWNLOAD is set"
    return None if find_spec("rattler") else "py-rattler is not installed"


def may_have(package: str) -> bool:
    """Return whether a package can be fetched, or some version of it is in the cache."""
    return why_no_download() is None or any((cache.root() / "tools").glob(f"{package}-*"))


def conda_name(packages: Sequence[str], subdir: str | None = None) -> str:
    return f"{re.split(r'[=<>]', packages[0])[0]}-{digest([packages, subdir])[:8]}" + (f"-{subdir}" if subdir else "")


def is_available(packages: Sequence[str]) -> bool:
    """Return whether these packages are in the cache already, or may be fetched."""
    return why_no_download() is None or cache.is_prepared(conda_name(packages))


def from_conda_forge(packages: Sequence[str], log: Log, subdir: str | None = None) -> Path:
    """Install packages from conda-forge into a cached folder, once, and return that folder.

    The packages are for this machine, or for the conda platform `subdir`.
    """
    title = f"{packages[0]} for {subdir}" if subdir else packages[0]

    def install(folder: Path) -> None:
        if cause := why_no_download():
            raise MissingToolError(f"{title} is missing, and cannot be fetched from conda-forge, as {cause}")
        log.step(f"fetching {title} from conda-forge, once")
        arguments = [str(folder), str(cache.root() / "downloads" / "conda"), subdir or "", *packages]
        try:
            log.run([sys.executable, "-P", _INSTALLER, *arguments], env=child_environment(passed=["RATTLER_*"]))
        except BuildError as error:
            ending, _, cause = str(error).partition("\n")
            if ending.endswith("exit status 3:"):
                raise MissingToolError(
                    f"conda-forge has no {' with '.join(packages)} for {subdir or 'this machine'}"
                ) from error
            raise ToolError(f"{title} could not be fetched from conda-forge: {cause.strip() or ending}") from error

    return cache.prepared(conda_name(packages, subdir), log, install, f"the download of {title}")
