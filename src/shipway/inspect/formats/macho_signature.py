"""Check a Mach-O file's code signature, which holds a hash of each page."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

from shipway.inspect.blob import Blob, MalformedError

_SUPERBLOB = 0xFADE0CC0
_CODE_DIRECTORY = 0xFADE0C02
_AD_HOC = 0x2
_ALGORITHMS = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}
_MAX_PARTS = 64


class CodeDirectory(NamedTuple):
    """The part of a code signature that says how the pages are hashed, and where their hashes are stored."""

    ad_hoc: bool
    algorithm: str
    hashes_at: int
    """The offset of the page hashes from the start of the signature."""
    hash_size: int
    page_size: int
    limit: int
    """The number of bytes of the slice that are signed."""
    pages: int

    def hashes_of(self, code: Blob) -> bytes:
        """Compute the hash of each signed page of `code`, and return the hashes joined."""
        pages = (code.read(at, min(self.page_size, self.limit - at)) for at in range(0, self.limit, self.page_size))
        return b"".join(hashlib.new(self.algorithm, page).digest()[: self.hash_size] for page in pages)


def code_directories(signature: Blob) -> Iterator[CodeDirectory]:
    magic, count = signature.unpack(">I4xI", 0)
    for index in range(min(count, _MAX_PARTS) if magic == _SUPERBLOB else 0):
        start = signature.unpack(">I", 16 + 8 * index)[0]
        if signature.unpack(">I", start)[0] == _CODE_DIRECTORY:
            flags, hashes, pages, limit, size, kind, shift = signature.unpack(">12xII8xIIBBxB", start)
            if kind not in _ALGORITHMS or not 12 <= shift <= 16:
                raise MalformedError("damaged: its signature has no valid hash or page size")
            yield CodeDirectory(
                bool(flags & _AD_HOC), _ALGORITHMS[kind], start + hashes, size, 1 << shift, limit, pages
            )


def matches(code: Blob, offset: int, size: int) -> bool:
    """Return whether the page hashes in the code signature at `offset` match the Mach-O slice `code`.

    Only the last code directory is checked, because the system takes the strongest, which comes last.
    """
    try:
        signature = code.part(offset, size)
        return any(
            directory.limit == offset
            and signature.read(directory.hashes_at, directory.pages * directory.hash_size) == directory.hashes_of(code)
            for directory in list(code_directories(signature))[-1:]
        )
    except MalformedError:
        return False
