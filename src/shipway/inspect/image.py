"""What the ELF, PE and Mach-O readers have in common: a binary, ready to be judged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from shipway.inspect.blob import NO_ADDRESSES, Addresses, Blob
from shipway.inspect.facts import Linkage, Symbols


@dataclass(frozen=True)
class Section:
    name: str
    address: int
    content: Blob


@dataclass(frozen=True)
class Origin:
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
