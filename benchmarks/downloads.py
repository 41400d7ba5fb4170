"""Public packages for the benchmarks, fetched from the user's own index. They are never committed."""

import re
import subprocess
import sys
import tarfile
from pathlib import Path

from platformdirs import user_cache_path

from shipway.host.package_source import fetch
from shipway.host.user_indexes import UserIndexes

CACHE = user_cache_path("shipway-benchmarks")
_PIP = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]


def wheel(requirement: str, platform: str, python: str = "3.12") -> Path:
    folder = CACHE / "wheels" / f"{requirement}-{platform}-{python}"
    if not any(folder.glob("*.whl")):
        target = [f"--python-version={python}", *(f"--platform={tag}" for tag in platform.split("."))]
        command = [*_PIP, "--only-binary=:all:", *target, f"--dest={folder}", requirement]
        subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def named(name: str) -> Path:
    """The wheel or sdist with this file name, even if it was yanked."""
    file = CACHE / "files" / name
    if not file.is_file():
        indexes = UserIndexes()
        project = re.split(r"-\d", name)[0]
        fetch(indexes, next(listed for listed in indexes.published(project) if listed.name == name), file.parent)
    return file


def sdist(requirement: str) -> Path:
    """The unpacked source folder. pip is not asked for it, as it would run the project's build to read its metadata."""
    folder = CACHE / "sdists" / requirement / "unpacked"
    if not folder.is_dir():
        name, _, version = requirement.partition("==")
        indexes = UserIndexes()
        listed = next(file for file in indexes.published(name) if file.name.endswith(f"-{version}.tar.gz"))
        with tarfile.open(fetch(indexes, listed, folder.parent)) as archive:
            archive.extractall(folder, filter="data")
    return next(folder.iterdir())
