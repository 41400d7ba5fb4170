"""Renew a Mach-O file's ad hoc signature after a change. arm64 macOS loads nothing without a valid one."""

import hashlib
import struct

from shipway.errors import BuildError

_CODE_DIRECTORY, _AD_HOC = 0xFADE0C02, 0x2
_HASHES = {1: "sha1", 2: "sha256"}


def sign_again(data: bytearray, start: int, signature: int, name: str) -> None:
    """An ad hoc signature is only a hash of each page."""
    for index in range(struct.unpack_from(">I", data, signature + 8)[0]):
        directory = signature + struct.unpack_from(">I", data, signature + 16 + 8 * index)[0]
        if struct.unpack_from(">I", data, directory)[0] != _CODE_DIRECTORY:
            continue
        flags, hashes, pages, limit, size, kind, shift = struct.unpack_from(">12xII8xIIBBxB", data, directory)
        if not flags & _AD_HOC:
            raise BuildError(
                f"{name} is signed, so its search paths cannot be changed. Link it with @rpath and @loader_path"
            )
        for page in range(pages):
            content = data[start + (page << shift) : start + min(page + 1 << shift, limit)]
            at = directory + hashes + page * size
            data[at : at + size] = hashlib.new(_HASHES[kind], content).digest()[:size]
