"""The id by which a PDB file is tied to its binary, in the form that a PE file's Symbols has."""

import uuid

from shipway.inspect import clr_tables
from shipway.inspect.blob import Blob, MalformedError

_WINDOWS_PDB = b"Microsoft C/C++ MSF 7.00\r\n"
_INFO_STREAM, _DBI_STREAM = 1, 3


def is_pdb(head: bytes, name: str) -> bool:
    # Protein structures have the same suffix.
    return name.lower().endswith(".pdb") and head.startswith((_WINDOWS_PDB, clr_tables.MAGIC))


def pdb_id(blob: Blob) -> str:
    if blob.peek(0, 4) == clr_tables.MAGIC:
        if (stream := clr_tables.streams(blob).get("#Pdb")) is None:
            raise MalformedError("damaged: a portable PDB without its id")
        return uuid.UUID(bytes_le=stream.read(0, 16)).hex + "ffffffff"
    starts = _stream_starts(blob)
    if _INFO_STREAM not in starts:
        raise MalformedError("damaged: a PDB without its id")
    age, guid = blob.unpack("<8xI16s", starts[_INFO_STREAM])
    # Tools that edit a PDB raise the first age. The binary records the one in the DBI stream.
    age = blob.unpack("<8xI", starts[_DBI_STREAM])[0] if _DBI_STREAM in starts else age
    return f"{uuid.UUID(bytes_le=guid).hex}{age:x}"


def _stream_starts(blob: Blob) -> dict[int, int]:
    """The offset of the first block of each of the first streams."""
    block_size, blocks, directory_size, map_block = blob.unpack("<I4xII4xI", 32)
    if not 512 <= block_size <= 1 << 16:
        raise MalformedError("damaged: a PDB with no valid block size")
    blob.require(0, blocks * block_size, "the PDB")
    blob.require(0, directory_size, "the PDB's directory")
    numbers = blob.array("<u4", map_block * block_size, -(-directory_size // block_size)).tolist()
    directory = Blob.of(b"".join(blob.read(number * block_size, block_size) for number in numbers))
    count = directory.unpack("<I", 0)[0]
    at, starts = 4 + 4 * count, {}
    for stream, size in enumerate(directory.array("<i4", 4, min(count, _DBI_STREAM + 1)).tolist()):
        if size > 0:
            starts[stream] = directory.unpack("<I", at)[0] * block_size
            at += 4 * -(-size // block_size)
    return starts
