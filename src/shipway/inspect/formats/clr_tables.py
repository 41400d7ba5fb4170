"""The metadata tables of a .NET assembly (ECMA-335, partition II), as arrays.

dnfile builds an object for every row, which takes seconds on a large assembly.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import Blob, MalformedError

# The tables are listed in file order. A column is a width in bytes, a heap (s, g, b), a table, or a coded index.
_LAYOUTS = """
Module 2 s g g g; TypeRef ResolutionScope s s; TypeDef 4 s s TypeDefOrRef Field MethodDef; FieldPtr Field;
Field 2 s b; MethodPtr MethodDef; MethodDef 4 2 2 s b Param; ParamPtr Param; Param 2 2 s;
InterfaceImpl TypeDef TypeDefOrRef; MemberRef MemberRefParent s b; Constant 2 HasConstant b;
CustomAttribute HasCustomAttribute CustomAttributeType b; FieldMarshal HasFieldMarshal b;
DeclSecurity 2 HasDeclSecurity b; ClassLayout 2 4 TypeDef; FieldLayout 4 Field; StandAloneSig b;
EventMap TypeDef Event; EventPtr Event; Event 2 s TypeDefOrRef; PropertyMap TypeDef Property; PropertyPtr Property;
Property 2 s b; MethodSemantics 2 MethodDef HasSemantics; MethodImpl TypeDef MethodDefOrRef MethodDefOrRef;
ModuleRef s; TypeSpec b; ImplMap 2 MemberForwarded s ModuleRef; FieldRVA 4 Field; EncLog 4 4; EncMap 4;
Assembly 4 2 2 2 2 4 b s s; AssemblyProcessor 4; AssemblyOS 4 4 4; AssemblyRef 2 2 2 2 4 b s s b
"""
_COLUMNS = {name: columns for name, *columns in map(str.split, _LAYOUTS.split(";"))}
_LATER_TABLES = """AssemblyRefProcessor AssemblyRefOS File ExportedType
ManifestResource NestedClass GenericParam MethodSpec GenericParamConstraint"""
_TABLES = [*_COLUMNS, *_LATER_TABLES.split()]
_CODED_INDEXES = {
    "TypeDefOrRef": "TypeDef TypeRef TypeSpec",
    "HasConstant": "Field Param Property",
    "HasCustomAttribute": """MethodDef Field TypeRef TypeDef Param InterfaceImpl MemberRef Module DeclSecurity Property
        Event StandAloneSig ModuleRef TypeSpec Assembly AssemblyRef File ExportedType ManifestResource GenericParam
        GenericParamConstraint MethodSpec""",
    "HasFieldMarshal": "Field Param",
    "HasDeclSecurity": "TypeDef MethodDef Assembly",
    "MemberRefParent": "TypeDef TypeRef ModuleRef MethodDef TypeSpec",
    "HasSemantics": "Event Property",
    "MethodDefOrRef": "MethodDef MemberRef",
    "MemberForwarded": "Field MethodDef",
    "CustomAttributeType": "- - MethodDef MemberRef -",
    "ResolutionScope": "Module ModuleRef AssemblyRef TypeRef",
}
MAGIC = b"BSJB"


def streams(metadata: Blob) -> dict[str, Blob]:
    """Return the streams of a .NET metadata block by name, such as "#Strings" and "#~"."""
    if metadata.peek(0, 4) != MAGIC:
        raise MalformedError("damaged: its .NET metadata has no signature")
    at = 16 + metadata.unpack("<I", 12)[0]
    count = metadata.unpack("<2xH", at)[0]
    found = dict[str, Blob]()
    at += 4
    for _ in range(count):
        offset, size = metadata.unpack("<II", at)
        name = metadata.text(at + 8, 32)
        found.setdefault(name, metadata.part(offset, size, f"the metadata stream {name}"))
        at += 8 + (len(name) + 4) // 4 * 4
    return found


class Tables:
    def __init__(self, metadata: Blob) -> None:
        found = streams(metadata)
        if not (stream := found.get("#~") or found.get("#-")) or "#Strings" not in found:
            raise MalformedError("damaged: its .NET metadata has no tables")
        self._strings = found["#Strings"]
        self._blobs = found.get("#Blob", Blob.of(b"\0"))
        self._wide_heaps, present = stream.unpack("<6xBxQ", 0)
        numbers = [number for number in range(64) if present >> number & 1]
        counts = dict(zip(numbers, stream.unpack(f"<{len(numbers)}I", 24), strict=True))
        self._counts = {name: counts.get(number, 0) for number, name in enumerate(_TABLES)}
        self._tables: dict[str, tuple[Blob, np.dtype[Any]]] = {}
        at = 24 + 4 * len(numbers) + (4 if self._wide_heaps & 0x40 else 0)
        for name, columns in _COLUMNS.items():
            row = np.dtype([(f"c{index}", f"<u{self._width(column)}") for index, column in enumerate(columns)])
            self._tables[name] = stream.part(at, self._counts[name] * row.itemsize, f"the {name} table"), row
            at += self._counts[name] * row.itemsize

    def _width(self, column: str) -> int:
        """Return a column's width in bytes, which for an index depends on the size of its heap or tables."""
        if column.isdigit():
            return int(column)
        if column in ("s", "g", "b"):
            return 4 if self._wide_heaps >> "sgb".index(column) & 1 else 2
        targets = _CODED_INDEXES.get(column, column).split()
        rows = max(self._counts.get(target, 0) for target in targets)
        return 4 if rows >= 1 << 16 - (len(targets) - 1).bit_length() else 2

    def all(self, table: str) -> NDArray[Any]:
        """Return every row of a table, as a numpy array whose columns are named c0, c1 and so on."""
        content, row = self._tables[table]
        return content.array(row, 0, self._counts[table])

    def row(self, table: str, number: int) -> tuple[int, ...]:
        """Return the values in one row of a table. Rows are numbered from 1."""
        content, row = self._tables[table]
        return tuple(content.array(row, (number - 1) * row.itemsize, 1)[0].tolist())

    @staticmethod
    def decode(coded_index: str, value: int) -> tuple[str, int]:
        """Split the value of a coded index into the name of the table that it points to, and the row number."""
        targets = _CODED_INDEXES[coded_index].split()
        bits = (len(targets) - 1).bit_length()
        tag = value & (1 << bits) - 1
        return targets[tag] if tag < len(targets) else "-", value >> bits

    def has_string(self, text: str) -> bool:
        """Return whether a string in the #Strings heap is `text`, or ends with it."""
        return self._strings.holds(text.encode() + b"\0")

    def string(self, offset: int) -> str:
        return self._strings.text(offset)

    def blob(self, offset: int) -> bytes:
        """Return the entry at an offset in the #Blob heap, without its length prefix."""
        first = self._blobs.read(offset, 1)[0]
        width = 1 if first < 0x80 else 2 if first < 0xC0 else 4
        size = int.from_bytes(self._blobs.read(offset, width), "big") & {1: 0x7F, 2: 0x3FFF, 4: 0x1FFFFFFF}[width]
        return self._blobs.read(offset + width, size)
