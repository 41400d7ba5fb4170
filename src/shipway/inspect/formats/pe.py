"""Read a PE file. pefile reads the structure, and numpy the function and export tables."""

import re
import struct
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
import pefile

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob, MalformedError
from shipway.inspect.facts import Layout, Linkage, Need, Symbols, Wanted
from shipway.inspect.formats import dwarf
from shipway.inspect.image import Image, ImageSection, Loaded, Origin, Unit, from_address, read_at, stored_pointers
from shipway.inspect.names import NameTable

_MACHINES = {0x14C: "x86", 0x8664: "x86_64", 0xAA64: "aarch64", 0x1C0: "arm", 0x1C4: "arm", 0x200: "ia64"}
# ReadyToRun code for another system XORs its machine with one of these.
_SYSTEMS = {0: "windows", 0x7B79: "linux", 0x4644: "macos", 0xADC4: "freebsd"}
_EXPORTS, _IMPORTS, _EXCEPTIONS, _DEBUG, _DELAYED_IMPORTS, _CLR = 0, 1, 3, 6, 13, 14
_EXECUTABLE = 0x20000000
_DLL = 0x2000
_PE32_PLUS = 0x20B
_IL_ONLY, _NEEDS_32_BITS, _PREFERS_32_BITS = 0x1, 0x2, 0x20000
_CODEVIEW = 2
_EMBEDDED_PDB = 17
_PORTABLE_PDB_VERSION = 0x504D
# Where a linker exports everything, these come from its own start-up code.
_STARTUP_EXPORTS = (b"\0_CRT_INIT\0", b"\0atexit\0")
# The C runtime's start-up code passes the bounds of its table of constructors: lea rdx, lea rcx, call.
_INITTERM = re.compile(rb"\x48\x8d\x15(....)\x48\x8d\x0d(....)\xe8", re.DOTALL)
_NEAR_THE_ENTRY = 2048
_MAX_CONSTRUCTORS = 20_000
_MAX_IMPORTS = 1 << 16
_RUNTIMES_NAME = "msvcp140".encode("utf-16-le")
_SMALL_RESOURCES = 1 << 16
_COFF_SYMBOL = np.dtype([("name", "S8"), ("value", "<u4"), ("section", "<i2"), ("type", "<u2"), ("rest", "<u2")])


def read(blob: Blob) -> Image:
    with blob.mapped() as data:
        return _PeReader(blob, pefile.PE(data=data, fast_load=True)).image()


