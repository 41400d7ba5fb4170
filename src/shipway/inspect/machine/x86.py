"""x86-64 and 32-bit x86: decoded with iced, and screened with byte patterns."""

import threading
from functools import partial
from typing import Any

import numpy as np
from iced_x86 import (
    Decoder,
    FlowControl,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)
from numpy.typing import NDArray

from shipway.inspect.machine import steps
from shipway.inspect.machine.steps import Accesses, Processor, Step

_STACK, _FRAME = (Register.RSP, Register.ESP), (Register.RBP, Register.EBP)
_READS = (OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_WRITES = (OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE)
_SEQUENTIAL, _CALL, _CONDITIONAL = FlowControl.NEXT, FlowControl.CALL, FlowControl.CONDITIONAL_BRANCH
_UNCONDITIONAL = FlowControl.UNCONDITIONAL_BRANCH
_DIRECT_CALL = Step(steps.CALL)
_MAX_CACHED = 100_000
_FAST_FAIL, _FRAME_FILL, _AVX_PREFIX = 0x29, 0xCCCCCCCC, 0xC5


def _with_avx_forms(names: str) -> set[Any]:
    return {getattr(Mnemonic, prefix + name) for name in names.split() for prefix in ("", "V")}


_MOVES = {Mnemonic.MOV, Mnemonic.MOVZX, Mnemonic.MOVSX} | _with_avx_forms("MOVAPS MOVAPD MOVQ MOVD")
# These keep the upper part of their last register but one, which is no use of its value.
_MERGING = _with_avx_forms("CVTSI2SD CVTSI2SS CVTSS2SD CVTSD2SS SQRTSD")


def _bit(register: Any) -> int:
    full: Any = RegisterExt.full_register(register)
    if Register.RAX <= full <= Register.R15 and full != Register.RSP:
        return 1 << int(full - Register.RAX)
    return 1 << int(16 + full - Register.ZMM0) if Register.ZMM0 <= full <= Register.ZMM31 else 0


def _bits(names: str) -> int:
    return sum(_bit(getattr(Register, name.upper())) for name in names.split())


_BITS: dict[Any, int] = {value: _bit(value) for name, value in vars(Register).items() if name.isupper()}
_known: dict[int, dict[bytes, Step]] = {32: {}, 64: {}}
_local = threading.local()


def _decode(bitness: int, code: bytes, limit: int) -> tuple[list[int], list[Step]]:
    known = _known[bitness]
    if len(known) > _MAX_CACHED:
        known.clear()
    offsets: list[int] = []
    decoded: list[Step] = []
    at = 0
    for _, instruction in zip(range(limit), Decoder(bitness, code), strict=False):
        end = instruction.next_ip
        # Compilers repeat themselves, so most instructions have been seen before.
        if (step := known.get(code[at:end])) is None:
            flow = instruction.flow_control
            if flow == _CALL:
                step = _DIRECT_CALL
            elif flow in (_CONDITIONAL, _UNCONDITIONAL):
                kind = steps.BRANCH if flow == _CONDITIONAL else steps.JUMP
                step = Step(kind, 0, 0, instruction.near_branch_target)
            else:
                step = known[code[at:end]] = _describe(instruction, bitness)
        offsets.append(at)
        decoded.append(step)
        at = end
    offsets.append(at)
    return offsets, decoded


def _signed(value: int) -> int:
    return (value + (1 << 31)) % (1 << 32) - (1 << 31)


def _describe(instruction: Any, bitness: int) -> Step:
    mnemonic, flow = instruction.mnemonic, instruction.flow_control
    if mnemonic == Mnemonic.NOP and instruction.len > 2:
        return Step(steps.ALIGN)
    if mnemonic in (Mnemonic.NOP, Mnemonic.INT3, Mnemonic.ENDBR64, Mnemonic.ENDBR32, Mnemonic.VZEROUPPER):
        return Step(steps.PADDING)
    if flow in (FlowControl.INTERRUPT, FlowControl.EXCEPTION):
        return Step(steps.RUNTIME if mnemonic == Mnemonic.INT and instruction.immediate8 == _FAST_FAIL else steps.TRAP)
    if flow == FlowControl.RETURN:
        return Step(steps.RETURN)
    if not hasattr(_local, "factory"):
        _local.factory = InstructionInfoFactory()
    info = _local.factory.info(instruction)
    reads = writes = 0
    for used in info.used_registers():
        reads |= _BITS[used.register] if used.access in _READS else 0
        writes |= _BITS[used.register] if used.access in _WRITES else 0
    if flow != _SEQUENTIAL:
        return Step(steps.CALL if flow == FlowControl.INDIRECT_CALL else steps.DISPATCH, reads)
    kinds = [instruction.op_kind(index) for index in range(instruction.op_count)]
    target = instruction.op0_register if kinds[:1] == [OpKind.REGISTER] else None
    source = instruction.op1_register if kinds[1:2] == [OpKind.REGISTER] else None
    if mnemonic == Mnemonic.MOV and target == Register.EAX and kinds[1] == OpKind.IMMEDIATE32:
        return Step(steps.FILL if instruction.immediate32 == _FRAME_FILL else steps.COMPUTE, 0, writes)
    if mnemonic in _MERGING:
        merged, converted = (instruction.op_register(len(kinds) - back) for back in (2, 1))
        reads &= ~(_BITS[merged] * (merged != converted))
    if mnemonic == Mnemonic.CMP and target in _STACK and kinds[1] == OpKind.MEMORY:
        # Only Go compares the stack pointer with a limit in memory.
        return Step(steps.RUNTIME)
    if target in _STACK or source in _STACK or (target is not None and mnemonic in (Mnemonic.PUSH, Mnemonic.POP)):
        return _stack_step(instruction, target, source, reads, writes)
    if mnemonic == Mnemonic.PUSH:
        from_frame = kinds == [OpKind.MEMORY] and instruction.memory_base in (*_STACK, *_FRAME)
        return Step(steps.PASS if from_frame else steps.ADJUST, offset=-bitness // 8)
    if OpKind.MEMORY in kinds:
        return _memory_step(instruction, info.op_access(kinds.index(OpKind.MEMORY)), target, reads, writes)
    if mnemonic == Mnemonic.LEAVE or (target is not None and target == source and mnemonic == Mnemonic.XCHG):
        return Step(steps.PADDING)
    return Step(steps.MOVE if mnemonic in _MOVES and source is not None else steps.COMPUTE, reads, writes)


def _stack_step(instruction: Any, target: Any, source: Any, reads: int, writes: int) -> Step:
    mnemonic = instruction.mnemonic
    if mnemonic in (Mnemonic.PUSH, Mnemonic.POP):
        return Step(steps.ADJUST, 0, writes, instruction.stack_pointer_increment)
    if mnemonic in (Mnemonic.SUB, Mnemonic.ADD) and source is None and instruction.op1_kind != OpKind.MEMORY:
        amount = _signed(instruction.immediate(1))
        return Step(steps.ADJUST, offset=-amount if mnemonic == Mnemonic.SUB else amount)
    if mnemonic == Mnemonic.MOV and source in _STACK:
        return Step(steps.SET_FRAME if target in _FRAME else steps.ADDRESS, 0, writes)
    return Step(steps.ADJUST)


def _memory_step(instruction: Any, access: Any, target: Any, reads: int, writes: int) -> Step:
    base, offset = instruction.memory_base, _signed(instruction.memory_displacement)
    on_stack, via_frame = base in _STACK, base in _FRAME
    if instruction.mnemonic == Mnemonic.LEA:
        if on_stack and target in _FRAME:
            return Step(steps.SET_FRAME, 0, writes, offset)
        return Step(steps.ADDRESS if on_stack or via_frame else steps.COMPUTE, reads, writes, 0, 0, via_frame)
    if not (on_stack or via_frame):
        return Step(steps.ESCAPE if access in _WRITES else steps.FETCH, reads, writes)
    if instruction.memory_index != Register.NONE:
        return Step(steps.ADDRESS, reads, writes, 0, 0, via_frame)
    kind = steps.LOAD if access not in _WRITES else steps.UPDATE if access in _READS else steps.STORE
    width = MemorySizeExt.size(instruction.memory_size)
    values = (reads & ~_BITS[base]) | writes
    if not values and instruction.op_count == 1:
        # The x87 unit and the control registers can only be reached through memory.
        width = 0
    return Step(kind, reads, writes, offset, -width if values >> 16 else width, via_frame)


def _accesses(wide: bool, code: NDArray[np.uint8]) -> Accesses:
    opcode, operands = code[1:-5], code[2:-4]
    # mov or movss/movsd/movups, whose operand is [rsp + n] or [rbp + n].
    found = (opcode & 0xFC) == 0x88
    found |= (opcode & 0xFE) == 0x10
    found &= ((operands + np.uint8(0x40)) & 0x86) == 0x84
    at = np.flatnonzero(found)
    # One unaligned read brings the prefix, the opcode and the operands of every hit.
    words = np.ndarray((max(len(code) - 3, 0),), "<u4", code, 0, (1,))
    head = words[at]
    prefix, operation, modrm, following = head.view(np.uint8).reshape(-1, 4).T.copy()
    indexed, vector = modrm & 1 == 0, operation < 0x80
    extended = ((prefix & 0xF0) == 0x40) & wide
    is_move = ~vector | (prefix == 0x0F) | (code.take(at - 1, mode="clip") == _AVX_PREFIX)
    keep = (~indexed | (following == 0x24)) & ~(extended & (prefix & 1 == 1)) & is_move
    register = (modrm >> 3 & 7) | np.where(extended, prefix << 1 & 8, 0)
    long_lived = ((register == 3) | (register == 5) | (register >= 12)) & ~vector & wide
    loads = np.where(vector, operation == 0x10, operation >= 0x8A)
    # Any code reloads what it saved around a call.
    loads &= code.take(at - 4 - extended, mode="clip") != 0xE8
    slots = np.where(indexed, code[at + 4], following).astype(np.uint16) << 8 | (modrm & 0xC7)
    return Accesses(at[keep], slots[keep], loads[keep], long_lived[keep])


def _find_starts(code: NDArray[np.uint8]) -> NDArray[np.int64]:
    if len(code) < 8:
        return np.zeros(0, np.int64)
    words = np.ndarray((len(code) - 3,), "<u4", code, 0, (1,))
    pushes = np.flatnonzero(code[3:-3] == 0x55) + 3
    sets_frame = (words[pushes] == 0xE5894855) | np.isin(words[pushes] & 0xFFFFFF, (0xE58955, 0xEC8B55))
    # After endbr, the push is the second instruction.
    pushes = pushes[sets_frame & (code[pushes - 1] & 0xFE != 0xFA)]
    # After ret or ret n, unless the byte is an operand of mov or add.
    returns = np.flatnonzero((code[2:-4] == 0xC3) | ((code[:-6] == 0xC2) & (code[2:-4] == 0))) + 3
    returns = returns[~np.isin(code[returns - 2], (0x01, 0x81, 0x83, 0x89, 0x8B))]
    aligned = np.arange(16, len(code) - 3, 16)
    padded = aligned[np.isin(code[aligned - 1], (0x00, 0x90, 0xCC))]
    candidates = np.append(returns, padded)
    head = words[candidates]
    body = np.where((head & 0xF0) == 0x40, head >> 8, head)
    opens_frame = (
        np.isin(body & 0xFF, (0x53, 0x54, 0x55, 0x56, 0x57))  # push
        | ((body & 0xFFFD) == 0xEC81)  # sub rsp, n
        | ((body & 0xFFC7FE) == 0x244488)  # mov [rsp + n], register
        | ((head & 0xFFFFFE) == 0x110FF2)  # movss or movsd, to memory
        | ((head & 0xFEFFFFFF) == 0xFA1E0FF3)  # endbr
        | np.isin(head, (0x10663B49, 0x24648D4C, 0x24A48D4C))  # Go's stack check
    )
    # After a zero byte, only what follows a whole nop counts. int3 is always padding, except in /RTC's fill pattern.
    opens_frame[len(returns) :] &= (code[padded - 1] != 0) | _after_nop(code, padded)
    opens_frame[len(returns) :] |= (code[padded - 1] == 0xCC) & (code[padded - 2] == 0xCC) & (code[padded] != 0xF3)
    return np.append(candidates[opens_frame & (head & 0xFF != 0xCC)], pushes)


def _after_nop(code: NDArray[np.uint8], positions: NDArray[np.int64]) -> Any:
    return np.any(
        [(code[positions - size] == 0x0F) & (code[positions - size + 1] == 0x1F) for size in (3, 4, 5, 7, 8)], 0
    )


def processor(arch: str, os: str | None) -> Processor:
    vectors = "xmm0 xmm1 xmm2 xmm3"
    if arch == "x86":
        # Position-independent ELF code keeps its global offset table in ebx at every level.
        accumulators = _bits("rax xmm0" if os == "windows" else "rax xmm0 rbx")
        arguments, long_lived = _bits(f"rcx rdx {vectors}"), _bits("rbx rbp rsi rdi")
    elif os == "windows":
        accumulators, arguments = _bits("rax xmm0"), _bits(f"rcx rdx r8 r9 {vectors}")
        long_lived = _bits("rbx rbp rsi rdi r12 r13 r14 r15") | 0x3FF << 22
    else:
        accumulators, arguments = _bits("rax xmm0"), _bits("rdi rsi rdx rcx r8 r9") | 0xFF << 16
        long_lived = _bits("rbx rbp r12 r13 r14 r15")
    wide = arch == "x86_64"
    return Processor(
        decode=partial(_decode, 64 if wide else 32),
        accesses=partial(_accesses, wide),
        find_starts=_find_starts,
        frame_pointer=_bits("rbp"),
        arguments=arguments,
        results=_bits("rax rdx xmm0 xmm1"),
        accumulators=accumulators,
        long_lived=long_lived,
        stack_arguments=not wide,
    )
