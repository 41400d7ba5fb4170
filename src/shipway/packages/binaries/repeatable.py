"""Take the time and the place of the build out of what zig links, so that building twice gives the same bytes.

A PE file's id is a hash of its PDB, which names folders. A Mach-O file lists when each object file was written.
Both get an id that is a hash of what is left.
"""

import hashlib
import os
import struct
import uuid
from collections.abc import Mapping
from pathlib import Path

import pefile

from shipway.inspect.blob import Blob
from shipway.inspect.formats import macho
from shipway.packages.binaries.relocate import sign_again

_DEBUG_DIRECTORY = 6
_OBJECT_FILE = 0x66
_SYMBOL = struct.Struct("<IB3xQ")


def make_pe_repeatable(file: Path, build_id: str, pdbs: Mapping[Path, str]) -> None:
    """Make a PE file reproducible: zero its timestamps, and replace the id in it and its PDB with a content hash.

    `pdbs` maps the build's PDB files to their ids. A file with no PDB among them was not linked by this build, and is
    left unchanged. So is a signed file, and one that LLD did not link.
    """
    if not (own := [pdb for pdb, its_id in pdbs.items() if its_id == build_id]):
        return
    old = uuid.UUID(build_id[:32]).bytes_le
    data = bytearray(file.read_bytes())
    pe = pefile.PE(data=bytes(data), fast_load=True)
    if not old.endswith(b"LLD PDB.") or pe.OPTIONAL_HEADER.DATA_DIRECTORY[4].Size:
        return
    pe.parse_data_directories([_DEBUG_DIRECTORY])
    for header in (pe.FILE_HEADER, *(entry.struct for entry in pe.DIRECTORY_ENTRY_DEBUG)):
        struct.pack_into("<I", data, header.get_field_absolute_offset("TimeDateStamp"), 0)
    new = hashlib.sha256(data.replace(old, b"")).digest()[:16]
    file.write_bytes(data.replace(old, new))
    for pdb in own:
        pdb.write_bytes(pdb.read_bytes().replace(old, new))


def make_macho_repeatable(file: Path, work: Path) -> None:
    """Make a Mach-O file reproducible: zero its object files' timestamps, and replace its UUID with a content hash.

    A universal binary is left unchanged, and so is a file that does not mention the build folder `work`.
    """
    data = bytearray(file.read_bytes())
    blob = Blob.of(bytes(data))
    if os.fsencode(work) not in data or len(macho.slices(blob)) > 1:
        return
    commands = {kind: (offset, command) for kind, offset, command in macho.load_commands(blob)}
    table, count = commands[macho.SYMBOL_TABLE][1].unpack("<II", 8)
    for at in range(table, table + count * _SYMBOL.size, _SYMBOL.size):
        if _SYMBOL.unpack_from(data, at)[1] == _OBJECT_FILE:
            data[at + 8 : at + 16] = bytes(8)
    signed = commands[macho.CODE_SIGNATURE][1].unpack("<I", 8)[0] if macho.CODE_SIGNATURE in commands else None
    at = commands[macho.UUID][0] + 8
    data[at : at + 16] = hashlib.sha256(data[:at] + data[at + 16 : signed]).digest()[:16]
    if signed:
        sign_again(data, 0, signed, file.name)
    file.write_bytes(data)
