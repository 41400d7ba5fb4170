"""Read an ELF file. numpy reads the tables that can have a million rows."""

import re
from collections.abc import Sequence
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob, MalformedError, among
from shipway.inspect.facts import Layout, Linkage, Need, Symbols, Wanted
from shipway.inspect.formats import dwarf
from shipway.inspect.formats.elf_headers import Headers
from shipway.inspect.formats.elf_relocations import Relocations
from shipway.inspect.image import Image, ImageSection, Loaded, Origin, from_address, read_at
from shipway.inspect.names import NameTable

_MACHINES = {
    **{3: "x86", 8: "mips", 20: "ppc", 21: "ppc64", 22: "s390x", 40: "arm", 62: "x86_64", 183: "aarch64"},
    **{190: "cuda", 224: "amdgpu", 243: "riscv64", 247: "bpf", 258: "loongarch64"},
}
_SYMBOL_FIELDS = {
    32: "name:u4 value:u4 size:u4 info:u1 other:u1 section:u2",
    64: "name:u4 info:u1 other:u1 section:u2 value:u8 size:u8",
}
_ALLOC, _EXECUTABLE, _COMPRESSED = 0x2, 0x4, 0x800
_RUNS = 0x1
_WEAK_VERSION = 0x2
_FUNCTION, _FILE, _LOCAL, _GLOBAL = 2, 4, 0, 1
_LINKER_STUBS = re.compile(r"\.(i?plt.*|init|fini)")
_MAX_CONSTRUCTORS = 20_000
_LARGE_PAGE = 1 << 16
_ABSOLUTE = 0xFFF1
# These bytes are GNU_PROPERTY_X86_ISA_1_NEEDED and its size. Bit 0 of the value is the first level.
_ISA_NEEDED = b"\x02\x80\x00\xc0\x04\0\0\0"
# These stand for a glibc release without naming it.
_GLIBC_FEATURES = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}


def read(blob: Blob) -> Image:
    return _ElfReader(blob).image()


class _Version(NamedTuple):
    library: str
    name: str
    number: int


def _newest(library: str, versions: list[_Version]) -> tuple[int, ...] | None:
    """Return the highest needed symbol version with the prefix `library`, such as (2, 28) for GLIBC, or None."""
    numbers = (found[1] for v in versions if (found := re.fullmatch(rf"{library}_(\d+(\.\d+)+)", v.name)))
    return max((tuple(map(int, text.split("."))) for text in numbers), default=None)


