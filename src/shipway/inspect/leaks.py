"""Find the values of known secrets in a package's files, while these are read."""

import os
import tarfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote

from shipway import secrets
from shipway.inspect.facts import Leak
from shipway.inspect.spool import pour


def wanted() -> dict[bytes, str]:
    """Return the bytes to search for, each with the name of its secret. .NET keeps its strings in UTF-16."""
    return {
        spelling: name
        for value, name in secrets.telltale_values().items()
        for data in [os.fsencode(value)]
        for spelling in (data, quote(data, safe="").encode(), value.encode("utf-16-le", "replace"))
    }


def watching(chunks: Iterator[bytes], path: str, sought: Mapping[bytes, str], found: set[Leak]) -> Iterator[bytes]:
    """Yield a file's chunks unchanged, and add to `found` each secret that they hold."""
    overlap = max(map(len, sought))
    window = b""
    for chunk in chunks:
        window = window[-overlap:] + chunk
        found.update(Leak(path, name) for value, name in sought.items() if value in window)
        yield chunk


def in_sdist(file: Path, sought: Mapping[bytes, str]) -> set[Leak]:
    """Return the secrets in an sdist, which has to be known to be intact and within the limits."""
    found: set[Leak] = set()
    with tarfile.open(file, "r|gz") as archive:
        for member in archive:
            if member.isfile() and (stream := archive.extractfile(member)):
                pour(watching(iter(partial(stream.read, 1 << 20), b""), member.name, sought, found), None, None)
    return found