class _PeReader:
    def __init__(self, blob: Blob, pe: Any) -> None:
        self.blob = blob
        self.pe = pe
        header = pe.FILE_HEADER
        if len(pe.sections) != header.NumberOfSections:
            raise MalformedError("cut short or damaged: its section table is incomplete")
        self.symbol_table = header.PointerToSymbolTable
        self.symbol_count = header.NumberOfSymbols
        self.strings = self.symbol_table + self.symbol_count * _COFF_SYMBOL.itemsize
        if self.symbol_table and self.symbol_count:
            blob.require(self.strings, blob.unpack("<I", self.strings)[0], "the symbol table")
        self.sections = [self._section(section) for section in pe.sections]
        self._from_address = partial(from_address, self.sections, what="section")
        self._read = partial(read_at, self.sections)

    def _section(self, header: Any) -> ImageSection:
        """Return the name, address and content of the section that a pefile section header describes."""
        name = header.Name.rstrip(b"\0").decode(errors="replace")
        if self.symbol_table and name[:1] == "/" and name[1:].isdigit():
            name = self.blob.peek(self.strings + int(name[1:]), 64).partition(b"\0")[0].decode(errors="replace")
        stored = header.SizeOfRawData if header.PointerToRawData else 0
        content = self.blob.part(header.PointerToRawData if stored else 0, stored, f"the section {name}")
        return ImageSection(
            name, header.VirtualAddress, content.part(0, min(stored, header.Misc_VirtualSize or stored))
        )

    def _directory(self, index: int) -> Any:
        directories = self.pe.OPTIONAL_HEADER.DATA_DIRECTORY
        return directories[index] if index < len(directories) and directories[index].VirtualAddress else None

    def image(self) -> Image:
        machine = self.pe.FILE_HEADER.Machine
        candidates = ((_MACHINES[machine ^ key], os) for key, os in _SYSTEMS.items() if machine ^ key in _MACHINES)
        arch, os = next(candidates, (f"machine-{machine:#x}", "windows"))
        kind = "library" if self.pe.FILE_HEADER.Characteristics & _DLL else "executable"
        image = Image("pe", arch, kind, os, self.blob.size, symbols=self._symbols())
        for header, section in zip(self.pe.sections, self.sections, strict=True):
            if section.content.size and not section.name.startswith((".debug", ".pdata", ".reloc")):
                (image.code if header.Characteristics & _EXECUTABLE else image.data).append(section)
        if directory := self._directory(_CLR):
            image = self._as_assembly(image, self._from_address(directory.VirtualAddress))
        # A DLL without code can still export data.
        if image.code or not image.clr_metadata:
            image = replace(self._with_linkage(image), layout=Layout(toolset=self._toolset()))
        if image.code:
            image.function_starts, image.function_ends = self._functions(image.arch)
            image.compiler_notes = self._compiler_notes()
            image.units = cache(self._units)
        return image

    def _toolset(self) -> tuple[int, int]:
        """Return the major and minor version of the linker or, for Microsoft's C++ runtime, of the file itself."""
        resources = next((section.content for section in self.sections if section.name == ".rsrc"), None)
        if (
            resources
            and resources.size < _SMALL_RESOURCES
            and _RUNTIMES_NAME in (data := resources.peek(0, resources.size))
        ):
            # The runtime is linked by an older toolset than the one that it belongs to.
            fixed_file_info = data.partition(b"\xbd\x04\xef\xfe")[2]
            return int.from_bytes(fixed_file_info[6:8], "little"), int.from_bytes(fixed_file_info[4:6], "little")
        return self.pe.OPTIONAL_HEADER.MajorLinkerVersion, self.pe.OPTIONAL_HEADER.MinorLinkerVersion

    def _compiler_notes(self) -> bytes:
        """Return the debug text in which compilers name themselves, and a marker if Microsoft's linker was used."""
        # mingw writes each compiler's record into .debug_info itself.
        notes = [s.content.peek(0, 1 << 20) for s in self.sections if s.name in (".debug_str", ".debug_info")]
        if b"Rich" in self.blob.peek(0, 1024):
            notes.append(b"Microsoft linker")
        return b"\0".join(notes)

    def _units(self) -> list[Unit]:
        """Return the DWARF compilation units, with their addresses relative to the image base."""
        named = {section.name: section.content for section in self.sections}
        header = self.pe.OPTIONAL_HEADER
        found = dwarf.units(named, lambda: dwarf.from_sections(named, self._pointer_size()))
        return [unit._replace(start=unit.start - header.ImageBase) for unit in found]

    def _as_assembly(self, image: Image, header: Blob) -> Image:
        """Return a copy of the image with what its CLR `header` says: its .NET metadata, and if it is ReadyToRun.

        An IL-only assembly loses its native code and its operating system, and may become "anycpu".
        """
        metadata, size, flags = header.unpack("<8xIII", 0)
        native_header = header.unpack("<I", 64)[0]
        ready_to_run = bool(native_header) and self._from_address(native_header).peek(0, 4) == b"RTR\0"
        clr_metadata = self._from_address(metadata).part(0, size, "the .NET metadata")
        assembly = replace(image, clr_metadata=clr_metadata, ready_to_run=ready_to_run)
        if flags & _IL_ONLY and not ready_to_run:
            assembly.code = []
            assembly.os = None
            if image.arch == "x86" and (not flags & _NEEDS_32_BITS or flags & _PREFERS_32_BITS):
                assembly.arch = "anycpu"
        return assembly

    def _library_names(self, index: int, entry_size: int, name_at: int) -> list[str]:
        """Return the DLL names in the import table or the delay-load table at a data directory's `index`.

        Each row has `entry_size` bytes, and holds the address of its name at the offset `name_at`.
        """
        if not (directory := self._directory(index)):
            return []
        table = self._from_address(directory.VirtualAddress)
        names = []
        base = self.pe.OPTIONAL_HEADER.ImageBase
        for offset in range(name_at, min(table.size - 3, 4096 * entry_size), entry_size):
            if not (address := table.unpack("<I", offset)[0]):
                break
            # Old delay-load tables hold absolute addresses.
            absolute = index == _DELAYED_IMPORTS and not table.unpack("<I", offset - name_at)[0] & 1
            names.append(self._from_address(address - base if absolute else address).text(0, 260))
        return names

    def _with_linkage(self, image: Image) -> Image:
        needs = [Need(name) for name in self._library_names(_IMPORTS, 20, 12)]
        needs += [Need(name, optional=True) for name in self._library_names(_DELAYED_IMPORTS, 32, 4)]
        table = b""
        offsets = NO_ADDRESSES
        addresses = NO_ADDRESSES
        ordinals = NO_ADDRESSES
        entry_points = NO_ADDRESSES
        if directory := self._directory(_EXPORTS):
            header = self._from_address(directory.VirtualAddress).unpack("<16x6I", 0)
            base, count, name_count, addresses_at, names, indexes = header
            if count:
                addresses = self._from_address(addresses_at).array("<u4", 0, count).astype(np.int64)
                entry_points = addresses
                ordinals = np.flatnonzero(addresses) + base
            if count and name_count:
                offsets = self._from_address(names).array("<u4", 0, name_count).astype(np.int64)
                first = int(offsets.min())
                table = self._from_address(first).peek(0, int(offsets.max()) - first + 4096)
                offsets = offsets - first
                addresses = addresses[self._from_address(indexes).array("<u2", 0, name_count)]
                startup = [(b"\0" + table).find(name) for name in _STARTUP_EXPORTS]
                entry_points = np.setdiff1d(entry_points, addresses[np.isin(offsets, startup)])
        numbered = NameTable.of(f"#{number}" for number in ordinals.tolist())
        after_names = np.frombuffer(numbered.starts, np.uint32).astype(np.int64) + len(table) + 1
        exports = NameTable.at(table + b"\0" + numbered.strings, np.append(offsets, after_names))

        def origins(wanted: Sequence[int]) -> dict[int, Origin]:
            """Map function addresses to their names, from the export table and the COFF symbols."""
            rows = np.flatnonzero(np.isin(addresses[: len(offsets)], wanted))
            exported = {int(addresses[row]): Blob.of(table).text(int(offsets[row])) for row in rows}
            return {address: Origin(name) for address, name in (exported | self._coff_names(wanted)).items()}

        imported = self._imported_names()
        linkage = Linkage(
            tuple(dict.fromkeys(needs)),
            exports=exports,
            imports=NameTable.of(name for names in imported.values() for name in names),
            wanted=tuple(Wanted(library, NameTable.of(names)) for library, names in imported.items()),
        )
        names_table = Blob.of(table)
        rows = np.flatnonzero(np.isin(offsets, list(islice(names_table.find_all(b"PyInit_"), 1000))))
        modules = {names_table.text(int(offsets[row])): int(addresses[row]) for row in rows if row < len(addresses)}
        slots = {name: slot for names in imported.values() for name, slot in names.items()}
        loaded = self._loaded_view(modules)._replace(ways_to=lambda name: [slots[name]])
        return replace(image, linkage=linkage, entry_points=entry_points, origins=origins, loaded=loaded)

    def _imported_names(self) -> dict[str, dict[str, int]]:
        """Return the imported symbols of each DLL, with the addresses of their pointers.

        An import by ordinal is named "#N", as an export by ordinal is.
        """
        imported: dict[str, dict[str, int]] = {}
        size = self._pointer_size()
        allowance = _MAX_IMPORTS
        for index, library in enumerate(self._library_names(_IMPORTS, 20, 12)):
            lookups, addresses = self._from_address(self._directory(_IMPORTS).VirtualAddress).unpack(
                "<I12xI", 20 * index
            )
            names = imported.setdefault(library, {})
            at = lookups or addresses
            while allowance and (entry := int.from_bytes(self._read(at, size), "little", signed=True)):
                name = self._read(entry + 2, 4096).partition(b"\0")[0].decode(errors="replace")
                names[f"#{entry & 0xFFFF}" if entry < 0 else name] = addresses + at - (lookups or addresses)
                at += size
                allowance -= 1
        return imported

    def _pointer_size(self) -> int:
        return 8 if self.pe.OPTIONAL_HEADER.Magic == _PE32_PLUS else 4

    def _loaded_view(self, modules: dict[str, int]) -> Loaded:
        """Return the file as the loader leaves it in memory: its pointers, constructors and entry point."""
        header = self.pe.OPTIONAL_HEADER
        size = self._pointer_size()

        def pointers(places: Addresses) -> Addresses:
            """Return the relative address that the pointer at each place leads to, or 0 if it is outside the image."""
            targets = stored_pointers(self._read, size, places) - np.int64(header.ImageBase % (1 << 63))
            return np.where((targets > 0) & (targets < header.SizeOfImage), targets, 0)

        def constructors() -> list[int]:
            tables = [*self._microsoft_constructors(), *self._mingw_constructors()]
            return [found for table in tables for found in pointers(np.array(table[:_MAX_CONSTRUCTORS])).tolist()]

        return Loaded(self._read, pointers, constructors, header.AddressOfEntryPoint or None, modules)

    def _microsoft_constructors(self) -> list[range]:
        """Return the address ranges of the constructor tables that MSVC's start-up code passes to _initterm."""
        start = self.pe.OPTIONAL_HEADER.AddressOfEntryPoint - _NEAR_THE_ENTRY
        start = max(start, min(section.address for section in self.sections))
        tables = []
        for found in _INITTERM.finditer(self._read(start, 2 * _NEAR_THE_ENTRY)):
            end, first = (start + found.end(n) + int.from_bytes(found[n], "little", signed=True) for n in (1, 2))
            if self._read(first, 8) == bytes(8):
                tables.append(range(first, end, 8))
        return tables

    def _mingw_constructors(self) -> list[range]:
        """Return the address ranges of mingw's lists of constructor pointers.

        Such a list starts with -1, and ends with 0. The list of destructors follows it, and ends a section.
        """
        size = self._pointer_size()
        tables = []
        for section in (section for section in self.sections if section.name in (".text", ".rdata")):
            skip = max(section.content.size - _MAX_CONSTRUCTORS * size, 0) // size * size
            words = section.content.array(f"<i{size}", skip, (section.content.size - skip) // size)
            marks = np.flatnonzero(words == -1)
            if len(marks) > 1 and words[marks[-1] - 1] == 0 and words[marks[-2] + 1 : marks[-1] - 1].all():
                start = section.address + skip
                tables.append(range(start + (int(marks[-2]) + 1) * size, start + (int(marks[-1]) - 1) * size, size))
        return tables

    def _coff_names(self, wanted: Sequence[int]) -> dict[int, str]:
        """Map the wanted function addresses to their names in the COFF symbol table."""
        symbols = self.blob.array(_COFF_SYMBOL, self.symbol_table, self.symbol_count if self.symbol_table else 0)
        symbols = symbols[(symbols["type"] == 0x20) & (symbols["section"] > 0)]
        symbols = symbols[symbols["section"] <= len(self.sections)]
        addresses = np.array([section.address for section in self.sections])[symbols["section"] - 1] + symbols["value"]
        names = {}
        for row in np.flatnonzero(np.isin(addresses, wanted)):
            short = bytes(symbols["name"][row])
            in_table = short[:4] == bytes(4)
            offset = int.from_bytes(short[4:], "little")
            names[int(addresses[row])] = self.blob.text(self.strings + offset) if in_table else short.decode("latin-1")
        return names

    def _functions(self, arch: str) -> tuple[Addresses, Addresses]:
        """Return the start and end address of each function in the exception table (.pdata)."""
        directory = self._directory(_EXCEPTIONS)
        width = {"x86_64": 3, "aarch64": 2}.get(arch)
        if not directory or not width or directory.Size < 4 * width:
            return NO_ADDRESSES, NO_ADDRESSES
        table = self._from_address(directory.VirtualAddress)
        rows = table.array("<u4", 0, min(directory.Size, table.size) // (4 * width) * width).astype(np.int64)
        starts, second = rows[0::width], rows[1::width]
        if arch == "x86_64":
            return starts, second
        # On ARM64 a length is often kept elsewhere, and leaf functions have no row: look for them everywhere.
        return starts, starts + np.where(second & 3, (second >> 2 & 0x7FF) * 4, 4)

    def _symbols(self) -> Symbols:
        embedded = any(section.name == ".debug_info" for section in self.sections)
        build_id = None
        directory = self._directory(_DEBUG)
        table = self._from_address(directory.VirtualAddress).peek(0, min(directory.Size, 28 * 64)) if directory else b""
        for version, kind, size, offset in struct.iter_unpack("<10xHII4xI", table[: len(table) // 28 * 28]):
            embedded |= kind == _EMBEDDED_PDB
            if kind == _CODEVIEW and size >= 24 and (record := self.blob.peek(offset, 24))[:4] == b"RSDS":
                age = "ffffffff" if version == _PORTABLE_PDB_VERSION else f"{struct.unpack('<I', record[20:])[0]:x}"
                # A ReadyToRun file also names the symbols of its native code. The IL's are the ones that ship.
                if build_id is None or version == _PORTABLE_PDB_VERSION:
                    build_id = uuid.UUID(bytes_le=record[4:20]).hex + age
        debug_size = sum(section.content.size for section in self.sections if section.name.startswith(".debug_"))
        return Symbols(embedded, build_id, debug_size)
