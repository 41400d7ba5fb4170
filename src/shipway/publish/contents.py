"""Compare two packages by the files in them, for cases in which the archives' own bytes are bound to differ."""

import hashlib
import tarfile
import zipfile
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from shipway.errors import PublishError
from shipway.publish.destination import Presence, Upload


def compare_nuget(upload: Upload, other: Path) -> Presence:
    try:
        return Presence.SAME if _nuget_contents(upload.file) == _nuget_contents(other) else Presence.DIFFERENT
    except zipfile.BadZipFile:
        return Presence.DIFFERENT


def _nuget_contents(package: Path) -> dict[str, bytes]:
    hashes = {}
    with zipfile.ZipFile(package) as archive:
        for name in set(archive.namelist()) - {".signature.p7s"}:
            with archive.open(name) as member:
                hashes[name] = hashlib.file_digest(cast(BufferedIOBase, member), "sha256").digest()
    return hashes


def sdist_contents(sdist: Path) -> dict[str, str]:
    """Return the hash of each file in an sdist, by its path in the project.

    Line endings do not count. Nor does the metadata that the build backend writes, which changes with its version.
    """
    hashes = {}
    try:
        with tarfile.open(sdist) as archive:
            for member in archive:
                name = member.name.partition("/")[2]
                if member.isfile() and name != "PKG-INFO" and ".egg-info/" not in name:
                    hashes[name] = text_hash(cast(IO[bytes], archive.extractfile(member)).read())
    except (tarfile.TarError, EOFError) as error:
        raise PublishError(f"{sdist.name} is not an sdist that can be read: {error}") from None
    return hashes


def python_code(wheel: Path) -> dict[str, str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return {name: text_hash(archive.read(name)) for name in archive.namelist() if name.endswith(".py")}
    except zipfile.BadZipFile as error:
        raise PublishError(f"{wheel.name} is not a wheel that can be read: {error}") from None


def text_hash(content: bytes) -> str:
    """Return a file's SHA-256 as it would be with LF line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
