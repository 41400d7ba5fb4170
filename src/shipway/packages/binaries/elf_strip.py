"""Remove debug info from an ELF file, for any processor. binutils can strip only its own."""

import struct
from pathlib import Path

_NO_BITS = 8
_SYMBOL_TABLE = 2
_DYNAMIC_SYMBOLS = 11
_ALLOC = 0x2
_INFO_LINK = 0x40
_NAME, _TYPE, _FLAGS, _OFFSET, _SIZE, _LINK, _INFO, _ALIGNMENT, _ENTRY_SIZE = 0, 1, 2, 4, 5, 6, 7, 8, 9


def strip(file: Path) -> None:
    """Remove the debug sections and the symbol table from an ELF file, in place.

    Everything that is loaded at run time keeps its offset. Only what follows it is rewritten.
    """
    data = file.read_bytes()
    wide = data[4] == 2
    order = "<" if data[5] == 1 else ">"
    word = "Q" if wide else "I"
    header = struct.Struct(f"{order}3{word}I6H")
    section = struct.Struct(f"{order}II4{word}II2{word}")
    fields = list(header.unpack_from(data, 24))
    _, segments_at, sections_at, _, _, segment_size, segment_count, _, count, names_index = fields
    sections = [list(section.unpack_from(data, sections_at + index * section.size)) for index in range(count)]
    dropped = _debug_sections(data, sections, names_index)
    renumbered = {old: new for new, old in enumerate(index for index in range(count) if index not in dropped)}

    extent = struct.Struct(order + ("8xQ16xQ" if wide else "4xI8xI"))
    segments = (extent.unpack_from(data, segments_at + index * segment_size) for index in range(segment_count))
    loaded_end = max(segments_at + segment_count * segment_size, *(offset + size for offset, size in segments))
    result = bytearray(data[:loaded_end])
    for index, entry in enumerate(sections):
        start, end = entry[_OFFSET], entry[_OFFSET] + entry[_SIZE]
        if index in dropped and end <= loaded_end:
            # patchelf puts new segments after the debug info, so it cannot be cut off. Zeros compress to almost
            # nothing.
            result[start:end] = bytes(end - start)
        elif index not in dropped and end > loaded_end and entry[_TYPE] != _NO_BITS:
            result += bytes(-len(result) % max(entry[_ALIGNMENT], 1))
            entry[_OFFSET] = len(result)
            result += data[start:end]
        if entry[_TYPE] == _DYNAMIC_SYMBOLS:
            for at in range(start + (6 if wide else 14), end, entry[_ENTRY_SIZE]):
                (old,) = struct.unpack_from(order + "H", result, at)
                struct.pack_into(order + "H", result, at, renumbered.get(old, old))
        entry[_LINK] = renumbered.get(entry[_LINK], 0)
        entry[_INFO] = renumbered.get(entry[_INFO], 0) if entry[_FLAGS] & _INFO_LINK else entry[_INFO]
    result += bytes(-len(result) % 8)
    fields[2], fields[8], fields[9] = len(result), len(renumbered), renumbered[names_index]
    header.pack_into(result, 24, *fields)
    file.write_bytes(result + b"".join(section.pack(*sections[index]) for index in renumbered))


def _debug_sections(data: bytes, sections: list[list[int]], names_index: int) -> set[int]:
    names_at = sections[names_index][_OFFSET]
    dropped = set()
    for index, entry in enumerate(sections):
        if entry[_TYPE] == _SYMBOL_TABLE:
            dropped |= {index, entry[_LINK]} - {names_index}
        elif not entry[_FLAGS] & _ALLOC and data.startswith(
            (b".debug", b".zdebug", b".gdb_index"), names_at + entry[_NAME]
        ):
            dropped.add(index)
    return dropped
