"""Turn an x86 instruction's disassembled text into a step.

capstone's detailed mode is many times slower, and mistakes several kinds of store for loads.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from shipway.inspect.machine import steps
from shipway.inspect.machine.steps import MachineStep, signed

_FAST_FAIL = "0x29"
_FRAME_FILL = "0xcccccccc"
_FIRST_VECTOR = 16
_GENERAL = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"]
_STACK, _FRAME = ("rsp", "esp"), ("rbp", "ebp")
_SIZES = {"byte": 1, "word": 2, "dword": 4, "fword": 6, "qword": 8, "xword": 10, "tbyte": 10}
_SIZES |= {"xmmword": 16, "ymmword": 32, "zmmword": 64}
_MEMORY = re.compile(
    r"(?:(?P<size>\w+) ptr |ptr )?(?:\w+:)?\[(?P<base>[a-z]\w*\b(?!\*))?(?: \+ )?(?:(?P<index>[a-z]\w*)(?:\*\d)?)?"
    r"(?: \+ )?(?P<offset>(?: - |-)?\w+)?\]"
)
_STRING_OPERATIONS = {stem + size for stem in ("movs", "stos", "lods", "scas", "cmps") for size in "bwdq"}
_DECORATION = re.compile(r",? ?\{[^}]*\}")

_INDIRECT = dict.fromkeys(("call", "lcall", "syscall"), steps.CALL) | dict.fromkeys(("jmp", "ljmp"), steps.DISPATCH)
_PADDING = re.compile(r"nop|int3|endbr(32|64)|vzeroupper|leave")
_TRAPS = re.compile(r"\.byte|ud[012]b?|int[1o]?")
_RETURNS = re.compile(r"retf?q?|iret[dq]?|sysretq?|sysexitq?")
_COPIES = re.compile(r"mov(zx|sx)?|v?mov(ap[sd]|[qd])")
# These list the instructions that only read, or only write, their first operand. All others do both.
_ONLY_READS = re.compile(
    r"cmp|test|bt|v?u?comis[sd]|v?ptest|vtestp[sd]|k(or)?test\w|push|i?div|mul|out|v?ldmxcsr|prefetch\w*|clflush\w*"
    r"|f(?!i?st|n?st|n?save|xsave|bstp)\w+|v?pcmp[ei]str[im]"
)
_ONLY_WRITES = re.compile(
    r"mov(?![hl]p[sd]|lhps|hlps)\w*|lea|pop|set\w+|bs[fr]|(lz|tz|pop)cnt"
    r"|andn|bextr|bls(i|r|msk)|bzhi|pdep|pext|(sar|sh[lr]|ror|mul)x"
    r"|cvtt?(p|dq|s[sd]2si)\w*|pshuf(d|[hl]?w)|pmov\w+|pextr[bwdq]|extractps|(sqrt|rsqrt|rcp|round)p[sd]|pabs[bwd]|lddqu"
    r"|stmxcsr|f(i|n|b)?st\w*|k\w+|v(?!fn?m(add|sub)|pternlog|perm[it]2|p?gather|pdp)\w+|stos[bwdq]|lods[bwdq]|rdrand"
)
# These keep the upper part of their last register but one, which is no use of its value.
_MERGES = re.compile(r"v?(cvtsi2s[sd]|cvtss2sd|cvtsd2ss|sqrtsd)")
# With the same register twice, the result does not depend on its value.
_CLEARS = re.compile(r"xor|sub|v?(xorp[sd]|pxor[dq]?|psub[bwdq])")
# This maps an instruction to the registers that it reads and writes without naming them.
_IMPLIED = {
    **dict.fromkeys(("cbw", "cwde", "cdqe"), ("rax", "rax")),
    **dict.fromkeys(("cwd", "cdq", "cqo"), ("rax", "rdx")),
    **dict.fromkeys(("div", "idiv"), ("rax rdx", "rax rdx")),
    **dict.fromkeys(("rdtsc", "xgetbv"), ("", "rax rdx")),
    "mul": ("rax", "rax rdx"),
    "mulx": ("rdx", ""),
    "cmpxchg": ("rax", "rax"),
    "cpuid": ("rax rcx", "rax rbx rcx rdx"),
    "lahf": ("", "rax"),
    "sahf": ("rax", ""),
}


def _register_bits() -> dict[str, int]:
    """Map every name of each x86 register to that register's bit in a register set. The stack pointer has none."""
    names: dict[int, list[str]] = {}
    for number, name in enumerate(_GENERAL):
        parts = [f"{name[0]}l", f"{name[0]}h"] if name.endswith("x") else [f"{name}l"]
        names[number] = [name, f"e{name}", f"r{name}", *parts]
    del names[_GENERAL.index("sp")]
    for number in range(len(_GENERAL), _FIRST_VECTOR):
        names[number] = [f"r{number}{part}" for part in ("", "d", "w", "b")]
    for number in range(32):
        names[_FIRST_VECTOR + number] = [f"{width}mm{number}" for width in "xyz"]
    return {name: 1 << number for number, spellings in names.items() for name in spellings}


