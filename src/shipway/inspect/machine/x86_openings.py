"""Byte patterns with which only optimized x86-64 functions start. The screen skips the functions that match."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def _operands(modes: Sequence[int], registers: Sequence[int] = range(8), bases: Sequence[int] = range(8)) -> bytes:
    """Return a regular expression that matches any ModRM byte with one of these modes, registers and bases."""
    return b"[%b]" % re.escape(bytes(mode << 6 | r << 3 | base for mode in modes for r in registers for base in bases))


_RCX, _RDX, _RSP, _RBP, _RSI, _RDI = 1, 2, 4, 5, 6, 7
_NEAR, _FAR, _A_REGISTER = [1], [2], [3]
_DISPLACED, _IN_MEMORY = [1, 2], [0, 1, 2]
_ENDBR = rb"\xf3\x0f\x1e\xfa"
_REX = rb"[\x40-\x4f]?"
_SAVES = rb"\x41?[\x53-\x57]"
_SETS_FRAME = rb"\x48\x89\xe5"
_MOVES_STACK = rb"\x48\x83[\xe4\xec].|\x48\x81\xec...."
_PARKS = rb"[\x44\x48\x4c]?\x89(?:%b.|%b\x24.|%b....)" % (
    _operands(_NEAR, bases=[_RBP]),
    _operands(_NEAR, bases=[_RSP]),
    _operands(_FAR, bases=[_RBP]),
)
_PROLOGUE = rb"(?:%b)*+" % b"|".join((_SAVES, _SETS_FRAME, _MOVES_STACK))
_OPENINGS = (
    # The function sets rdi or rsi, or jumps, at once. It is a landing pad, a cold part, or a tail call.
    rb"\x48[\x8b\x8d]" + _operands(_IN_MEMORY, registers=(_RSI, _RDI)),
    rb"[\x48\x4c]\x89" + _operands(_A_REGISTER, bases=(_RSI, _RDI)),
    rb"[\xbe\xbf\xe8\xe9\xeb]",
    # It tests something before it has made a frame.
    _REX + rb"(?:[\x39\x3b\x84\x85]|[\x80\x83][\x78-\x7f\xb8-\xbf])",
    # It reads a frame that it has not made. Clang reads arguments from the stack so, but then parks the first.
    _REX + rb"\x8b" + _operands(_DISPLACED, bases=[_RBP]),
    _REX + rb"\x8b" + _operands(_IN_MEMORY, bases=[_RSP]) + rb"\x24(?!.{0,48}\x89[\x4c\x7c]\x24)",
    # It passes a register that survives calls to a call, before any push or store.
    rb"(?:\x48\x8d\x05....|\x49\x8d[\x45-\x47].)[\x48\x4c]\x89[\xdf\xe7\xef\xf7\xff]",
    # It saves rbp as an ordinary register.
    rb"(?:\x41[\x55-\x57].{0,8}?)?\x41\x54\x55",
    # It saves r15, r14 and more with no frame pointer, or aligns the stack for wide vectors.
    rb"\x55?\x41\x57\x41\x56\x41[\x54\x55]|\x4c\x8d\x54\x24\x08\x48\x83\xe4",
    # It does other work between two steps of its prologue.
    rb"\x55(?!%b|%b).{2,32}?%b" % (_SETS_FRAME, _SAVES, _SETS_FRAME),
    rb"\x41[\x54-\x57](?:\x45\x31.|\x48\x89[\xc0-\xdf\xf0-\xff])" + _SAVES,
    _SAVES + rb"\x66\x48?\x0f[\x6e\xef]",
    # Straight after its prologue, it reads through an argument, or parks some and tests one in its register.
    _PROLOGUE + rb"[\x44\x48\x4c]?\x8b" + _operands(_IN_MEMORY, bases=(_RCX, _RDX, _RSI, _RDI)),
    _PROLOGUE + rb"(?:%b)*+\x48?\x85[\xf6\xff]" % _PARKS,
)
OPTIMIZED = re.compile(rb"(?:%b)?(?:%b)" % (_ENDBR, b"|".join(_OPENINGS)), re.DOTALL)


def _moves_that_keep() -> NDArray[np.bool_]:
    """Return a lookup table of the mov instructions that copy an argument into rbx, rbp, or r12 to r15.

    The table is indexed by the REX prefix and the ModRM byte.
    """
    table = np.zeros((256, 256), np.bool_)
    table[0x48, [0xCB, 0xD3, 0xF3, 0xFB, 0xF5, 0xFD]] = True
    for first in (0xCC, 0xD4, 0xF4, 0xFC):
        table[[0x41, 0x49], first : first + 4] = True
    for first in (0xC4, 0xCC):
        table[0x4D, first : first + 4] = True
    return table


_MOVES_THAT_KEEP = _moves_that_keep()


def kept_arguments(code: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the offsets at which x86-64 code seems to move an argument into a callee-saved register."""
    at = np.flatnonzero((code[1:-1] == 0x89) & (code[2:] >= 0xC4))
    return np.asarray(at[_MOVES_THAT_KEEP[code[at], code[at + 2]]])
