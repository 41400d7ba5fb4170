"""Read from DWARF which source file each stretch of code came from, and how it was compiled."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shipway.inspect.blob import Blob
from shipway.inspect.image import Unit

_MAX_BYTES = 32 << 20
_READ = ("info", "aranges", "abbrev", "str", "addr", "str_offsets", "line_str", "loclists", "rnglists")
_NOT_READ = ("frame", "loc", "ranges", "line", "pubtypes", "pubnames", "sup", "types")


def units(sections: Mapping[str, Blob], open_dwarf: Callable[[], Any]) -> list[Unit]:
    """Return the code ranges of a binary's DWARF compilation units, each with its source file and compiler.

    The list is empty if the debug info is absent, too large or unreadable.
    """
    if not 0 < sum(part.size for name, part in sections.items() if name.startswith(".debug_")) < _MAX_BYTES:
        return []
    try:
        return list(_units(open_dwarf()))
    except Exception:
        # The code is judged without debug info too, so a form that pyelftools cannot read is no error.
        return []


def from_sections(sections: Mapping[str, Blob], address_size: int) -> Any:
    """Build a pyelftools DWARFInfo from a binary's .debug_* sections.

    pyelftools finds DWARF only in ELF files, but mingw puts it in PE files.
    """
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    found: dict[str, Any] = {f"debug_{name}_sec": None for name in (*_READ, *_NOT_READ)}
    for name in _READ:
        if part := sections.get(f".debug_{name}"):
            found[f"debug_{name}_sec"] = DebugSectionDescriptor(part.stream(), name, 0, part.size, 0)
    return DWARFInfo(DwarfConfig(True, "", address_size), eh_frame_sec=None, gnu_debugaltlink_sec=None, **found)


def _units(dwarf: Any) -> Iterator[Unit]:
    """Yield each address range of each DWARF compilation unit, with its source file and compiler."""
    listed = defaultdict(list)
    if table := dwarf.get_aranges():
        for entry in table.entries:
            listed[entry.info_offset].append((entry.begin_addr, entry.length))
    for unit in dwarf.iter_CUs():
        attributes = unit.get_top_DIE().attributes
        values = {name: attribute.value for name, attribute in attributes.items()}
        source, producer = (values.get(name, b"").decode(errors="replace") for name in ("DW_AT_name", "DW_AT_producer"))
        own = []
        if high := attributes.get("DW_AT_high_pc"):
            low = values["DW_AT_low_pc"]
            # DWARF 2 and 3 give the end's address, and later versions usually give the size.
            own = [(low, high.value - low if high.form.startswith("DW_FORM_addr") else high.value)]
        # Code that the linker dropped is left at address 0.
        yield from (Unit(start, size, source, producer) for start, size in listed[unit.cu_offset] or own if start)
