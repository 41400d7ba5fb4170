"""What the ELF, PE and Mach-O readers have in common: a binary, ready to be judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob
from shipway.inspect.facts import Layout, Linkage, Symbols


class Section(NamedTuple):
    name: str
    address: int
    content: Blob


def read_at(sections: Sequence[Section], address: int, size: int) -> bytes:
    for section in sections:
        if 0 <= address - section.address < section.content.size:
            return section.content.peek(address - section.address, size)
    return b""


def stored_pointers(read: Callable[[int, int], bytes], size: int, places: Addresses) -> Addresses:
    return np.array([int.from_bytes(read(at, size), "little", signed=True) for at in places.tolist()], np.int64)


class Origin(NamedTuple):
    """What a binary remembers about one function."""

    name: str | None = None
    source: str | None = None
    level: str | None = None
    """The optimization level that the compiler recorded for the source file."""


@dataclass(frozen=True)
class Unit:
    """A stretch of code from one source file, as debug info describes it."""

    start: int
    size: int
    source: str
    producer: str
    """The compiler's name and, from some compilers, its flags."""


@dataclass(frozen=True)
class Loaded:
    """A binary as the loader leaves it in memory."""

    read: Callable[[int, int], bytes] = lambda address, size: b""
    """Fewer bytes, or none, where the file has no more."""
    pointers: Callable[[Addresses], Addresses] = np.zeros_like
    """What these places point to. 0 for whatever lies in another binary."""
    constructors: Callable[[], list[int]] = list
    """The functions that the loader or the C runtime calls before all others."""
    entry: int | None = None
    modules: dict[str, int] = field(default_factory=dict)
    """Each PyInit_ function."""
    stubs: tuple[range, ...] = ()
    """The linker's jumps to functions that another library could replace."""
    declared_level: str | None = None
    """The processor that its header asks for."""
    has_resolvers: bool = False
    """The loader lets it choose between functions."""


@dataclass
class Image:
    format: str
    arch: str
    kind: str
    os: str | None
    size: int
    code: list[Section] = field(default_factory=list)
    data: list[Section] = field(default_factory=list)
    function_starts: Addresses = field(default_factory=NO_ADDRESSES.copy)
    function_ends: Addresses | None = None
    """None where each function runs up to the next."""
    entry_points: Addresses = field(default_factory=NO_ADDRESSES.copy)
    """The addresses of exported functions."""
    linkage: Linkage = field(default_factory=Linkage)
    symbols: Symbols = field(default_factory=Symbols)
    compiler_notes: bytes = b""
    """Text in which the compilers name themselves and their flags."""
    origins: Callable[[Sequence[int]], dict[int, Origin]] = lambda addresses: {}
    units: Callable[[], list[Unit]] = list
    clr_metadata: Blob | None = None
    ready_to_run: bool = False
    layout: Layout = field(default_factory=Layout)
    loaded: Loaded = field(default_factory=Loaded)
