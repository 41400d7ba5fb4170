"""x86-64 and 32-bit x86: their calling conventions, and the byte patterns with which their code is screened."""

import re
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import byte_set
from shipway.inspect.machine import x86_openings
from shipway.inspect.machine.steps import Accesses, Processor
from shipway.inspect.machine.x86_decoder import DECODERS
from shipway.inspect.machine.x86_text import register_set

_AVX_PREFIX = 0xC5
_MOVSXD = 0x63
_MOV_OR_ADD = byte_set(0x01, 0x81, 0x83, 0x89, 0x8B)
_PADDING = byte_set(0x00, 0x90, 0xCC)
_PUSH = byte_set(0x53, 0x54, 0x55, 0x56, 0x57)


def _accesses(wide: bool, code: NDArray[np.uint8]) -> Accesses:
    """Find the instructions that seem to use a stack slot in x86 code, by byte patterns. `wide` means 64-bit."""
    opcode = code[1:-5]
    operands = code[2:-4]
    # The opcode is mov, arithmetic with a constant, movss and its like, movzx, movsx, floating-point arithmetic or
    # movsxd.
    found = (opcode & 0xF4) == 0x80
    found |= (opcode & 0xFE) == 0x10
    found |= (opcode & 0xF6) == 0xB6
    found |= (opcode & 0xF8) == 0x58
    found |= opcode == _MOVSXD
    # The operand is [rsp + n], [rbp + n] or [rsp].
    found &= (((operands + np.uint8(0x40)) & 0x86) == 0x84) | ((operands & 0xC7) == 0x04)
    at = np.flatnonzero(found)
    # One unaligned read brings the prefix, the opcode and the operands of every hit.
    words = np.ndarray((max(len(code) - 3, 0),), "<u4", code, 0, (1,))
    head = words[at]
    prefix, operation, modrm, following = head.view(np.uint8).reshape(-1, 4).T.copy()
    indexed = modrm & 1 == 0
    vector = operation < _MOVSXD
    with_constant = operation & 0xFC == 0x80
    extended = ((prefix & 0xF0) == 0x40) & wide
    before = code.take(at - 1, mode="clip")
    is_move = ~vector | (prefix == 0x0F) | (before == _AVX_PREFIX)
    # A widening load counts only into a register of the first eight, and from no base of the last eight.
    is_move &= (operation < 0xB6) | ((prefix == 0x0F) & ~(((before & 0xF0) == 0x40) & (before & 5 != 0) & wide))
    # After 0x0f, these opcodes are branches.
    is_move &= ~(with_constant & (prefix == 0x0F))
    keep = (~indexed | (following == 0x24)) & ~(extended & (prefix & 1 == 1)) & is_move
    register = (modrm >> 3 & 7) | np.where(extended, prefix << 1 & 8, 0)
    long_lived = ((register == 3) | (register == 5) | (register >= 12)) & ~(vector | with_constant) & wide
    stores = (operation == 0x11) | (operation & 0xFE == 0x88)
    # Any code reloads what it saved around a call.
    loads = ~stores & (code.take(at - 4 - extended, mode="clip") != 0xE8)
    distances = np.where(indexed, code[at + 4] * (modrm >= 0x40), following)
    slots = distances.astype(np.uint16) << 8 | (modrm & 0xC7)
    return Accesses(at[keep], slots[keep], stores[keep], loads[keep], long_lived[keep])


