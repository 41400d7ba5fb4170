"""One instruction, reduced to what matters for judging it. Each processor's decoder produces these."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Plain numbers, because the loop that reads them is the hottest in shipway.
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


class Step(NamedTuple):
    kind: int
    reads: int = 0
    writes: int = 0
    """Both are sets of registers, one bit each. The stack pointer is in neither."""
    offset: int = 0
    width: int = 0
    """The slot's size. It is negative for a vector register, and 0 where memory is the only way to move the value."""
    via_frame_pointer: bool = False


class Accesses(NamedTuple):
    """Whatever looks like a use of a stack slot, found without decoding."""

    positions: NDArray[np.int64]
    slots: NDArray[np.integer]
    stores: NDArray[np.bool_]
    loads: NDArray[np.bool_]
    """But for those straight after a call."""
    long_lived: NDArray[np.bool_]
    """The register is one that survives calls."""


class Processor(NamedTuple):
    decode: Callable[[bytes, int], tuple[list[int], list[Step]]]
    """The offsets and steps of at most so many instructions. Branch targets are offsets too."""
    accesses: Callable[[NDArray[np.uint8]], Accesses]
    find_starts: Callable[[NDArray[np.uint8]], NDArray[np.int64]]
    """Where functions seem to start, for code that no table covers."""
    frame_pointer: int
    arguments: int
    results: int
    """What a call leaves behind."""
    accumulators: int
    """Registers that even unoptimized code keeps from one block to the next."""
    long_lived: int
    idle_jump: re.Pattern[bytes]
    """A jump to the very next instruction."""
    stack_arguments: bool = False
    never_arguments: int = 0
    kept_arguments: Callable[[NDArray[np.uint8]], NDArray[np.int64]] | None = None
    """Where an argument seems to be moved into a register that survives calls."""
    optimized_opening: re.Pattern[bytes] | None = None
    """Matches where a function starts as no unoptimized one does."""
