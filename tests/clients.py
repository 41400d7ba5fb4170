"""pip and `dotnet restore` as witnesses of what a destination really serves. Each sees that one source alone."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dotnet_projects import Consumer


def pip_download(index, requirement, *options):
    """Return the name and the bytes of the file that pip chooses, or None if it finds none."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            "--no-cache-dir",
            "--disable-pip-version-check",
        ]
        arguments = ["--only-binary=:all:", "--index-url", index, "--dest", folder, *options, requirement]
        isolated = {"PIP_CONFIG_FILE": os.devnull, "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
        subprocess.run([*command, *arguments], env=isolated, capture_output=True)
        return next(((file.name, file.read_bytes()) for file in Path(folder).iterdir()), None)


def dotnet_restore(feed, package, version):
    """Return the name and the bytes of the package that NuGet restores."""
    with tempfile.TemporaryDirectory() as folder:
        Consumer(Path(folder, "app"), feed, [package], version=version).dotnet("restore", "--no-http-cache")
        (file,) = Path(folder).glob(f"app-packages/{package.lower()}/*/*.nupkg")
        return file.name, file.read_bytes()
