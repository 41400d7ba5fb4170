"""Instructions, reduced to where they lead and what they need. Each processor's reader produces them."""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import Addresses

Bytes = NDArray[np.uint8]


class Flow(Enum):
    """The way in which control leaves an instruction. ON means that it goes on to the next one."""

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
    """One decoded instruction: its control flow, its target, and the extension that it needs."""

    address: int
    size: int
    flow: Flow = Flow.ON
    target: int = 0
    """The address that the instruction leads to or, if it only goes on, the address that it takes."""
    via_pointer: bool = False
    """Whether `target` is only the place where the real target is stored."""
    feature: str | None = None
    """The extension that the instruction needs."""
    habit: str | None = None
    """The habit that this is an example of: of its newer way if it needs an extension, or else of the older."""
    asks_cpu: bool = False
    name: str = ""


class Calls(NamedTuple):
    """The places that look like a call or a jump, found without decoding, as parallel arrays."""

    positions: Addresses
    distances: Addresses
    """The distance from each position to its target."""
    via_pointer: NDArray[np.bool_]


class Habit(NamedTuple):
    """An operation that compilers do in a newer way with an extension, and in an older way without it."""

    feature: str
    title: str
    newer: Callable[[Bytes], Addresses]
    older: Callable[[Bytes], Addresses]
    """Returns the offsets at which the older way seems to be used, as `newer` does for the newer way."""
    fewest: int
    """The smallest number of functions with the newer way that counts as evidence."""
    is_rare: bool = False


class InstructionSet(NamedTuple):
    """One architecture's instruction reader and byte pattern searches."""

    read: Callable[[bytes, int], Iterator[Instruction]]
    """Yields the instructions of code that lies at an address."""
    newer: Callable[[Bytes], Addresses]
    """Returns the offsets at which instructions above the baseline seem to be."""
    habits: dict[str, Habit]
    calls: Callable[[Bytes], Calls]
    stub_jumps: Callable[[Bytes, int], tuple[Addresses, Addresses]]
    """Returns the addresses of the linker's stubs in code at an address, and of the pointers they jump through."""
    questions: Callable[[Bytes], Addresses]
    """Returns the offsets at which the code seems to ask the processor what it can do."""
    count_vectors: Callable[[Bytes], dict[str, int]]
    """Returns the number of instructions of each vector extension that the code seems to have."""