_BITS = _register_bits()


def register_set(names: str) -> int:
    """Return the bit mask of the x86 registers in a space-separated list of names."""
    return sum(_BITS[name] for name in names.split())


class _Operand(NamedTuple):
    text: str
    register: int = 0
    """The register's bit, if the operand is one that has a bit."""
    is_memory: bool = False
    base: str | None = None
    indexed: bool = False
    offset: int = 0
    size: int = 0
    address_registers: int = 0

    @property
    def is_register(self) -> bool:
        return not self.is_memory and self.text[:1].isalpha()


_NO_OPERAND = _Operand("")


class _Effect(NamedTuple):
    """An x86 mnemonic's effect on its first operand, and the registers that it uses implicitly."""

    reads_first: bool
    writes_first: bool
    implied_reads: int
    implied_writes: int
    merges: bool
    clears: bool


@lru_cache(maxsize=1 << 15)
def _operand(text: str) -> _Operand:
    if not (memory := _MEMORY.match(text)):
        return _Operand(text, _BITS.get(text, 0))
    size, base, index, offset = memory.groups()
    distance = signed(int(offset.replace(" ", ""), 0)) if offset else 0
    registers = _BITS.get(base, 0) | _BITS.get(index, 0)
    return _Operand(text, 0, True, base, index not in (None, "riz", "eiz"), distance, _SIZES.get(size, 0), registers)


@lru_cache(maxsize=1 << 12)
def _effect(name: str, operand_count: int) -> _Effect:
    """Return whether an x86 mnemonic reads or writes its first operand, and which registers it uses implicitly."""
    if name == "imul" and operand_count == 1:
        name = "mul"
    merges = _MERGES.fullmatch(name) is not None
    only_writes = merges or _ONLY_WRITES.fullmatch(name) is not None or (name == "imul" and operand_count == 3)
    only_reads = _ONLY_READS.fullmatch(name) is not None
    reads, writes = map(register_set, _IMPLIED.get(name, ("", "")))
    return _Effect(only_reads or not only_writes, not only_reads, reads, writes, merges, bool(_CLEARS.fullmatch(name)))


def describe(mnemonic: str, text: str, size: int, bitness: int) -> MachineStep:
    """Turn one disassembled x86 instruction, given as its mnemonic and its operands' text, into a step."""
    prefix, _, name = mnemonic.rpartition(" ")
    if name == "nop" and size > 2:
        return MachineStep(steps.ALIGN)
    if name == "int" and text == _FAST_FAIL:
        return MachineStep(steps.RUNTIME)
    for pattern, kind in ((_PADDING, steps.PADDING), (_TRAPS, steps.TRAP), (_RETURNS, steps.RETURN)):
        if pattern.fullmatch(name):
            return MachineStep(kind)
    if text[:1].isdigit() and name.startswith(("j", "loop", "call")):
        if name == "call":
            return MachineStep(steps.CALL)
        return MachineStep(steps.JUMP if name == "jmp" else steps.BRANCH, 0, 0, signed(int(text, 0)))
    operands = _operands(name, text)
    if name in _INDIRECT:
        target = operands[0] if operands else _NO_OPERAND
        return MachineStep(_INDIRECT[name], target.register | target.address_registers)
    return _data_step(prefix, name, operands, bitness)


def _operands(name: str, text: str) -> list[_Operand]:
    if "{" in text:
        text = _DECORATION.sub("", text)
    operands = [_operand(part) for part in text.split(", ") if part]
    if name.endswith(("comiss", "comisd")) and operands[1].is_memory:
        # capstone 5 gives these the size of the whole register.
        operands[1] = operands[1]._replace(size=4 if name.endswith("ss") else 8)
    return operands


