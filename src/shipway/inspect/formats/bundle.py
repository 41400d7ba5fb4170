"""Extract the files that are bundled inside a .NET single-file app."""

import zlib
from collections.abc import Iterator

from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.image import Image

# The app's host executable has this marker in its data, after the offset of the bundle's table.
_MARK = bytes.fromhex("8b1202b96a612038727b930214d7a03213f5b9e6efae3318ee3b2dce24b36aae")
_DATA_SECTIONS = (".data", "__data")
_MAX_FILES = 20_000
_LARGEST_COMPRESSED = 256 << 20
_FIRST_WITH_SETTINGS = 2
_FIRST_WITH_COMPRESSION = 6


def files_in(image: Image, blob: Blob) -> Iterator[tuple[str, Blob]]:
    """Yield the name and content of each file bundled in a .NET single-file app, and nothing for any other binary."""
    sections = (section.content for section in image.data if section.name in _DATA_SECTIONS)
    offsets = (data.unpack("<q", at - 8)[0] for data in sections for at in data.find_all(_MARK) if at >= 8)
    if image.kind != "executable" or not (table := next(offsets, 0)):
        return
    version, count = blob.unpack("<I4xI", table)
    if count > _MAX_FILES:
        raise MalformedError(f"its bundle has {count:,} files, past the limit of {_MAX_FILES:,}")
    at = _prefixed_string(blob, table + 12)[1] + (40 if version >= _FIRST_WITH_SETTINGS else 0)
    for _ in range(count):
        offset, size = blob.unpack("<qq", at)
        compressed = blob.unpack("<q", at + 16)[0] if version >= _FIRST_WITH_COMPRESSION else 0
        name, at = _prefixed_string(blob, at + (25 if version >= _FIRST_WITH_COMPRESSION else 17))
        if not compressed:
            yield name, blob.part(offset, size, "a bundled file")
        elif 0 < size <= _LARGEST_COMPRESSED:
            yield name, Blob.of(zlib.decompressobj(-15).decompress(blob.read(offset, compressed), size))
        else:
            raise MalformedError(f"its bundled {name} unpacks past the limit of {_LARGEST_COMPRESSED >> 20} MiB")


def _prefixed_string(blob: Blob, at: int) -> tuple[str, int]:
    """Return the string at an offset, whose length precedes it in one or two bytes, and the offset after it."""
    first, second = blob.peek(at, 2).ljust(2, b"\0")
    size, start = (first, at + 1) if first < 0x80 else (first & 0x7F | second << 7, at + 2)
    return blob.read(start, size).decode(errors="replace"), start + size
