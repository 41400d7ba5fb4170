"""What NuGet feeds and folders have in common: their names, their layout, and how packages are compared."""

import hashlib
import os
import sys
import zipfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast
from xml.etree import ElementTree

from shipway.errors import UsageError, unknown_word
from shipway.pipeline.versions import normalize_nuget
from shipway.publish.destination import Presence, Upload


def resolve_source(source: str) -> str:
    """The address or folder for a name from nuget.config. Anything else stays as it is."""
    if "://" in source or any(separator in source for separator in "/\\"):
        return source
    named = dict(reversed(list(_configured_sources())))
    if source.lower() not in named and not Path(source).is_dir():
        unknown = unknown_word("NuGet source", source, named or [f"./{source}"])
        raise UsageError(f"{unknown} (write a new folder as ./{source})")
    return named.get(source.lower(), source)


def _configured_sources() -> Iterator[tuple[str, str]]:
    """From the nearest nuget.config outwards, as far as a <clear />."""
    personal = (
        Path(os.environ.get("APPDATA", ""), "NuGet") if sys.platform == "win32" else Path.home() / ".nuget" / "NuGet"
    )
    for folder in (Path.cwd(), *Path.cwd().parents, personal):
        for file in folder.glob("[Nn]u[Gg]et.[Cc]onfig"):
            try:
                root = ElementTree.parse(file)
            except ElementTree.ParseError as error:
                raise UsageError(f"{file}: cannot be read: {error}") from None
            for entry in root.iterfind("packageSources/add"):
                value = entry.get("value", "")
                yield entry.get("key", "").lower(), value if "://" in value else str(folder / value.replace("\\", "/"))
            if root.find("packageSources/clear") is not None:
                return


def compare(upload: Upload, other: Path | IO[bytes]) -> Presence:
    """By content, because a gallery adds its own signature to a package."""

    def contents(package: Path | IO[bytes]) -> dict[str, bytes]:
        hashes = {}
        with zipfile.ZipFile(package) as archive:
            for name in set(archive.namelist()) - {".signature.p7s"}:
                with archive.open(name) as member:
                    hashes[name] = hashlib.file_digest(cast(BufferedIOBase, member), "sha256").digest()
        return hashes

    try:
        return Presence.SAME if contents(upload.file) == contents(other) else Presence.DIFFERENT
    except zipfile.BadZipFile:
        return Presence.DIFFERENT


def feed_path(upload: Upload) -> str:
    name, version = upload.name.lower(), normalize_nuget(upload.version)
    return f"{name}/{version}/{name}.{version}{upload.file.suffix}"
