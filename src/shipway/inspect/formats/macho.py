"""Read a Mach-O file, thin or universal. macholib would load every section into memory."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob, MalformedError
from shipway.inspect.facts import Layout, Linkage, Need, Symbols, Wanted
from shipway.inspect.formats import macho_signature
from shipway.inspect.image import Image, ImageSection, Loaded, Origin, read_at, stored_pointers
from shipway.inspect.names import ExportTrie, Names, NameTable

_THIN = {
    b"\xcf\xfa\xed\xfe": ("<", True),
    b"\xce\xfa\xed\xfe": ("<", False),
    b"\xfe\xed\xfa\xcf": (">", True),
    b"\xfe\xed\xfa\xce": (">", False),
}
_UNIVERSAL = {b"\xca\xfe\xba\xbe": (">8xII4x", 20), b"\xca\xfe\xba\xbf": (">8xQQ8x", 32)}
_PROCESSORS = {7: "x86", 0x1000007: "x86_64", 12: "arm", 0x100000C: "aarch64", 18: "ppc", 0x1000012: "ppc64"}
_KINDS = {2: "executable", 6: "library", 8: "library", 10: "symbols"}
SEGMENT, SYMBOL_TABLE, OWN_NAME, SEGMENT_64, UUID, CODE_SIGNATURE = 0x1, 0x2, 0xD, 0x19, 0x1B, 0x1D
RPATH, MINIMUM_MACOS, FUNCTION_STARTS, BUILD_VERSION, EXPORTS_TRIE = 0x8000001C, 0x24, 0x26, 0x32, 0x80000033
DYLD_INFO = (0x22, 0x80000022)
LIBRARIES = {0xC: False, 0x80000018: True, 0x8000001F: False, 0x20: True, 0x80000023: False}
_ZERO_FILL = (0x1, 0xC, 0x12)
_INSTRUCTIONS = 0x80000400
_STUBS = 0x8
_DEBUG_MAP_OBJECT, _STAB = 0x66, 0xE0
_MAX_ENTRY_POINTS = 2000
_MAX_IMPORTS = 20_000
_MAX_CONSTRUCTORS = 20_000
_MAIN, _CHAINED_FIXUPS, _REEXPORT = 0x80000028, 0x80000034, 0x8000001F
_DYNAMIC_SYMBOLS = 0xB
_TWO_LEVEL = 0x80
_WEAK_IMPORT = 0x40
_ANY_LIBRARY = 0xFE
_HASWELL = 8


def recognise(head: bytes) -> bool:
    # Java class files share the universal magic, and have their version (45 or more) in place of the count.
    return head[:4] in _THIN or (head[:4] in _UNIVERSAL and int.from_bytes(head[4:8], "big") < 45)


def slices(blob: Blob) -> list[tuple[int, int]]:
    """Return the offset and size of each architecture's slice of a Mach-O file. A thin file is one slice."""
    if (magic := blob.read(0, 4)) in _THIN:
        return [(0, blob.size)]
    layout, size = _UNIVERSAL[magic]
    if not (count := blob.unpack(">I", 4)[0]):
        raise MalformedError("damaged: a universal binary with no slice")
    return [blob.unpack(layout, 8 + index * size) for index in range(count)]


def read(blob: Blob) -> list[Image]:
    """Parse a Mach-O file into one Image for each slice, skipping slices that are static libraries."""
    parts = [blob.part(offset, size, "a slice") for offset, size in slices(blob)]
    return [_MachOReader(part).image() for part in parts if part.peek(0, 7) != b"!<arch>"]


def load_commands(blob: Blob) -> Iterator[tuple[int, int, Blob]]:
    """Yield the kind, offset and content of each load command in one Mach-O slice."""
    if (magic := blob.read(0, 4)) not in _THIN:
        raise MalformedError("damaged: a slice is not Mach-O")
    order, wide = _THIN[magic]
    count, total = blob.unpack(order + "II", 16)
    start = 32 if wide else 28
    at = 0
    table = Blob.of(blob.read(start, total))
    for _ in range(count):
        kind, size = table.unpack(order + "II", at)
        if size < 8:
            raise MalformedError("damaged: a load command is too short")
        yield kind, start + at, table.part(at, size, "a load command")
        at += size


