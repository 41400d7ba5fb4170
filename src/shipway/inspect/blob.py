"""Bounds-checked reading of bytes. Large files are read in pieces, so that memory use stays low."""

import io
import mmap
import os
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Addresses = NDArray[np.int64]
NO_ADDRESSES: Addresses = np.zeros(0, np.int64)
_WINDOW = 64 << 10


def byte_set(*values: int) -> NDArray[np.bool_]:
    """Return a lookup table of 256 booleans that is true at the given byte values."""
    table = np.zeros(256, np.bool_)
    table[list(values)] = True
    return table


def among(values: NDArray[Any], wanted: Sequence[int]) -> NDArray[np.bool_]:
    """Return a mask of the `values` that are in `wanted`. np.isin does the same, but would sort all the values."""
    ordered = np.sort(np.array(wanted, np.int64))
    values = values.astype(np.int64)
    if not len(ordered):
        return np.zeros(len(values), np.bool_)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def distinct(values: NDArray[Any]) -> Addresses:
    """Return the unique values, sorted. np.unique is several times slower here, and imports masked arrays."""
    ordered = np.sort(values).astype(np.int64, copy=False)
    return np.asarray(ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]])


class MalformedError(Exception):
    """The input is cut short, damaged, or past a limit."""


class Blob:
    """A range of bytes, in memory or in an open file."""

    def __init__(self, source: bytes | IO[bytes], size: int, start: int = 0, lock: Any = None) -> None:
        self._source = source
        self.size = size
        self._start = start
        self._lock = lock or threading.Lock()

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(data, len(data))

    def require(self, offset: int, size: int, what: str = "data") -> None:
        """Raise MalformedError, naming `what`, unless `size` bytes at `offset` lie within the blob."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedError(f"cut short or damaged: {what} at {offset:#x} runs past the end ({self.size:,} bytes)")

    def part(self, offset: int, size: int, what: str = "data") -> "Blob":
        """Return a range of this blob as a new blob, without copying. Raise MalformedError if it is out of bounds."""
        self.require(offset, size, what)
        return Blob(self._source, size, self._start + offset, self._lock)

    def read(self, offset: int, size: int) -> bytes:
        """Return exactly `size` bytes at `offset`. Raise MalformedError if they are out of bounds."""
        self.require(offset, size)
        return self._read(offset, size)

    def _read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes at `offset`, without checking the bounds."""
        offset += self._start
        if isinstance(self._source, bytes):
            return self._source[offset : offset + size]
        with self._lock:
            self._source.seek(offset)
            return self._source.read(size)

    def peek(self, offset: int, size: int) -> bytes:
        """Return up to `size` bytes at `offset`. A range that is out of bounds gives fewer bytes, and no error."""
        return self._read(offset, min(size, self.size - offset)) if 0 <= offset < self.size and size > 0 else b""

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def array(self, dtype: DTypeLike, offset: int, count: int) -> NDArray[Any]:
        return np.frombuffer(self.read(offset, count * np.dtype(dtype).itemsize), dtype)

    def text(self, offset: int, limit: int = 1024) -> str:
        """Return the NUL-terminated string at `offset`, cut off at `limit` bytes."""
        self.require(offset, 1, "a name")
        return self.peek(offset, limit).partition(b"\0")[0].decode(errors="replace")

    def find_all(self, needle: bytes) -> Iterator[int]:
        for offset in range(0, self.size, _WINDOW):
            window = self.peek(offset, _WINDOW + len(needle) - 1)
            at = window.find(needle)
            while at >= 0:
                yield offset + at
                at = window.find(needle, at + 1)

    def holds(self, needle: bytes) -> bool:
        return next(self.find_all(needle), None) is not None

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(_Cursor(self))

    @contextmanager
    def mapped(self) -> Iterator[bytes | mmap.mmap]:
        """Yield the whole underlying file as a memory map, or the underlying bytes, for a reader that slices it.

        Only the pages that the reader touches are loaded.
        """
        if isinstance(self._source, bytes):
            yield self._source
        else:
            with self._lock:
                position = os.lseek(self._source.fileno(), 0, os.SEEK_CUR)
                pages = mmap.mmap(self._source.fileno(), 0, access=mmap.ACCESS_READ)
                # On Windows, mapping a file rewinds it.
                os.lseek(self._source.fileno(), position, os.SEEK_SET)
            with pages:
                yield pages


class _Cursor(io.RawIOBase):
    """A raw, read-only file object over a blob, with a position of its own."""

    def __init__(self, blob: Blob) -> None:
        self._blob = blob
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._blob.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._blob.peek(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
