"""Read an ELF file's headers. pyelftools takes longer to import than a small wheel takes to check."""

import struct
from typing import NamedTuple

from shipway.inspect.blob import Blob, MalformedError

_FILE_TYPES = {2: "ET_EXEC", 3: "ET_DYN"}
_SEGMENT_TYPES = {
    1: "PT_LOAD",
    2: "PT_DYNAMIC",
    3: "PT_INTERP",
    0x6474E550: "PT_GNU_EH_FRAME",
    0x6474E551: "PT_GNU_STACK",
}
_SECTION_TYPES = {0: "SHT_NULL", 1: "SHT_PROGBITS", 2: "SHT_SYMTAB", 8: "SHT_NOBITS", 11: "SHT_DYNSYM"}
_TAGS = {
    **{1: "DT_NEEDED", 2: "DT_PLTRELSZ", 5: "DT_STRTAB", 6: "DT_SYMTAB", 7: "DT_RELA", 8: "DT_RELASZ", 10: "DT_STRSZ"},
    **{12: "DT_INIT", 14: "DT_SONAME", 15: "DT_RPATH", 23: "DT_JMPREL", 25: "DT_INIT_ARRAY", 27: "DT_INIT_ARRAYSZ"},
    **{29: "DT_RUNPATH", 0x6FFFFFF0: "DT_VERSYM", 0x6FFFFFFE: "DT_VERNEED", 0x6FFFFFFF: "DT_VERNEEDNUM"},
}
_MAX_DYNAMIC_ENTRIES = 10_000
# This replaces a count or an index that is too large for its field. The real one is in the first section's header.
_ELSEWHERE = 0xFFFF


class Segment(NamedTuple):
    p_type: str
    p_flags: int
    p_offset: int
    p_vaddr: int
    p_filesz: int
    p_align: int


class SectionHeader(NamedTuple):
    sh_name: int
    sh_type: str
    sh_flags: int
    sh_addr: int
    sh_offset: int
    sh_size: int
    sh_link: int
    sh_info: int


class Headers:
    def __init__(self, blob: Blob) -> None:
        width, order = blob.read(4, 2)
        if width not in (1, 2) or order not in (1, 2):
            raise MalformedError("damaged: its ELF header states no valid class or byte order")
        self._blob = blob
        self.bits = 32 * width
        self.order = "<" if order == 1 else ">"
        self._word = word = "Q" if self.bits == 64 else "I"
        fields = blob.unpack(f"{self.order}HH4x3{word}8xH2xHH", 16)
        kind, self.machine, self.entry, segments_at, sections_at, segments, sections, self.names_index = fields
        self.file_type = _FILE_TYPES.get(kind, "other")
        if sections_at and (not sections or _ELSEWHERE in (segments, self.names_index)):
            first = self._sections(sections_at, 1)[0]
            sections = sections or first.sh_size
            segments = first.sh_info if segments == _ELSEWHERE else segments
            self.names_index = first.sh_link if self.names_index == _ELSEWHERE else self.names_index
        self.segments = self._segments(segments_at, segments)
        self.sections = self._sections(sections_at, sections if sections_at else 0)

    def _table(self, layout: str, offset: int, count: int, what: str) -> list[tuple[int, ...]]:
        """Return `count` rows at `offset`, each unpacked with the struct format `layout`. Errors name `what`."""
        size = count * struct.calcsize(self.order + layout)
        table = self._blob.part(offset if count else 0, size, f"the table of {what}")
        return list(struct.iter_unpack(self.order + layout, table.read(0, size)))

    def _segments(self, offset: int, count: int) -> list[Segment]:
        if self.bits == 64:
            rows = self._table("IIQQ8xQ8xQ", offset, count, "program headers")
        else:
            narrow = self._table("III4xI4xII", offset, count, "program headers")
            rows = [(kind, flags, at, address, size, align) for kind, at, address, size, flags, align in narrow]
        return [Segment(_SEGMENT_TYPES.get(row[0], "other"), *row[1:]) for row in rows]

    def _sections(self, offset: int, count: int) -> list[SectionHeader]:
        rows = self._table(f"II4{self._word}II{self.bits // 4}x", offset, count, "section headers")
        return [SectionHeader(row[0], _SECTION_TYPES.get(row[1], "other"), *row[2:]) for row in rows]

    def dynamic_tags(self) -> dict[str, list[int]]:
        """Return the values in the dynamic segment, grouped by the name of their tag, such as "DT_NEEDED"."""
        tags: dict[str, list[int]] = {}
        for segment in [segment for segment in self.segments if segment.p_type == "PT_DYNAMIC"][:1]:
            count = min(segment.p_filesz // (self.bits // 4), _MAX_DYNAMIC_ENTRIES)
            for tag, value in self._table(2 * self._word, segment.p_offset, count, "dynamic entries"):
                if not tag:
                    break
                tags.setdefault(_TAGS.get(tag, "other"), []).append(value)
        return tags
