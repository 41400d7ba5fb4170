"""Tie a symbol file to its binary."""

import uuid
from dataclasses import replace

from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Artifact, Binary, SymbolFile
from shipway.inspect.formats import clr_tables

_WINDOWS_PDB = b"Microsoft C/C++ MSF 7.00\r\n"
_INFO_STREAM, _DBI_STREAM = 1, 3


def of_binary(binary: Binary) -> SymbolFile:
    """Describe a binary as a symbol file: its build id if it holds debug info, and its verdict if that is a failure."""
    failure = binary.native if binary.native and binary.native.verdict in ("unoptimized", "mixed") else None
    return SymbolFile(binary.path, binary.symbols.build_id if binary.symbols.embedded else None, failure)


def share_failures(artifacts: list[Artifact]) -> list[Artifact]:
    """Return the artifacts with each symbol file's failing verdict copied to the binaries that have its build id.

    Debug info can reveal an unoptimized source file that is too small to be noticed in the stripped binary.
    """
    failures = {f.build_id: f.failure for a in artifacts for f in a.symbol_files if f.build_id and f.failure}

    def judged(binary: Binary) -> Binary:
        return replace(binary, native=failures.get(binary.symbols.build_id or "", binary.native))

    return [replace(a, binaries=tuple(map(judged, a.binaries))) for a in artifacts] if failures else artifacts


def is_pdb(head: bytes, name: str) -> bool:
    # Protein structures have the same suffix.
    return name.lower().endswith(".pdb") and head.startswith((_WINDOWS_PDB, clr_tables.MAGIC))


def pdb_id(blob: Blob) -> str:
    """Return a PDB's GUID and age as hex, in the same form as the build id of its PE file."""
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
    """Return the file offset at which each of a Windows PDB's first four streams starts, by stream number."""
    block_size, blocks, directory_size, map_block = blob.unpack("<I4xII4xI", 32)
    if not 512 <= block_size <= 1 << 16:
        raise MalformedError("damaged: a PDB with no valid block size")
    blob.require(0, blocks * block_size, "the PDB")
    blob.require(0, directory_size, "the PDB's directory")
    numbers = blob.array("<u4", map_block * block_size, -(-directory_size // block_size)).tolist()
    directory = Blob.of(b"".join(blob.read(number * block_size, block_size) for number in numbers))
    count = directory.unpack("<I", 0)[0]
    at = 4 + 4 * count
    starts = {}
    for stream, size in enumerate(directory.array("<i4", 4, min(count, _DBI_STREAM + 1)).tolist()):
        if size > 0:
            starts[stream] = directory.unpack("<I", at)[0] * block_size
            at += 4 * -(-size // block_size)
    return starts
