"""Fetch tools, and Pythons for other platforms, from conda-forge."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from shipway.child_environment import child_environment
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.files import digest
from shipway.host import cache
from shipway.host.processes import Log
from shipway.host.tools import which


def conda() -> str | None:
    """Return the path of micromamba, mamba or conda, or None if there is none or SHIPWAY_NO_DOWNLOAD is set."""
    if os.environ.get("SHIPWAY_NO_DOWNLOAD"):
        return None
    # On hosted CI runners conda is not on PATH, and the variable CONDA names its folder.
    home = os.environ.get("CONDA")
    off_path = [str(Path(home, folder, "conda")) for folder in ("Scripts", "condabin")] if home else []
    return which("micromamba", "mamba", "conda", *off_path)


def may_have(package: str) -> bool:
    """Return whether a package can be fetched, or some version of it is in the cache."""
    return conda() is not None or any((cache.root() / "tools").glob(f"{package}-*"))


def conda_name(packages: Sequence[str], subdir: str | None = None) -> str:
    """Return the name of the cache folder for an environment with these conda packages and this platform."""
    return f"{re.split(r'[=<>]', packages[0])[0]}-{digest([packages, subdir])[:8]}" + (f"-{subdir}" if subdir else "")


def from_conda_forge(packages: Sequence[str], log: Log, subdir: str | None = None) -> Path:
    """Install packages from conda-forge into a cached folder, once, and return that folder.

    The packages are for this machine, or for the conda platform `subdir`.
    """

    title = f"{packages[0]} for {subdir}" if subdir else packages[0]

    def install(folder: Path) -> None:
        if (program := conda()) is None:
            raise MissingToolError(f"{packages[0]} comes from conda-forge, which needs micromamba, mamba or conda")
        log.step(f"fetching {title} from conda-forge, once")
        foreign = {"CONDA_OVERRIDE_WIN": "10", "CONDA_OVERRIDE_GLIBC": "2.36", "CONDA_SUBDIR": subdir} if subdir else {}
        options = ["--yes", "--prefix", str(folder), "--override-channels", "--channel", "conda-forge"]
        if subdir:
            options += ["--platform", subdir]
        try:
            log.run(
                [program, "create", *options, *packages], env=child_environment(passed=["CONDA_*", "MAMBA_*"]) | foreign
            )
        except BuildError as error:
            # With --quiet, micromamba would not give the cause. Without it, the cause follows lines of progress.
            cause = re.split(r"(?m)^ *error +libmamba ", str(error), maxsplit=1)[-1]
            raise ToolError(f"{packages[0]} could not be fetched from conda-forge: {cause}") from error
        if subdir and subdir.startswith("win"):
            _merge_folders_that_differ_in_case(folder)

    return cache.prepared(conda_name(packages, subdir), log, install, f"the download of {title}")


def _merge_folders_that_differ_in_case(parent: Path) -> None:
    """Merge the subfolders whose names differ only in letter case, such as Lib and lib.

    Windows takes them for one folder. Unpacked on Linux they are two, and wine sees only one.
    """
    first_by_name: dict[str, Path] = {}
    for folder in sorted(filter(Path.is_dir, parent.iterdir())):
        if (first := first_by_name.setdefault(folder.name.lower(), folder)) != folder:
            shutil.copytree(folder, first, symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(folder)