class _MachOReader:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.commands = [(kind, content) for kind, _, content in load_commands(blob)]
        self.order, self.wide = _THIN[blob.read(0, 4)]
        self.base = 0
        self._stub_tables: list[tuple[int, int, int, int]] = []
        """For each section of stubs: its address and size, its first indirect symbol, and the size of one stub."""

    def _fields(self, kinds: Sequence[int], layout: str) -> list[tuple[Any, ...]]:
        """Return the fields of each load command of the given kinds, unpacked with the struct format `layout`."""
        return [content.unpack(self.order + layout, 8) for kind, content in self.commands if kind in kinds]

    def _name(self, command: Blob) -> str:
        return command.text(command.unpack(self.order + "I", 8)[0], 4096)

    def image(self) -> Image:
        processor, _, file_type = self.blob.unpack(self.order + "III", 4)
        arch = _PROCESSORS.get(processor, f"machine-{processor:#x}")
        builds = self._fields([BUILD_VERSION], "II")
        macos = [version for system, version in builds if system == 1]
        macos += [version for (version,) in self._fields([MINIMUM_MACOS], "I")]
        image = Image("macho", arch, _KINDS.get(file_type, "object"), "macos", self.blob.size)
        image.os = "ios" if builds and not macos else "macos"
        image.code, image.data, debug_size = self._sections(loaded=image.kind != "symbols")
        symbols, strings = self._symbol_table()
        uuid = next((value.hex() for (value,) in self._fields([UUID], "16s")), None)
        image.symbols = Symbols(debug_size > 0, uuid, debug_size)
        if image.kind == "symbols":
            return Image("macho", arch, "symbols", image.os, image.size, symbols=image.symbols)
        tries = self._fields([EXPORTS_TRIE], "II") + self._fields(DYLD_INFO, "32xII")
        trie = next((self.blob.read(offset, size) for offset, size in tries if size), b"")
        external = symbols[(symbols["type"] & (_STAB | 0x11)) == 1]
        defined, undefined = external[external["type"] & 0xE == 0xE], external[external["type"] & 0xE == 0]
        undefined = undefined[undefined["name"] < strings.size][:_MAX_IMPORTS]
        imports = [strings.text(offset, 4096).removeprefix("_") for offset in undefined["name"].tolist()]
        needs = tuple(Need(self._name(c), LIBRARIES[kind]) for kind, c in self.commands if kind in LIBRARIES)
        exports: Names
        if trie:
            exports = ExportTrie(trie)
            exported = [self.base + offset for _, offset in islice(exports.walk(), _MAX_ENTRY_POINTS)]
            image.entry_points = np.array(exported, np.int64)
            modules = {name[1:].decode(errors="replace"): self.base + at for name, at in exports.walk(b"_PyInit_")}
        else:
            image.entry_points = defined["value"].astype(np.int64)
            exports = NameTable.at(strings.read(0, strings.size), defined["name"].astype(np.int64) + 1)
            starters = defined[np.isin(defined["name"], list(islice(strings.find_all(b"_PyInit_"), 1000)))]
            modules = {strings.text(int(row["name"]))[1:]: int(row["value"]) for row in starters}
        image.linkage = Linkage(
            needs=needs,
            search_paths=tuple(self._name(command) for kind, command in self.commands if kind == RPATH),
            own_name=next((self._name(command) for kind, command in self.commands if kind == OWN_NAME), None),
            exports=exports,
            imports=NameTable.of(imports),
            macos=(max(macos) >> 16, max(macos) >> 8 & 0xFF) if macos else None,
            wanted=self._wanted_symbols(imports, undefined["description"].tolist(), needs),
            reexports=any(kind == _REEXPORT for kind, _ in self.commands),
        )
        image.loaded = self._loaded_view([*image.code, *image.data], modules)
        if arch == "aarch64" and image.kind != "object":
            image.layout = self._layout()
        image.function_starts = self._function_starts()
        image.origins = self._origins
        return image

    def _wanted_symbols(self, names: list[str], descriptions: list[int], needs: tuple[Need, ...]) -> tuple[Wanted, ...]:
        """Group the imported symbols by the library that must export them, and by whether they are bound at load.

        Weak imports are left out. The result is empty for a file with a flat namespace.
        """
        if not self.blob.unpack(self.order + "I", 24)[0] & _TWO_LEVEL:
            # In a flat namespace, nothing tells the system's symbols from others.
            return ()
        chained = any(kind == _CHAINED_FIXUPS for kind, _ in self.commands)
        bindings = b"".join(self.blob.read(offset, size) for offset, size in self._fields(DYLD_INFO, "8xII"))
        libraries: dict[int, str | None] = {n: need.name for n, need in enumerate(needs, 1) if not need.optional}
        # zig leaves the library's ordinal at 0.
        libraries |= {_ANY_LIBRARY: None, 0: None}
        groups: dict[tuple[str | None, bool], list[str]] = {}
        for name, description in zip(names, descriptions, strict=True):
            if description >> 8 in libraries and not description & _WEAK_IMPORT:
                library = libraries[description >> 8]
                at_load = chained or library is not None or f"_{name}\0".encode() in bindings
                groups.setdefault((library, at_load), []).append(name)
        return tuple(Wanted(library, NameTable.of(group), at_load) for (library, at_load), group in groups.items())

    def _layout(self) -> Layout:
        if not (places := self._fields([CODE_SIGNATURE], "II")):
            return Layout(signature="absent")
        return Layout(signature="valid" if macho_signature.matches(self.blob, *places[0]) else "broken")

    def _loaded_view(self, sections: list[ImageSection], modules: dict[str, int]) -> Loaded:
        """Return the slice as the loader leaves it in memory: its pointers, constructors and entry point."""
        read = partial(read_at, sections)

        def pointers(places: Addresses) -> Addresses:
            """Return the target of the pointer at each address, or 0 for an import."""
            # A chained pointer has its link in the upper bits, the top one for an import, and may lack the base.
            stored = stored_pointers(read, 8 if self.wide else 4, places)
            targets = np.where(stored > 0, stored & (1 << 36) - 1, 0)
            return np.where((targets > 0) & (targets < self.base), targets + self.base, targets)

        def constructors() -> list[int]:
            """Return the addresses of the functions in __mod_init_func and __init_offsets."""
            found: list[int] = []
            for section in sections:
                if section.name == "__mod_init_func":
                    count = min(section.content.size // 8, _MAX_CONSTRUCTORS)
                    found += pointers(section.address + 8 * np.arange(count)).tolist()
                elif section.name == "__init_offsets":
                    offsets = section.content.array("<u4", 0, min(section.content.size // 4, _MAX_CONSTRUCTORS))
                    found += [self.base + offset for offset in offsets.tolist()]
            return found

        entry = next((self.base + offset for (offset,) in self._fields([_MAIN], "I")), None)
        processor, subtype = self.blob.unpack(self.order + "II", 4)
        level = "x86-64-v3" if _PROCESSORS.get(processor) == "x86_64" and subtype & 0xFF == _HASWELL else None
        return Loaded(read, pointers, constructors, entry, modules, declared_level=level, ways_to=self._stubs_of)

    def _stubs_of(self, name: str) -> list[int]:
        """Return the addresses of the linker's stubs that jump to an imported function."""
        symbols, strings = self._symbol_table()
        rows = np.flatnonzero(np.isin(symbols["name"], list(islice(strings.find_all(f"_{name}\0".encode()), 100))))
        indirect = self.blob.array(self.order + "u4", *next(iter(self._fields([_DYNAMIC_SYMBOLS], "48xII")), (0, 0)))
        return [
            address + int(index) * step
            for address, size, first, step in self._stub_tables
            for index in np.flatnonzero(np.isin(indirect[first : first + size // step], rows))
        ]

    def _sections(self, loaded: bool) -> tuple[list[ImageSection], list[ImageSection], int]:
        """Return the code sections, the data sections and the size of the debug info, and set the base address.

        Both lists are empty if `loaded` is false, as a file of symbols has no content that is loaded.
        """
        code: list[ImageSection] = []
        data: list[ImageSection] = []
        word = "Q" if self.wide else "I"
        debug_size = 0
        first, step = (72, 80) if self.wide else (56, 68)
        for kind, command in self.commands:
            if kind not in (SEGMENT, SEGMENT_64):
                continue
            segment, address, _, offset, size, count = command.unpack(f"{self.order}16s4{word}8xI", 8)
            self.blob.require(offset if size else 0, size, "a segment")
            self.base = address if segment.startswith(b"__TEXT\0") else self.base
            for index in range(count):
                name, address, size, offset, flags, first_symbol, stub_size = command.unpack(
                    f"{self.order}16s16x2{word}I12x3I", first + index * step
                )
                if flags & 0xFF == _STUBS and stub_size:
                    self._stub_tables.append((address, size, first_symbol, stub_size))
                name = name.rstrip(b"\0").decode(errors="replace")
                if name in ("__debug_info", "__zdebug_info"):
                    debug_size += size
                if not loaded or flags & 0xFF in (*_ZERO_FILL, _STUBS) or not offset or "debug" in name:
                    continue
                section = ImageSection(name, address, self.blob.part(offset, size, "a section"))
                if not flags & _INSTRUCTIONS:
                    data.append(section)
                elif "stub" not in name:
                    code.append(section)
        return code, data, debug_size

    def _symbol_table(self) -> tuple[NDArray[Any], Blob]:
        order = self.order
        layout = [("name", order + "u4"), ("type", "u1"), ("section", "u1"), ("description", order + "u2")]
        layout.append(("value", order + ("u8" if self.wide else "u4")))
        offset, count, strings, size = next(iter(self._fields([SYMBOL_TABLE], "4I")), (0, 0, 0, 0))
        return self.blob.array(np.dtype(layout), offset, count), self.blob.part(strings, size, "the symbol names")

    def _function_starts(self) -> Addresses:
        offset, size = next(iter(self._fields([FUNCTION_STARTS], "II")), (0, 0))
        data = self.blob.array("u1", offset, size).astype(np.int64)
        last_bytes = np.flatnonzero(data < 0x80)
        if not len(last_bytes):
            return NO_ADDRESSES
        # The table holds distances as ULEB128 numbers. A running sum of their shifted bytes decodes them all at once.
        data = data[: last_bytes[-1] + 1]
        first_bytes = np.append(0, last_bytes[:-1] + 1)
        shifts = 7 * (np.arange(len(data)) - np.repeat(first_bytes, last_bytes - first_bytes + 1))
        starts: Addresses = np.cumsum((data & 0x7F) << np.minimum(shifts, 35))[last_bytes] + self.base
        return starts

    def _origins(self, addresses: Sequence[int]) -> dict[int, Origin]:
        """Map function addresses to their symbol names and, where the debug map has them, their object files."""
        symbols, strings = self._symbol_table()
        objects = np.flatnonzero(symbols["type"] == _DEBUG_MAP_OBJECT)
        names = {}
        sources = {}
        for row in np.flatnonzero(np.isin(symbols["value"].astype(np.int64), addresses) & (symbols["name"] > 1)):
            address = int(symbols["value"][row])
            names[address] = strings.text(int(symbols["name"][row])).removeprefix("_")
            if symbols["type"][row] & _STAB and (index := np.searchsorted(objects, row)):
                sources[address] = strings.text(int(symbols["name"][objects[index - 1]])).rpartition("/")[2]
        return {address: Origin(name, sources.get(address)) for address, name in names.items()}
