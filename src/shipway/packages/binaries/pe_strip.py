"""Remove MinGW's DWARF and symbol table from a PE file."""

from pathlib import Path
from typing import Any

import pefile

_SYMBOL_SIZE, _CERTIFICATES = 18, 4
_READABLE_AND_EMPTY = 0x42000080


def strip(file: Path) -> None:
    """Every section that is loaded stays where it is. A signed file is left as it is."""
    data = file.read_bytes()
    pe = pefile.PE(data=data, fast_load=True)
    if pe.OPTIONAL_HEADER.DATA_DIRECTORY[_CERTIFICATES].Size:
        return
    header = pe.FILE_HEADER
    strings = header.PointerToSymbolTable + header.NumberOfSymbols * _SYMBOL_SIZE
    names = [_name(section, data, strings) for section in pe.sections]
    is_debug = [name.startswith((b".debug_", b".zdebug_")) for name in names]
    count = max(index for index, debug in enumerate(is_debug) if not debug) + 1
    kept = pe.sections[:count]
    result = bytearray(data[: max(section.PointerToRawData + section.SizeOfRawData for section in kept)])
    for section, name, debug in zip(kept, names, is_debug, strict=False):
        # A longer name lies in the string table, which goes too.
        section.Name = name[:8]
        if debug:
            # A repair tool added a section after it, and addresses can have no gap.
            result[section.PointerToRawData : section.PointerToRawData + section.SizeOfRawData] = bytes(
                section.SizeOfRawData
            )
            section.Name, section.Characteristics = b".unused", _READABLE_AND_EMPTY
            section.SizeOfRawData = section.PointerToRawData = 0
        _write(result, section)
    for section in pe.sections[count:]:
        result[section.get_file_offset() : section.get_file_offset() + section.sizeof()] = bytes(section.sizeof())
    if header.PointerToSymbolTable:
        # What a program keeps after its image stays.
        result += data[strings + int.from_bytes(data[strings : strings + 4], "little") :]
    if count < len(pe.sections):
        pe.OPTIONAL_HEADER.SizeOfImage = pe.sections[count].VirtualAddress
    header.NumberOfSections, header.PointerToSymbolTable, header.NumberOfSymbols = count, 0, 0
    pe.OPTIONAL_HEADER.CheckSum = 0
    _write(result, header)
    _write(result, pe.OPTIONAL_HEADER)
    file.write_bytes(result)


def _name(section: Any, data: bytes, strings: int) -> bytes:
    name: bytes = section.Name.rstrip(b"\0")
    if not (name.startswith(b"/") and name[1:].isdigit()):
        return name
    start = strings + int(name[1:])
    return data[start : data.index(b"\0", start)]


def _write(result: bytearray, structure: Any) -> None:
    start = structure.get_file_offset()
    result[start : start + structure.sizeof()] = structure.__pack__()