def _data_step(prefix: str, name: str, operands: list[_Operand], bitness: int) -> MachineStep:
    """Return the step for an x86 instruction that moves or computes data, as opposed to transferring control."""
    first, second = (*operands, _NO_OPERAND, _NO_OPERAND)[:2]
    effect = _effect(name, len(operands))
    reads, writes = _registers_used(name, operands, effect)
    if name in _STRING_OPERATIONS and not (first.register | second.register) >> _FIRST_VECTOR:
        return _string_step(operands, prefix, reads, writes)
    if name == "mov" and first.text == "eax" and second.text == _FRAME_FILL:
        return MachineStep(steps.FILL, 0, writes)
    if name == "push" or (name == "pop" and not first.is_memory):
        return _push_or_pop(name, first, writes, bitness)
    if first.text in _STACK or second.text in _STACK:
        return _stack_pointer_step(name, first, second, writes)
    if first.is_memory:
        return _memory_step(operands, first, effect.reads_first, effect.writes_first, reads, writes)
    if memory := next((operand for operand in operands if operand.is_memory), None):
        if name == "lea":
            return _address_step(first, memory, reads, writes)
        return _memory_step(operands, memory, True, False, reads, writes)
    if name == "xchg" and first == second:
        return MachineStep(steps.PADDING)
    return MachineStep(steps.MOVE if second.is_register and _COPIES.fullmatch(name) else steps.COMPUTE, reads, writes)


def _registers_used(name: str, operands: list[_Operand], effect: _Effect) -> tuple[int, int]:
    """Return the bit masks of the registers that an x86 instruction reads, and of those that it writes."""
    reads, writes = effect.implied_reads, effect.implied_writes
    if not operands:
        return reads, writes
    first, sources = operands[0], operands[1:]
    if effect.clears and operands[-1].is_register and operands[-1] == operands[-2]:
        return 0, first.register
    if effect.merges:
        sources = sources[-1:]
    # These replace only a part of their register.
    partial = name in ("movss", "movsd") and operands[-1].is_register
    if effect.reads_first or partial:
        reads |= first.register
    if effect.writes_first:
        writes |= first.register
    if name in ("xchg", "xadd", "mulx"):
        writes |= sources[0].register
    reads |= first.address_registers
    for operand in sources:
        reads |= operand.register | operand.address_registers
    return reads, writes


def _string_step(operands: list[_Operand], prefix: str, reads: int, writes: int) -> MachineStep:
    """Return the step for a string instruction such as movs or stos.

    These advance their own pointers, and with a rep prefix also count rcx down.
    """
    moved = _BITS["rcx"] if prefix else 0
    for operand in operands:
        moved |= operand.address_registers
    return MachineStep(steps.COMPUTE, reads | moved, writes | moved)


def _push_or_pop(name: str, operand: _Operand, writes: int, bitness: int) -> MachineStep:
    if name == "pop":
        return MachineStep(steps.ADJUST, 0, writes, bitness // 8)
    from_frame = operand.base in (*_STACK, *_FRAME)
    return MachineStep(steps.PASS if from_frame else steps.ADJUST, offset=-bitness // 8)


def _stack_pointer_step(name: str, first: _Operand, second: _Operand, writes: int) -> MachineStep:
    if name == "cmp" and second.is_memory:
        # Only Go compares the stack pointer with a limit in memory.
        return MachineStep(steps.RUNTIME)
    if name in ("sub", "add") and not second.is_register and not second.is_memory:
        amount = signed(int(second.text, 0))
        return MachineStep(steps.ADJUST, offset=-amount if name == "sub" else amount)
    if name == "mov" and second.text in _STACK:
        return MachineStep(steps.SET_FRAME if first.text in _FRAME else steps.ADDRESS, 0, writes)
    return MachineStep(steps.ADJUST)


def _address_step(target: _Operand, memory: _Operand, reads: int, writes: int) -> MachineStep:
    """Return the step for a lea, which sets the frame pointer, takes a stack slot's address, or only computes."""
    if memory.base in _STACK and target.text in _FRAME:
        return MachineStep(steps.SET_FRAME, 0, writes, memory.offset)
    in_frame = memory.base in (*_STACK, *_FRAME)
    return MachineStep(steps.ADDRESS if in_frame else steps.COMPUTE, reads, writes, 0, 0, memory.base in _FRAME)


def _memory_step(
    operands: list[_Operand], memory: _Operand, is_read: bool, is_written: bool, reads: int, writes: int
) -> MachineStep:
    """Return the step for an instruction with a memory operand, telling stack slots from other memory."""
    via_frame = memory.base in _FRAME
    if not (via_frame or memory.base in _STACK):
        return MachineStep(steps.ESCAPE if is_written else steps.FETCH, reads, writes)
    if memory.indexed:
        return MachineStep(steps.ADDRESS, reads, writes, 0, 0, via_frame)
    kind = steps.LOAD
    if is_written:
        kind = steps.UPDATE if is_read else steps.STORE
    width = memory.size
    values = (reads & ~memory.address_registers) | writes
    if not values and len(operands) == 1:
        # The x87 unit and the control registers can only be reached through memory.
        width = 0
    return MachineStep(kind, reads, writes, memory.offset, -width if values >> _FIRST_VECTOR else width, via_frame)
