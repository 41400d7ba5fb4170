"""Remove MinGW's DWARF and symbol table from a PE file."""

from pathlib import Path
from typing import Any

import pefile

_SYMBOL_SIZE = 18
_CERTIFICATES = 4
_READABLE_AND_EMPTY = 0x42000080


def strip(file: Path) -> None:
    """Remove the DWARF sections and the symbol table from a PE file, in place.

    Every section that is loaded at run time keeps its place. A signed file is left unchanged.
    """
    data = file.read_bytes()
    pe = pefile.PE(data=data, fast_load=True)
    if pe.OPTIONAL_HEADER.DATA_DIRECTORY[_CERTIFICATES].Size:
        return
    header = pe.FILE_HEADER
    strings = header.PointerToSymbolTable + header.NumberOfSymbols * _SYMBOL_SIZE
    names = [_section_name(section, data, strings) for section in pe.sections]
    is_debug = [name.startswith((b".debug_", b".zdebug_")) for name in names]
    count = max(index for index, debug in enumerate(is_debug) if not debug) + 1
    kept = pe.sections[:count]
    end = max(section.PointerToRawData + section.SizeOfRawData for section in kept)
    # Data that was appended after the string table belongs to the program, so it is kept.
    strings_end = strings + int.from_bytes(data[strings : strings + 4], "little")
    appended = data[strings_end:] if header.PointerToSymbolTable else b""
    for section, name, debug in zip(kept, names, is_debug, strict=False):
        # A name of more than 8 bytes is stored in the string table, which is removed too.
        section.Name = name[:8]
        if debug:
            # A repair tool added a section after this one. Addresses can have no gap, so it is only emptied.
            pe.set_bytes_at_offset(section.PointerToRawData, bytes(section.SizeOfRawData))
            section.Name, section.Characteristics = b".unused", _READABLE_AND_EMPTY
            section.SizeOfRawData = section.PointerToRawData = 0
    if count < len(pe.sections):
        pe.OPTIONAL_HEADER.SizeOfImage = pe.sections[count].VirtualAddress
    for section in pe.sections[count:]:
        section.__unpack__(bytes(section.sizeof()))
    header.NumberOfSections, header.PointerToSymbolTable, header.NumberOfSymbols = count, 0, 0
    pe.OPTIONAL_HEADER.CheckSum = 0
    file.write_bytes(pe.write()[:end] + appended)


def _section_name(section: Any, data: bytes, strings: int) -> bytes:
    """Return a PE section's full name. A long name is read from the string table at the offset `strings`."""
    name: bytes = section.Name.rstrip(b"\0")
    if not (name.startswith(b"/") and name[1:].isdigit()):
        return name
    start = strings + int(name[1:])
    return data[start : data.index(b"\0", start)]
