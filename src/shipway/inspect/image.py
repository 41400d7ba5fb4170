"""The parsed form of a binary, which the ELF, PE and Mach-O readers all produce."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob, MalformedError
from shipway.inspect.facts import Layout, Linkage, Symbols


class ImageSection(NamedTuple):
    """A named stretch of a binary, and the address at which it is loaded."""

    name: str
    address: int
    content: Blob


def read_at(sections: Sequence[ImageSection], address: int, size: int) -> bytes:
    """Return up to `size` bytes at a virtual address, or no bytes if none of the sections holds that address."""
    for section in sections:
        if 0 <= address - section.address < section.content.size:
            return section.content.peek(address - section.address, size)
    return b""


def from_address(sections: Sequence[ImageSection], address: int, what: str) -> Blob:
    """Return the bytes from a virtual address to the end of its section. Raise MalformedError if it is in no `what`."""
    for section in sections:
        if 0 <= (skip := address - section.address) < section.content.size:
            return section.content.part(skip, section.content.size - skip)
    raise MalformedError(f"damaged: the address {address:#x} lies in no {what}")


def stored_pointers(read: Callable[[int, int], bytes], size: int, places: Addresses) -> Addresses:
    """Return the signed little-endian integer of `size` bytes that is stored at each address in `places`."""
    return np.array([int.from_bytes(read(at, size), "little", signed=True) for at in places.tolist()], np.int64)


class Origin(NamedTuple):
    """A function's name, source file and optimization level, as far as the binary records them."""

    name: str | None = None
    source: str | None = None
    level: str | None = None
    """The optimization level that the compiler recorded for the source file."""


class Unit(NamedTuple):
    """A stretch of code from one source file, as debug info describes it."""

    start: int
    size: int
    source: str
    producer: str
    """The compiler's name and, from some compilers, its flags."""


class Loaded(NamedTuple):
    """A binary as the loader leaves it in memory."""

    read: Callable[[int, int], bytes] = lambda address, size: b""
    """Returns the bytes at an address, given a size. It returns fewer, or none, where the file has no more."""
    pointers: Callable[[Addresses], Addresses] = np.zeros_like
    """Returns the target of the pointer at each address, or 0 for a target in another binary."""
    constructors: Callable[[], list[int]] = list
    """Returns the addresses of the functions that the loader or the C runtime calls before all others."""
    entry: int | None = None
    modules: Mapping[str, int] = {}
    """The address of each PyInit_ function, by its name."""
    stubs: tuple[range, ...] = ()
    """The address ranges of the linker's jumps (the PLT) to functions that another library could replace."""
    declared_level: str | None = None
    """The processor level that the header asks for, such as "x86-64-v3"."""
    has_resolvers: bool = False
    """Whether the binary has ifunc resolvers, with which it chooses between functions at load time."""
    ways_to: Callable[[str], list[int]] = lambda name: []
    """Returns the addresses of the pointers or stubs through which the code calls the import of this name."""


@dataclass
class Image:
    """A parsed binary, or one slice of a universal one, in a form that is the same for every format."""

    format: str
    arch: str
    kind: str
    os: str | None
    size: int
    code: list[ImageSection] = field(default_factory=list)
    data: list[ImageSection] = field(default_factory=list)
    function_starts: Addresses = field(default_factory=NO_ADDRESSES.copy)
    function_ends: Addresses | None = None
    """The address at which each function ends, or None if each runs up to the next."""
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
