"""Read what a .NET assembly tells the JIT, and which native functions it calls."""

from collections.abc import Iterator

import numpy as np

from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import ManagedCode, PInvoke, Verdict
from shipway.inspect.formats.clr_tables import Tables

_THE_ASSEMBLY, _THE_MODULE = 1 << 5 | 14, 1 << 5 | 7
_DISABLE_OPTIMIZATIONS = 0x100
_EXACT_SPELLING, _CHARSET, _UNICODE_CHARSETS = 0x1, 0x6, (0x4, 0x6)
_DEBUGGABLE = "System.Diagnostics.DebuggableAttribute"


def read(metadata: Blob) -> ManagedCode:
    """Read from a .NET assembly's metadata whether it lets the JIT optimize, its P/Invokes and its references."""
    reader = _AssemblyReader(Tables(metadata))
    attributes = list(reader.attributes())
    values = dict(attributes)
    reference = "System.Runtime.CompilerServices.ReferenceAssemblyAttribute" in values
    pinvokes = () if reference else tuple(reader.pinvokes())
    # The runtime compiles a stub for each P/Invoke, as the assembly tells it to.
    runs_code = not reference and bool(pinvokes or reader.methods["c0"].any())
    settings = [_debuggable(value) for name, value in attributes if name == _DEBUGGABLE]
    disabled, evidence = max(settings, default=(False, "no DebuggableAttribute, so the JIT optimizes"))
    if not runs_code:
        evidence += "; it has no code that runs"
    named = values.get("System.Reflection.AssemblyConfigurationAttribute", b"")
    configuration = named[3 : 3 + named[2]].decode(errors="replace") if len(named) > 3 and named[2] < 0x80 else None
    resolves = bool(pinvokes) and reader.tables.has_string("SetDllImportResolver")
    verdict: Verdict = "unoptimized" if disabled else "optimized"
    asserts = runs_code and reader.calls("System.Diagnostics.Debug", "Assert")
    native_library = "System.Runtime.InteropServices.NativeLibrary"
    looks_up = runs_code and any(reader.calls(native_library, name) for name in ("GetExport", "TryGetExport"))
    looks_up |= any(call.entry_point in ("dlsym", "GetProcAddress") for call in pinvokes)
    return ManagedCode(
        verdict, evidence, runs_code, configuration or None, pinvokes, reader.references(), resolves, asserts, looks_up
    )


def _debuggable(value: bytes) -> tuple[bool, str]:
    """Return whether a DebuggableAttribute's arguments disable optimization, and a sentence of evidence."""
    # The arguments lie between a two-byte prolog and a two-byte count: two booleans, or a four-byte mode.
    if len(value) == 6:
        return bool(value[3]), f"DebuggableAttribute has isJITOptimizerDisabled={str(bool(value[3])).lower()}"
    if len(value) < 8:
        raise MalformedError("damaged: its DebuggableAttribute is cut short")
    modes = int.from_bytes(value[2:6], "little")
    disabled = bool(modes & _DISABLE_OPTIMIZATIONS)
    return disabled, f"DebuggableAttribute {'sets' if disabled else 'does not set'} DisableOptimizations ({modes:#x})"


class _AssemblyReader:
    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.methods = tables.all("MethodDef")
        self.first_methods = tables.all("TypeDef")["c5"].astype(np.int64)

    def attributes(self) -> Iterator[tuple[str, bytes]]:
        """Yield the type name and the encoded arguments of each custom attribute on the assembly."""
        rows = self.tables.all("CustomAttribute")
        owner = _THE_ASSEMBLY if len(self.tables.all("Assembly")) else _THE_MODULE
        for _, constructor, value in rows[rows["c0"] == owner].tolist():
            table, number = Tables.decode("CustomAttributeType", constructor)
            if table == "MemberRef":
                table, number = Tables.decode("MemberRefParent", self.tables.row(table, number)[0])
            if table == "MethodDef":
                table, number = "TypeDef", self._type_of(number)
            if table in ("TypeDef", "TypeRef"):
                yield self._type_name(table, number), self.tables.blob(value)

    def pinvokes(self) -> Iterator[PInvoke]:
        """Yield each P/Invoke that the assembly declares into a named native library."""
        for flags, member, entry_point, module in self.tables.all("ImplMap").tolist():
            table, number = Tables.decode("MemberForwarded", member)
            library = self.tables.string(self.tables.row("ModuleRef", module)[0]) if module else ""
            # C++/CLI reaches its own native code through imports that name no library.
            if table != "MethodDef" or not library:
                continue
            name = self.tables.string(self.tables.row(table, number)[3])
            # LibraryImport declares the real import as a local function, <Outer>g____PInvoke|0_0.
            name = name[1 : name.index(">")] if name.startswith("<") and ">" in name else name
            method = f"{self._type_name('TypeDef', self._type_of(number))}.{name}"
            symbol = self.tables.string(entry_point) or name
            yield PInvoke(library, symbol, method, bool(flags & _EXACT_SPELLING), flags & _CHARSET in _UNICODE_CHARSETS)

    def references(self) -> tuple[str, ...]:
        scopes = (Tables.decode("ResolutionScope", scope) for scope in set(self.tables.all("TypeRef")["c0"].tolist()))
        rows = (self.tables.row(table, number) for table, number in scopes if table == "AssemblyRef" and number)
        return tuple(sorted({self.tables.string(row[6]) for row in rows}))

    def calls(self, type_name: str, method: str) -> bool:
        """Return whether the assembly refers to `method` of the type `type_name` in another assembly."""
        if not self.tables.has_string(method):
            return False
        for parent, name, _ in self.tables.all("MemberRef").tolist():
            table, number = Tables.decode("MemberRefParent", parent)
            if (
                table == "TypeRef"
                and self.tables.string(name) == method
                and self._type_name(table, number) == type_name
            ):
                return True
        return False

    def _type_of(self, method: int) -> int:
        """Return the TypeDef row number of the type that owns a MethodDef row."""
        return int(np.searchsorted(self.first_methods, method, side="right"))

    def _type_name(self, table: str, number: int) -> str:
        _, name, namespace, *_ = self.tables.row(table, number)
        return f"{self.tables.string(namespace)}.{self.tables.string(name)}".lstrip(".")
