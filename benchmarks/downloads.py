"""Public packages for the benchmarks, fetched with pip from the user's own index. They are never committed."""

import subprocess
import sys
import tarfile
from pathlib import Path

from platformdirs import user_cache_path

CACHE = user_cache_path("shipway-benchmarks")
_PIP = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]


def wheel(requirement: str, platform: str, python: str = "3.12") -> Path:
    folder = CACHE / "wheels" / f"{requirement}-{platform}-{python}"
    if not any(folder.glob("*.whl")):
        target = [f"--python-version={python}", *(f"--platform={tag}" for tag in platform.split("."))]
        command = [*_PIP, "--only-binary=:all:", *target, f"--dest={folder}", requirement]
        subprocess.run(command, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def sdist(requirement: str) -> Path:
    """The unpacked source folder."""
    folder = CACHE / "sdists" / requirement
    if not (folder / "unpacked").is_dir():
        command = [*_PIP, f"--no-binary={requirement.partition('==')[0]}", f"--dest={folder}", requirement]
        subprocess.run(command, check=True, capture_output=True)
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder / "unpacked", filter="data")
    return next((folder / "unpacked").iterdir())