def _find_starts(code: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the offsets at which x86 functions seem to start, by their prologues and the padding before them."""
    if len(code) < 8:
        return np.zeros(0, np.int64)
    words = np.ndarray((len(code) - 3,), "<u4", code, 0, (1,))
    pushes = np.flatnonzero(code[3:-3] == 0x55) + 3
    narrow = words[pushes] & 0xFFFFFF
    sets_frame = (words[pushes] == 0xE5894855) | (narrow == 0xE58955) | (narrow == 0xEC8B55)
    # After endbr, the push is the second instruction.
    pushes = pushes[sets_frame & (code[pushes - 1] & 0xFE != 0xFA)]
    # A function can start after ret or ret n, unless that byte is an operand of mov or add.
    returns = np.flatnonzero((code[2:-4] == 0xC3) | ((code[:-6] == 0xC2) & (code[2:-4] == 0))) + 3
    returns = returns[~_MOV_OR_ADD[code[returns - 2]]]
    aligned = np.arange(16, len(code) - 3, 16)
    padded = aligned[_PADDING[code[15 : len(code) - 4 : 16]]]
    candidates = np.append(returns, padded)
    head = words[candidates]
    body = np.where((head & 0xF0) == 0x40, head >> 8, head)
    opens_frame = (
        _PUSH[body & 0xFF]  # push
        | ((body & 0xFFFD) == 0xEC81)  # sub rsp, n
        | ((body & 0xFFC7FE) == 0x244488)  # mov [rsp + n], register
        | ((head & 0xFFFFFE) == 0x110FF2)  # movss or movsd, to memory
        | ((head & 0xFEFFFFFF) == 0xFA1E0FF3)  # endbr
        | (head == 0x10663B49)  # Go's stack check, in a small frame
        | (head == 0x24648D4C)  # in a larger one
        | (head == 0x24A48D4C)
    )
    # After a zero byte, only what follows a whole nop counts. int3 is always padding, except in /RTC's fill pattern.
    last = code[padded - 1]
    opens_after_padding = opens_frame[len(returns) :]
    after_zero = opens_after_padding & (last == 0)
    opens_after_padding[after_zero] = _after_nop(code, padded[after_zero])
    opens_after_padding |= (last == 0xCC) & (code[padded - 2] == 0xCC) & (code[padded] != 0xF3)
    return np.append(candidates[opens_frame & (head & 0xFF != 0xCC)], pushes)


def _after_nop(code: NDArray[np.uint8], positions: NDArray[np.int64]) -> Any:
    """Return, for each position, whether a multi-byte nop ends just before it."""
    return np.any(
        [(code[positions - size] == 0x0F) & (code[positions - size + 1] == 0x1F) for size in (3, 4, 5, 7, 8)], 0
    )


@cache
def processor(arch: str, os: str | None) -> Processor:
    """Return the decoder, byte patterns and calling convention for x86 or x86-64 on an operating system."""
    vectors = "xmm0 xmm1 xmm2 xmm3"
    if arch == "x86":
        # Position-independent ELF code keeps its global offset table in ebx at every level.
        accumulators = register_set("rax xmm0" if os == "windows" else "rax xmm0 rbx")
        arguments = register_set(f"rcx rdx {vectors}")
        long_lived = register_set("rbx rbp rsi rdi")
    elif os == "windows":
        accumulators = register_set("rax xmm0")
        arguments = register_set(f"rcx rdx r8 r9 {vectors}")
        long_lived = register_set("rbx rbp rsi rdi r12 r13 r14 r15") | 0x3FF << 22
    else:
        accumulators = register_set("rax xmm0")
        arguments = register_set("rdi rsi rdx rcx r8 r9") | 0xFF << 16
        long_lived = register_set("rbx rbp r12 r13 r14 r15")
    wide = arch == "x86_64"
    return Processor(
        decode=DECODERS[64 if wide else 32].decode,
        accesses=partial(_accesses, wide),
        find_starts=_find_starts,
        frame_pointer=register_set("rbp"),
        arguments=arguments,
        results=register_set("rax rdx xmm0 xmm1"),
        accumulators=accumulators,
        long_lived=long_lived,
        idle_jump=re.compile(rb"\xeb\0|\xe9\0\0\0\0"),
        stack_arguments=not wide,
        never_arguments=register_set("rax") if wide else 0,
        kept_arguments=x86_openings.kept_arguments if wide else None,
        optimized_opening=x86_openings.OPTIMIZED if wide else None,
    )