class _ElfReader:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.elf = Headers(blob)
        self.order = self.elf.order
        self.segments = self.elf.segments
        headers = self.elf.sections
        for segment in self.segments:
            if segment.p_filesz:
                blob.require(segment.p_offset, segment.p_filesz, "a segment")
        self.loads = [segment for segment in self.segments if segment.p_type == "PT_LOAD"]
        stored = [segment for segment in self.loads if segment.p_filesz]
        self.parts = {s: ImageSection("", s.p_vaddr, blob.part(s.p_offset, s.p_filesz)) for s in stored}
        self._from_address = partial(from_address, list(self.parts.values()), what="segment")
        self.headers = headers
        names = self._content(headers[self.elf.names_index]) if headers else None
        present = [h for h in headers if h.sh_type not in ("SHT_NULL", "SHT_NOBITS")]
        self.sections = [(names.text(h.sh_name, 256), h, self._content(h)) for h in present if names]
        self.named = {name: content for name, _, content in self.sections}
        fields = (field.split(":") for field in _SYMBOL_FIELDS[self.elf.bits].split())
        self.symbol_type = np.dtype([(name, self.order + kind) for name, kind in fields])

    def _content(self, header: Any) -> Blob:
        return self.blob.part(header.sh_offset, header.sh_size, "a section")

    def _segment(self, kind: str) -> Any:
        return next((segment for segment in self.segments if segment.p_type == kind and segment.p_filesz), None)

    def image(self) -> Image:
        machine = self.elf.machine
        arch = _MACHINES.get(machine, f"machine-{machine}")
        arch += {("ppc64", "<"): "le", ("aarch64", ">"): "_be"}.get((arch, self.order), "")
        image = Image("elf", arch, self._kind(arch), "linux", self.blob.size)
        if image.kind == "device":
            return image
        debug_size = sum(part.size for name, part in self.named.items() if name.startswith((".debug_", ".zdebug_")))
        image.symbols = Symbols(bool({".debug_info", ".zdebug_info"} & self.named.keys()), self._build_id(), debug_size)
        if image.kind == "symbols":
            return image
        image.code, image.data = self._code_and_data(image.kind == "object")
        image.compiler_notes = b"\0".join(
            content.peek(0, 1 << 20)
            for name, header, content in self.sections
            if name in (".comment", ".GCC.command.line", ".debug_str") and not header.sh_flags & _COMPRESSED
        )
        if image.kind != "object":
            tags = self.elf.dynamic_tags()
            symbols = self._dynamic_symbols(tags)
            image.linkage, image.entry_points, modules = self._dynamic(tags, symbols)
            image.layout = self._layout(arch)
            image.loaded = self._loaded_view(tags, symbols, modules)
            image.function_starts, image.function_ends = self._functions(image.code)
            image.origins = self._origins
            image.units = cache(lambda: dwarf.units(self.named, self._dwarf))
        return image

    def _kind(self, arch: str) -> str:
        if arch in ("cuda", "amdgpu"):
            return "device"
        if self.elf.file_type not in ("ET_EXEC", "ET_DYN") or arch == "bpf":
            return "object"
        code = [header for header in self.headers if header.sh_flags & _EXECUTABLE]
        if code and all(header.sh_type == "SHT_NOBITS" for header in code):
            return "symbols"
        if not self.loads:
            raise MalformedError("damaged: it has no loadable segment")
        return "executable" if self.elf.file_type == "ET_EXEC" or self._segment("PT_INTERP") else "library"

    def _code_and_data(self, relocatable: bool) -> tuple[list[ImageSection], list[ImageSection]]:
        """Return the code sections and the data sections, without linker stubs and unwind tables.

        If no section holds code, the loadable segments are used.
        """
        code: list[ImageSection] = []
        data: list[ImageSection] = []
        for name, header, content in self.sections:
            if header.sh_flags & _ALLOC and header.sh_type == "SHT_PROGBITS" and not _LINKER_STUBS.fullmatch(name):
                section = ImageSection(name, header.sh_offset if relocatable else header.sh_addr, content)
                if header.sh_flags & _EXECUTABLE:
                    code.append(section)
                elif not name.startswith((".eh_frame", ".gcc_except")):
                    data.append(section)
        if code:
            return code, data
        # Without section headers, the loader's view is all there is.
        code = [part for segment, part in self.parts.items() if segment.p_flags & _RUNS]
        return code, [*data, *self.parts.values()]

    def _build_id(self) -> str | None:
        note = self.named.get(".note.gnu.build-id")
        return note.read(16, note.unpack(self.order + "I", 4)[0]).hex() if note else None

    def _layout(self, arch: str) -> Layout:
        stack = next((segment for segment in self.segments if segment.p_type == "PT_GNU_STACK"), None)
        return Layout(
            # Where nothing is stated, x86's old default holds.
            executable_stack=bool(stack.p_flags & _RUNS) if stack else arch in ("x86", "x86_64"),
            fits_large_pages=all((segment.p_vaddr - segment.p_offset) % _LARGE_PAGE == 0 for segment in self.loads),
            alignment=min((segment.p_align for segment in self.loads), default=None),
            is_for_android=".note.android.ident" in self.named,
        )

    def _loaded_view(self, tags: dict[str, list[int]], symbols: NDArray[Any], modules: dict[str, int]) -> Loaded:
        """Return the file as the loader leaves it in memory: its relocated pointers, constructors and entry point."""
        read = partial(read_at, list(self.parts.values()))
        size = self.elf.bits // 8
        pairs = (("DT_RELA", "DT_RELASZ"), ("DT_JMPREL", "DT_PLTRELSZ")) if size == 8 and self.order == "<" else ()
        tables = [
            self._from_address(tags[at][0]).part(0, tags[n][0])
            for at, n in pairs
            if at in tags and any(tags.get(n, ()))
        ]
        relocations = Relocations(tables, symbols, read, size)
        arrays = [(h.sh_addr, h.sh_size) for name, h, _ in self.sections if name in (".init_array", ".ctors")]
        arrays = arrays or list(zip(tags.get("DT_INIT_ARRAY", ()), tags.get("DT_INIT_ARRAYSZ", ()), strict=False))

        def constructors() -> list[int]:
            places = [at + size * n for at, length in arrays for n in range(min(length // size, _MAX_CONSTRUCTORS))]
            return [*tags.get("DT_INIT", ()), *relocations.pointers(np.array(places, np.int64)).tolist()]

        def ways_to(name: str) -> list[int]:
            strings = self._from_address(tags["DT_STRTAB"][0]).part(0, tags["DT_STRSZ"][0])
            offsets = list(islice(strings.find_all(f"{name}\0".encode()), 100))
            return relocations.places_of(np.flatnonzero(among(symbols["name"], offsets)))

        stubs = (range(h.sh_addr, h.sh_addr + h.sh_size) for name, h, _ in self.sections if name.startswith(".plt"))
        return Loaded(
            read=read,
            pointers=relocations.pointers,
            constructors=constructors,
            entry=self.elf.entry or None,
            modules=modules,
            stubs=tuple(stubs),
            declared_level=self._declared_level(),
            has_resolvers=relocations.has_resolvers(),
            ways_to=ways_to,
        )

    def _declared_level(self) -> str | None:
        """Return "x86-64-v3" or "x86-64-v4" if the GNU property note requires that level, or else None."""
        note = self.named[".note.gnu.property"].peek(0, 1024) if ".note.gnu.property" in self.named else b""
        level = int.from_bytes(note.partition(_ISA_NEEDED)[2][:1], "little").bit_length()
        return f"x86-64-v{level}" if level in (3, 4) else None

    def _dynamic(self, tags: dict[str, list[int]], symbols: NDArray[Any]) -> tuple[Linkage, Addresses, dict[str, int]]:
        """Return the linkage from the dynamic section, the exported functions' addresses, and each PyInit_ address."""
        if "DT_STRTAB" not in tags:
            return Linkage(), NO_ADDRESSES, {}
        table = self._from_address(tags["DT_STRTAB"][0]).read(0, tags["DT_STRSZ"][0])
        strings = Blob.of(table)

        def texts(tag: str) -> list[str]:
            return [strings.text(offset, 1 << 16) for offset in tags.get(tag, ())]

        defined = symbols["section"] != 0
        binding = symbols["info"] >> 4
        # The name of each symbol version is listed too, as an absolute symbol with no value.
        names_a_version = (symbols["section"] == _ABSOLUTE) & (symbols["value"] == 0)
        exported = symbols[defined & ~names_a_version & (binding != _LOCAL) & (symbols["other"] & 3 != 2)]
        imported = ~defined & (binding == _GLOBAL)
        imported_names = symbols["name"][imported]
        entry_points = exported["value"][exported["info"] & 15 == _FUNCTION].astype(np.int64)
        versions = self._needed_versions(tags, strings)
        # A versioned symbol was in its library when this was linked. Only the package's own can have changed since.
        library_of = self._version_indexes(tags, len(symbols))[imported]
        groups: dict[str | None, Any] = {None: library_of < 2}
        for library in dict.fromkeys(version.library for version in versions):
            groups[library] = among(library_of, [v.number for v in versions if v.library == library])
        linkage = Linkage(
            needs=tuple(map(Need, texts("DT_NEEDED"))),
            search_paths=tuple(part for text in texts("DT_RUNPATH") or texts("DT_RPATH") for part in text.split(":")),
            inherits_search_paths="DT_RUNPATH" not in tags,
            own_name=next(iter(texts("DT_SONAME")), None),
            exports=NameTable.at(table, exported["name"]),
            # The few imports are quicker to search when they are copied out from among the exports.
            imports=NameTable.of(NameTable.at(table, imported_names).starting_with("")),
            glibc=_newest("GLIBC", versions),
            libstdcxx=_newest("GLIBCXX", versions),
            wanted=tuple(Wanted(name, NameTable.at(table, imported_names[rows])) for name, rows in groups.items()),
        )
        starters = exported[among(exported["name"], list(islice(strings.find_all(b"PyInit_"), 1000)))]
        return linkage, entry_points, {strings.text(int(row["name"])): int(row["value"]) for row in starters}

    def _version_indexes(self, tags: dict[str, list[int]], count: int) -> NDArray[Any]:
        """Return the version index of each dynamic symbol, or zeros if symbols are not versioned."""
        if "DT_VERSYM" not in tags:
            return np.zeros(count, np.uint16)
        return np.asarray(self._from_address(tags["DT_VERSYM"][0]).array(self.order + "u2", 0, count) & 0x7FFF)

    def _dynamic_symbols(self, tags: dict[str, list[int]]) -> NDArray[Any]:
        if self.sections or "DT_SYMTAB" not in tags or "DT_STRTAB" not in tags:
            return self._symbol_table("SHT_DYNSYM")[0]
        count = next(self._with_pyelftools().iter_segments("PT_DYNAMIC")).num_symbols()
        return self._from_address(tags["DT_SYMTAB"][0]).array(self.symbol_type, 0, count)

    def _symbol_table(self, kind: str) -> tuple[NDArray[Any], Blob]:
        """Return the symbols and the string table of the section of type `kind`. Both are empty if there is none."""
        for _, header, content in self.sections:
            if header.sh_type == kind:
                symbols = content.array(self.symbol_type, 0, content.size // self.symbol_type.itemsize)
                return symbols, self._content(self.headers[header.sh_link])
        return np.zeros(0, self.symbol_type), Blob.of(b"")

    def _needed_versions(self, tags: dict[str, list[int]], strings: Blob) -> list[_Version]:
        """Return the symbol versions that the file needs from each library, except for weak ones."""
        versions = []
        at = 0
        for _ in range(min(tags.get("DT_VERNEEDNUM", [0])[0], 1000)):
            table = self._from_address(tags["DT_VERNEED"][0])
            count, library, first, following = table.unpack(self.order + "2xHIII", at)
            entry = at + first
            library_name = strings.text(library)
            for _ in range(min(count, 200)):
                flags, index, name, step = table.unpack(self.order + "4xHHII", entry)
                if not flags & _WEAK_VERSION:
                    text = strings.text(name)
                    versions.append(_Version(library_name, _GLIBC_FEATURES.get(text, text), index))
                entry += step
            at += following
        return versions

    def _functions(self, code: list[ImageSection]) -> tuple[Addresses, Addresses]:
        """Return the start and end address of each function, from the unwind table or also from the symbols."""
        starts, sizes = self._unwind_table()
        # Where the unwind table is missing or partial, symbols know more.
        if sizes.sum() * 2 < sum(section.content.size for section in code):
            for kind in ("SHT_SYMTAB", "SHT_DYNSYM"):
                symbols = self._symbol_table(kind)[0]
                symbols = symbols[(symbols["info"] & 15 == _FUNCTION) & (symbols["size"] > 0)]
                starts = np.append(starts, symbols["value"].astype(np.int64))
                sizes = np.append(sizes, symbols["size"].astype(np.int64))
        return starts, starts + sizes

    def _unwind_table(self) -> tuple[Addresses, Addresses]:
        """Return the start address and the size of each function that .eh_frame_hdr lists."""
        segment = self._segment("PT_GNU_EH_FRAME")
        # Every linker writes the search table with these encodings.
        if not segment or self.blob.peek(segment.p_offset, 4) != b"\x01\x1b\x03\x3b" or self.order == ">":
            return NO_ADDRESSES, NO_ADDRESSES
        count = self.blob.unpack("<I", segment.p_offset + 8)[0]
        if not count:
            return NO_ADDRESSES, NO_ADDRESSES
        pairs = self.blob.array("<i4", segment.p_offset + 12, count * 2).astype(np.int64) + segment.p_vaddr
        starts, entries = pairs[0::2], pairs[1::2]
        first = int(entries.min())
        words = self._from_address(first).array("<i4", 0, (int(entries.max()) - first) // 4 + 4)
        sizes = words[(entries - first) // 4 + 3].astype(np.int64)
        return starts[sizes > 0], sizes[sizes > 0]

    def _origins(self, addresses: Sequence[int]) -> dict[int, Origin]:
        """Map each function address to its name and source file, as far as the symbol tables give them."""
        names: dict[int, str] = {}
        files: dict[int, str] = {}
        for kind in ("SHT_DYNSYM", "SHT_SYMTAB"):
            symbols, strings = self._symbol_table(kind)
            file_rows = np.flatnonzero(symbols["info"] & 15 == _FILE)
            wanted = among(symbols["value"], addresses) & (symbols["info"] & 15 == _FUNCTION)
            for row in np.flatnonzero(wanted):
                address = int(symbols["value"][row])
                names[address] = strings.text(int(symbols["name"][row]))
                # A source file's local symbols follow its name.
                if symbols["info"][row] >> 4 == _LOCAL and (index := np.searchsorted(file_rows, row)):
                    files[address] = strings.text(int(symbols["name"][file_rows[index - 1]]))
        return {address: Origin(names.get(address), files.get(address) or None) for address in addresses}

    def _dwarf(self) -> Any:
        return self._with_pyelftools().get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    def _with_pyelftools(self) -> Any:
        from elftools.elf.elffile import ELFFile

        return ELFFile(self.blob.stream())
