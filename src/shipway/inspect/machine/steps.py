"""Steps, which are instructions reduced to what matters for judging them. Each processor's decoder produces them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The kinds of step are plain numbers, because the loop that reads them is the hottest in shipway.
(
    COMPUTE,  # anything that only reads and writes registers
    LOAD,  # reads a stack slot
    STORE,  # writes a stack slot
    UPDATE,  # reads and writes a stack slot
    MOVE,  # copies a register
    FETCH,  # reads other memory
    ESCAPE,  # writes other memory
    ADDRESS,  # takes the address of a stack slot
    ADJUST,  # moves the stack pointer by `offset`
    SET_FRAME,  # points the frame pointer at the stack
    PASS,  # pushes a stack slot, as an argument
    ALIGN,  # padding that only an optimizer puts before a loop
    PADDING,
    FILL,  # loads the pattern with which MSVC's /RTC fills a frame, an option that needs /Od
    CALL,
    BRANCH,  # conditional, to `offset`
    JUMP,  # unconditional, to `offset`
    DISPATCH,  # jumps through a register or memory
    RETURN,
    TRAP,
    RUNTIME,  # only a compiler's own runtime has this instruction
) = range(21)


def signed(value: int, bits: int = 32) -> int:
    """Return the low `bits` bits of a value as a two's complement number."""
    value &= (1 << bits) - 1
    return value - (value >> bits - 1 << bits)


class MachineStep(NamedTuple):
    """One instruction, reduced to its kind, its registers, and the stack slot or branch target that it names."""

    kind: int
    reads: int = 0
    writes: int = 0
    """The registers written. This and `reads` are sets with one bit a register, and leave out the stack pointer."""
    offset: int = 0
    width: int = 0
    """The slot's size. It is negative for a vector register, and 0 where memory is the only way to move the value."""
    via_frame_pointer: bool = False


class Accesses(NamedTuple):
    """The instructions that seem to use a stack slot, found without decoding, as parallel arrays."""

    positions: NDArray[np.int64]
    slots: NDArray[np.integer]
    stores: NDArray[np.bool_]
    loads: NDArray[np.bool_]
    """Whether the access is a load that does not come straight after a call."""
    long_lived: NDArray[np.bool_]
    """Whether the register is callee-saved, and so survives calls."""


class Processor(NamedTuple):
    """A processor's decoder, byte pattern searches and calling convention, as the judge needs them."""

    decode: Callable[[bytes, int], tuple[list[int], list[MachineStep]]]
    """Returns the offsets and steps of the code's instructions, up to a limit. Branch targets are offsets too."""
    accesses: Callable[[NDArray[np.uint8]], Accesses]
    find_starts: Callable[[NDArray[np.uint8]], NDArray[np.int64]]
    """Returns the offsets at which functions seem to start, for code that no table covers."""
    frame_pointer: int
    arguments: int
    results: int
    """The registers in which a call returns its result."""
    accumulators: int
    """Registers that even unoptimized code keeps from one block to the next."""
    long_lived: int
    """The callee-saved registers, which survive calls."""
    idle_jump: re.Pattern[bytes]
    """A pattern for a jump to the very next instruction."""
    stack_arguments: bool = False
    never_arguments: int = 0
    kept_arguments: Callable[[NDArray[np.uint8]], NDArray[np.int64]] | None = None
    """Returns the offsets at which an argument seems to be moved into a callee-saved register."""
    optimized_opening: re.Pattern[bytes] | None = None
    """A pattern for first instructions that no unoptimized function has."""
