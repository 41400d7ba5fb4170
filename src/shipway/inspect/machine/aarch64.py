"""Decode and screen AArch64 code. Instructions have a fixed width and regular fields, so a few masks suffice."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.machine import steps
from shipway.inspect.machine.steps import Accesses, MachineStep, Processor, signed

_SP, _FP, _LINK = 31, 29, 30
_VECTORS = 32
_CALL = MachineStep(steps.CALL)
_FAST_FAIL = 0xD43E0060
# Go functions begin with this instruction, ldr x16, [x28, 16].
_GO_STACK_CHECK = 0xF9400B90


def _bit(number: int, vector: int = 0) -> int:
    """Return a general or vector register's bit in a register set, or 0 for the link register and sp."""
    return 1 << _VECTORS + number if vector else 0 if number >= _LINK else 1 << number


def _decode(code: bytes, limit: int) -> tuple[list[int], list[MachineStep]]:
    """Decode up to `limit` AArch64 instructions, and return their offsets, with the end's, and their steps."""
    decoded = []
    for index, word in enumerate(np.frombuffer(code, "<u4", min(len(code) // 4, limit)).tolist()):
        if word >> 26 == 0b100101:
            decoded.append(_CALL)
            continue
        step = _step_of(word)
        if step.kind in (steps.BRANCH, steps.JUMP):
            step = MachineStep(step.kind, step.reads, 0, 4 * (index + step.offset))
        decoded.append(step)
    return list(range(0, 4 * len(decoded) + 1, 4)), decoded


@lru_cache(maxsize=1 << 16)
def _step_of(word: int) -> MachineStep:
    """Decode one AArch64 instruction into a step: its kind, and the registers that it reads and writes."""
    group = word >> 25 & 0xF
    if group & 0b0101 == 0b0100:
        return _memory(word)
    if group >> 1 == 0b101:
        return _control(word)
    if group >> 1 == 0b100:
        return _with_immediate(word)
    if group & 0b0111 == 0b0101:
        return _with_registers(word)
    if group & 0b0111 == 0b0111:
        return _floating_point(word)
    return MachineStep(steps.TRAP if group == 0 else steps.COMPUTE)


def _control(word: int) -> MachineStep:
    """Decode an AArch64 branch, return, exception or system instruction into a step."""
    if word >> 26 == 0b000101:
        return MachineStep(steps.JUMP, offset=signed(word, 26))
    if word >> 24 == 0x54:
        return MachineStep(steps.BRANCH, offset=signed(word >> 5, 19))
    if word >> 26 & 0x1F == 0b01101:
        return MachineStep(steps.BRANCH, _bit(word & 31), offset=signed(word >> 5, 14 if word >> 25 & 1 else 19))
    if word >> 25 == 0b1101011:
        return MachineStep(
            (steps.DISPATCH, steps.CALL, steps.RETURN, steps.RETURN)[word >> 21 & 3], _bit(word >> 5 & 31)
        )
    if word >> 24 == 0xD4:
        return MachineStep(steps.RUNTIME if word == _FAST_FAIL else steps.TRAP)
    return MachineStep(steps.FETCH, 0, _bit(word & 31)) if word >> 21 & 1 else MachineStep(steps.PADDING)


def _with_immediate(word: int) -> MachineStep:
    """Decode an AArch64 data-processing instruction with an immediate operand into a step."""
    target, source, form = word & 31, word >> 5 & 31, word >> 23 & 7
    if form == 0b010 and not word >> 29 & 1:
        amount = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
        amount = -amount if word >> 30 & 1 else amount
        if target == _SP:
            return MachineStep(steps.ADJUST, offset=amount if source == _SP else 0)
        if source in (_SP, _FP):
            kind = steps.SET_FRAME if (target, source) == (_FP, _SP) else steps.ADDRESS
            return MachineStep(kind, _bit(source), _bit(target), amount, 0, source == _FP)
    if form in (0b000, 0b001, 0b101):
        return MachineStep(steps.COMPUTE, 0, _bit(target))
    # Unoptimized code narrows a bool or a char before it stores the argument.
    narrows = word & 0xFFFFFC00 in (0x12000000, 0x12001C00, 0x12003C00, 0x13001C00, 0x13003C00)
    return MachineStep(steps.MOVE if narrows else steps.COMPUTE, _bit(source), _bit(target))


def _with_registers(word: int) -> MachineStep:
    """Decode an AArch64 data-processing instruction with register operands into a step."""
    first = _bit(word >> 5 & 31)
    second = _bit(word >> 16 & 31)
    writes = _bit(word & 31)
    if word & 0x7FE0FFE0 == 0x2A0003E0:
        return MachineStep(steps.MOVE, second, writes)
    if word & 0x1FE00000 == 0x1A400000:  # conditional compare
        return MachineStep(steps.COMPUTE, first | (0 if word >> 11 & 1 else second))
    if word & 0x5FE00000 == 0x5AC00000:  # one source
        return MachineStep(steps.COMPUTE, first, writes)
    third = _bit(word >> 10 & 31) if word & 0x1F000000 == 0x1B000000 else 0
    return MachineStep(steps.COMPUTE, first | second | third, writes)


def _floating_point(word: int) -> MachineStep:
    """Decode an AArch64 floating-point or SIMD instruction into a step."""
    target, first, second = word & 31, word >> 5 & 31, word >> 16 & 31
    scalar = word & 0x5E000000 == 0x1E000000
    if scalar and word & 0x0100FC00 == 0:  # between a general register and a vector register
        to_vector = word >> 16 & 7 in (2, 3, 7)
        return MachineStep(steps.COMPUTE, _bit(first, not to_vector), _bit(target, to_vector))
    if word & 0x9FF80400 == 0x0F000400 or (scalar and word & 0x01201C00 == 0x00201000):  # an immediate
        return MachineStep(steps.COMPUTE, 0, _bit(target, 1))
    if word & 0x9FE08400 == 0x0E000400 and not word >> 29 & 1 and word >> 11 & 15:  # dup, ins, umov
        to_vector = word >> 11 & 15 in (1, 3)
        return MachineStep(steps.COMPUTE, _bit(first, not to_vector), _bit(target, to_vector))
    if word & 0xFF3FFC00 == 0x1E204000 or (word & 0xBFE0FC00 == 0x0EA01C00 and first == second):
        return MachineStep(steps.MOVE, _bit(first, 1), _bit(target, 1))
    if scalar and word & 0x01203C00 == 0x00202000:  # compare
        return MachineStep(steps.COMPUTE, _bit(first, 1) | (0 if word & 8 else _bit(second, 1)))
    two_sources = word >> 24 & 1 or word >> 10 & 3 if scalar else word & 0x01200400 == 0x00200400
    return MachineStep(steps.COMPUTE, _bit(first, 1) | (_bit(second, 1) if two_sources else 0), _bit(target, 1))


def _memory(word: int) -> MachineStep:
    """Decode an AArch64 load or store into a step, telling stack slots from other memory."""
    base = word >> 5 & 31
    vector = word >> 26 & 1
    family = word >> 28 & 3
    values = _bit(word & 31, vector)
    if family == 0b01:  # a literal, and rarer forms
        return MachineStep(steps.FETCH, 0, values)
    loads = bool(word >> 22 & 1)
    index = 0
    offset = None
    moves_base = False
    if family == 0b10:
        width = 4 << (word >> 30 if vector else word >> 31)
        values |= _bit(word >> 10 & 31, vector)
        offset = signed(word >> 15, 7) * width
        moves_base = bool(word >> 23 & 1)
        width *= 2
    elif family == 0b11:
        width = 16 if vector and word >> 23 & 1 else 1 << (word >> 30)
        loads = loads if vector else bool(word >> 22 & 3)
        if word >> 24 & 1:
            offset = (word >> 10 & 0xFFF) * width
        elif word >> 21 & 1:
            index = _bit(word >> 16 & 31)
        else:
            offset = signed(word >> 12, 9)
            moves_base = bool(word >> 10 & 1)
    reads, writes = _bit(base) | index | (0 if loads else values), values if loads else 0
    if base == _SP and moves_base:
        return MachineStep(steps.ADJUST, 0, writes, offset or 0)
    if base not in (_SP, _FP):
        return MachineStep(
            steps.RUNTIME if word == _GO_STACK_CHECK else steps.FETCH if loads else steps.ESCAPE, reads, writes
        )
    if offset is None:
        return MachineStep(steps.ADDRESS, reads, writes, 0, 0, base == _FP)
    if not vector and _LINK in (word & 31, word >> 10 & 31 if family == 0b10 else 0):
        return MachineStep(steps.ADJUST, 0, writes)
    return MachineStep(
        steps.LOAD if loads else steps.STORE, reads, writes, offset, -width if vector else width, base == _FP
    )


def words_in(code: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return code[: len(code) // 4 * 4].view("<u4")


def _accesses(code: NDArray[np.uint8]) -> Accesses:
    """Find the loads and stores of stack slots in AArch64 code, by bit masks alone."""
    words = words_in(code)
    # The mask finds a load or store of one register, based on sp or x29.
    at = np.flatnonzero((words & 0x3A0003A0) == 0x380003A0)
    found = words[at]
    register = found & 0x0400001F
    stores = found & 0x00C00000 == 0
    # Any code reloads what it saved around a call.
    loads = ~stores & (words.take(at - 1, mode="clip") >> 26 != 0b100101)
    # Clang saves x28 in any large frame, to have a spare register.
    long_lived = (register >= 19) & (register < 28)
    return Accesses(at * 4, found & 0xC13FFFE0, stores, loads, long_lived)


def _kept_arguments(code: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the offsets of the instructions that move an argument into a callee-saved register."""
    words = words_in(code)
    # The mask finds a mov from one of x0 to x7. It counts if it goes into one of x19 to x28.
    at = np.flatnonzero((words & 0x7FF8FFE0) == 0x2A0003E0)
    target = words[at] & 31
    before = words.take(at - 1, mode="clip")
    # After a call, or a copy of sp, the register holds no argument.
    is_argument = (before >> 26 != 0b100101) & (before & 0xFFFFFFE0 != 0x910003E0)
    return np.asarray(at[(target >= 19) & (target <= 28) & is_argument] * 4)


def _find_starts(code: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the offsets at which functions seem to start: a prologue after a return, a jump or padding."""
    words = words_in(code)
    before, first = words[:-1], words[1:]
    ends = (before == 0xD65F03C0) | ((before & 0x7C000000) == 0x14000000) | (before >> 24 == 0xD4) | (before == 0)
    at = np.flatnonzero(ends | (before == 0xD503201F))
    first = first[at]
    opens_frame = (
        ((first & 0xFF8003FF) == 0xD10003FF)  # sub sp, sp, n
        | ((first & 0x3BC003E0) == 0x298003E0)  # stp with [sp, -n]!
        | ((first & 0xFBE00FE0) == 0xF8000FE0)  # str with [sp, -n]!
        | np.isin(first, (0xD503233F, 0xD503237F, 0xD503245F))  # paciasp, pacibsp, bti c
    )
    return np.append(at[opens_frame] * 4 + 4, np.flatnonzero(words == _GO_STACK_CHECK) * 4)


PROCESSOR = Processor(
    decode=_decode,
    accesses=_accesses,
    find_starts=_find_starts,
    frame_pointer=1 << _FP,
    arguments=0x1FF | 0xFF << _VECTORS,
    results=0x3 | 0xF << _VECTORS,
    accumulators=0x1 | 0x1 << _VECTORS,
    long_lived=0x7FF << 19 | 0xFF << _VECTORS + 8,
    idle_jump=re.compile(rb"\x01\0\0\x14"),
    kept_arguments=_kept_arguments,
)
