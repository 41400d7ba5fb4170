"""Find the values of known secrets in a package's files, while these are read."""

import os
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from shipway import secrets
from shipway.inspect.facts import Leak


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
