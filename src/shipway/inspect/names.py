"""Tables of symbol names. Most are never queried, so each stays as the file has it, and is searched in place."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import distinct

_LONGEST = 4096


@dataclass(frozen=True)
class NameTable:
    """A set of symbol names, kept as a string table and the offsets of the names in it."""

    strings: bytes = field(default=b"", repr=False)
    """The string table: names that end with NUL, among other text."""
    starts: bytes = field(default=b"", repr=False)
    """The offsets in `strings` at which this set's names start, as sorted 32-bit numbers."""

    @classmethod
    def at(cls, strings: bytes, offsets: NDArray[Any]) -> Self:
        """Return a table of the names that start at `offsets` in a string table, without copying the names."""
        return cls(strings, distinct(offsets[(offsets >= 0) & (offsets < len(strings))]).astype(np.uint32).tobytes())

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        encoded = [name.encode() for name in names]
        sizes = np.fromiter(map(len, encoded), np.uint32, len(encoded)) + 1
        return cls(b"\0".join([*encoded, b""]), (np.cumsum(sizes) - sizes).astype(np.uint32).tobytes())

    def _places_of(self, text: bytes) -> list[int]:
        """Return the offsets of the names that start with `text`."""
        starts = np.frombuffer(self.starts, np.uint32)
        if not text:
            return list(starts.tolist())
        found = []
        at = self.strings.find(text)
        while at >= 0:
            found.append(at)
            at = self.strings.find(text, at + 1)
        if not found or not len(starts):
            return []
        nearest = starts.take(np.searchsorted(starts, found), mode="clip")
        return list(nearest[nearest == found].tolist())

    def __contains__(self, name: str) -> bool:
        return bool(name) and bool(self._places_of(name.encode() + b"\0"))

    def starting_with(self, prefix: str) -> list[str]:
        """Return the names that start with `prefix`, sorted. The empty prefix gives all of them."""
        names = self._names_at(self._places_of(prefix.encode()))
        return sorted({name.decode(errors="replace") for name in names})

    def as_set(self) -> set[bytes]:
        return self._names_at(self._places_of(b""))

    def _names_at(self, places: list[int]) -> set[bytes]:
        """Return the NUL-terminated names that start at these offsets, leaving out empty and overlong ones."""
        strings = self.strings
        return {strings[at:end] for at in places if (end := strings.find(b"\0", at, at + _LONGEST)) > at}


@dataclass(frozen=True)
class ExportTrie:
    """A Mach-O file's exported names, without C's leading underscore.

    A damaged trie gives fewer names, and no error.
    """

    trie: bytes = field(repr=False)

    def __contains__(self, name: str) -> bool:
        wanted = f"_{name}".encode()
        return any(found == wanted for found, _ in self.walk(wanted))

    def starting_with(self, prefix: str) -> list[str]:
        return sorted(name[1:].decode(errors="replace") for name, _ in self.walk(f"_{prefix}".encode()))

    def as_set(self) -> set[bytes]:
        return {name[1:] for name, _ in self.walk()}

    def walk(self, prefix: bytes = b"") -> Iterator[tuple[bytes, int]]:
        """Yield each raw exported name that starts with `prefix`, and the symbol's offset in the image."""
        trie = self.trie
        pending = [(0, b"")]
        seen = set()
        while pending:
            node, name = pending.pop()
            if node in seen or len(name) > _LONGEST or not (name.startswith(prefix) or prefix.startswith(name)):
                continue
            seen.add(node)
            size, at = self._uleb128(node)
            if size and name.startswith(prefix):
                yield name, self._uleb128(self._uleb128(at)[1])[0]
            at += size + 1
            for _ in range(trie[at - 1] if at <= len(trie) else 0):
                if (end := trie.find(b"\0", at, at + _LONGEST)) < 0:
                    break
                child, after = self._uleb128(end + 1)
                pending.append((child, name + trie[at:end]))
                at = after

    def _uleb128(self, at: int) -> tuple[int, int]:
        """Return the ULEB128 number at an offset in the trie, and the offset after it."""
        value = 0
        for index, byte in enumerate(self.trie[at : at + 8]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, at + index + 1
        return 0, len(self.trie)


Names = NameTable | ExportTrie
