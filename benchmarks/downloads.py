"""Public packages for the benchmarks, fetched from the user's own index. They are never committed."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import requests
from pip._internal.models.index import PyPI
from platformdirs import user_cache_path

from shipway.publish.simple_index import parse_listing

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
    """The unpacked source folder. pip is not asked for it, as it would run the project's build to read its metadata."""
    folder = CACHE / "sdists" / requirement / "unpacked"
    if not folder.is_dir():
        name, _, version = requirement.partition("==")
        configured = subprocess.run([*_PIP[:3], "config", "get", "global.index-url"], capture_output=True, text=True)
        index = os.environ.get("PIP_INDEX_URL") or configured.stdout.strip() or PyPI.simple_url
        listing = parse_listing(requests.get(f"{index.rstrip('/')}/{name}/", timeout=60))
        url = next(listed.url for file, listed in listing.items() if file.endswith(f"-{version}.tar.gz"))
        with tarfile.open(fileobj=io.BytesIO(requests.get(url, timeout=300).content)) as archive:
            archive.extractall(folder, filter="data")
    return next(folder.iterdir())
