"""Work out where an ELF file's pointers lead once the loader has relocated them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import Addresses, Blob
from shipway.inspect.image import stored_pointers

_RELA = np.dtype([("place", "<i8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
# Each pair is x86-64's number and AArch64's.
_RELATIVE = (8, 1027)
_RESOLVED = (37, 1032)
_RESOLVER = 10


class Relocations:
    """An ELF file's RELA relocations, searchable by the address that each one patches."""

    def __init__(
        self, tables: list[Blob], symbols: NDArray[Any], read: Callable[[int, int], bytes], pointer_size: int
    ) -> None:
        self._rows = np.frombuffer(
            b"".join(table.read(0, table.size - table.size % _RELA.itemsize) for table in tables), _RELA
        )
        self._order = np.argsort(self._rows["place"], kind="stable")
        self._places = self._rows["place"][self._order]
        self._symbols = symbols
        self._read = read
        self._pointer_size = pointer_size

    def has_resolvers(self) -> bool:
        kinds = self._rows["kind"]
        return bool(any((kinds == kind).any() for kind in _RESOLVED) or (self._symbols["info"] & 15 == _RESOLVER).any())

    def places_of(self, symbols: Addresses) -> list[int]:
        """Return the addresses that the loader patches with the symbols at these indexes."""
        return list(self._rows["place"][np.isin(self._rows["symbol"], symbols)].tolist())

    def pointers(self, places: Addresses) -> Addresses:
        """Return the target of the pointer at each address after relocation, or 0 if it is in another binary."""
        targets = np.zeros(len(places), np.int64)
        relocated = np.zeros(len(places), np.bool_)
        if len(self._places):
            nearest = np.minimum(np.searchsorted(self._places, places), len(self._places) - 1)
            relocated = self._places[nearest] == places
            targets[relocated] = self._targets(self._rows[self._order[nearest[relocated]]])
        targets[~relocated] = stored_pointers(self._read, self._pointer_size, places[~relocated])
        return targets

    def _targets(self, rows: NDArray[Any]) -> Addresses:
        """Return the address that each relocation resolves to, or 0 if an import or an ifunc resolver decides it."""
        targets = np.where((rows["kind"] == _RELATIVE[0]) | (rows["kind"] == _RELATIVE[1]), rows["addend"], 0)
        if not len(self._symbols):
            return targets
        symbols = self._symbols.take(rows["symbol"], mode="clip")
        own = (symbols["section"] != 0) & (symbols["info"] & 15 != _RESOLVER)
        return np.where(own, symbols["value"].astype(np.int64) + rows["addend"], targets)
