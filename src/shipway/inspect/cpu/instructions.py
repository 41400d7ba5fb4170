"""One instruction, reduced to where it leads and what it needs. Each processor's reader produces these."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import Addresses

Bytes = NDArray[np.uint8]


class Flow(Enum):
    ON = auto()
    PADDING = auto()
    CALL = auto()
    JUMP = auto()
    CHECK = auto()
    """A branch on a null pointer or an error code, which says nothing about the processor."""
    CHOICE = auto()
    """Any other branch. It could be a test of the processor."""
    END = auto()
    """A return, a trap, or a jump to somewhere unknown."""
    DATA = auto()


class Instruction(NamedTuple):
    address: int
    size: int
    flow: Flow = Flow.ON
    target: int = 0
    """Where it leads or, if it only goes on, the address that it takes."""
    via_pointer: bool = False
    """`target` is where the real target is stored."""
    feature: str | None = None
    """The extension that it needs."""
    habit: str | None = None
    """What it is an example of: the newer way if it needs an extension, or else the older."""
    asks_cpu: bool = False
    name: str = ""


class Calls(NamedTuple):
    """Whatever looks like a call or a jump, found without decoding."""

    positions: Addresses
    distances: Addresses
    """From the position to the target."""
    via_pointer: NDArray[np.bool_]


class Habit(NamedTuple):
    """Something that compilers do in one way with an extension, and in another without."""

    feature: str
    title: str
    newer: Callable[[Bytes], Addresses]
    older: Callable[[Bytes], Addresses]
    """Both find where instructions of that way seem to be."""
    fewest: int
    """Fewer functions than this say too little."""
    is_rare: bool = False


class InstructionSet(NamedTuple):
    read: Callable[[bytes, int], Iterator[Instruction]]
    """The instructions of code that lies at an address."""
    newer: Callable[[Bytes], Addresses]
    """Where instructions above the baseline seem to be."""
    habits: dict[str, Habit]
    calls: Callable[[Bytes], Calls]
    stub_jumps: Callable[[Bytes, int], tuple[Addresses, Addresses]]
    """Where the linker's stubs at an address read their targets, and from where."""
    questions: Callable[[Bytes], Addresses]
    """Where the processor seems to be asked what it can do."""
