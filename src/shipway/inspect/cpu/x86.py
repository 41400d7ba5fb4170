"""Find x86-64's extensions in machine code. Byte patterns find them quickly, and a reader confirms them."""

import re
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from shipway.inspect.blob import NO_ADDRESSES, Addresses, byte_set
from shipway.inspect.cpu.instructions import Bytes, Calls, Flow, Habit, Instruction, InstructionSet
from shipway.inspect.machine.x86_decoder import disassembler

_VEX2, _VEX3, _EVEX = 0xC5, 0xC4, 0x62
_SEGMENT_PREFIXES = b"\x26\x2e\x36\x3e\x64\x65\x67"
_AT_ONCE = 24
_NEAR = 24
_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")
_BY_NAME = {
    "avx512f": re.compile(r"k\w+"),
    "bmi": re.compile(r"andn|bextr|bls\w+"),
    "bmi2": re.compile(r"bzhi|mulx|pdep|pext|rorx|s(ar|h[lr])x"),
    "fma": re.compile(r"vfn?m(add|sub)\w+"),
    "f16c": re.compile(r"vcvtp(h2ps|s2ph)"),
    "avx2": re.compile(r"vpbroadcast\w|v\w+i128|vps[lr][la]v\w|vp?gather\w+|vpblendd|vperm([dq]|p[sd])|vpmaskmov\w"),
}
_AVX2_IF_WIDE = re.compile(r"vp(?!ermil|erm2f|test)\w+")
_ENDS = re.compile(r"retf?q?|ud[012]b?|int3?|hlt")
_POINTER = r"(r[a-z]+|r\d+|qword ptr [^,]*)"
_POINTER_TEST = re.compile(rf"test (r[a-z]+|r\d+), \1|cmp {_POINTER}, (0|{_POINTER})")
_HABITS_BY_NAME = {"shlx": "shift", "shrx": "shift", "sarx": "shift", "mulx": "multiply"}
_KEEPS_FLAGS = re.compile(r"v?mov\w*|lea|nop|push|pop")


# After these, a byte that could start a VEX instruction names two registers.
_TAKES_REGISTERS = byte_set(
    *b"\x01\x09\x11\x19\x21\x29\x31\x39\x63\x80\x81\x83\x84\x85\x88\x89\x8b\xc1\xc7\xf6\xe8\xe9"
)
_COMMON = (*b"\x10\x11\x28\x29\x2a\x2e\x2f\x57\x58\x59\x5a\x5c\x5e\x6e\x6f\x7e\x7f\xd4\xd6\xef\xfe",)
_MOVES = byte_set(*b"\x10\x11\x28\x29\x2b\x6f\x77\x7f\xe7")
_VECTOR_OPCODES, _VEX_OPCODES = byte_set(*_COMMON), byte_set(*_COMMON, 0x77)
# These are the second bytes of a prefix with no extended register, or with one or two.
_VEX3_MAPS = byte_set(*(registers | table for registers in (0xE0, 0xC0, 0xA0, 0x80, 0x60, 0x40) for table in (1, 2, 3)))
_EVEX_MAPS = byte_set(*(registers | table for registers in (0xF0, 0xE0, 0xD0, 0xB0, 0x70, 0x60) for table in (1, 2, 3)))


def _find_extensions(code: Bytes) -> Addresses:
    """Return the offsets that seem to start a VEX or EVEX instruction, such as AVX or AVX-512, by bytes alone."""
    body = code[1:-4]
    at = np.flatnonzero(((body & 0xFE) == _VEX3) | (body == _EVEX)) + 1
    at = at[~_TAKES_REGISTERS[code[at - 1]]]
    first, second, third, fourth = (code[at + n] for n in range(4))
    # The upper half of a distance is all zeros or all ones.
    plausible = (third != 0xFF) & (third != 0)
    short = (first == _VEX2) & _VEX_OPCODES[third] & (second >= 0x40)
    long = (first == _VEX3) & _VEX3_MAPS[second] & plausible & (fourth != 0xFF)
    widest = (first == _EVEX) & _EVEX_MAPS[second] & (third & 4 == 4) & plausible & (fourth & 0x60 != 0x60)
    at = at[short | long | widest]
    # Real ones come in groups, and a chance match seldom has another near it.
    close = np.diff(at) <= _NEAR
    return np.asarray(at[np.append(close, False)[: len(at)] | np.append(False, close)[: len(at)]])


def _count_vectors(code: Bytes) -> dict[str, int]:
    """Count the instructions that compute with 256 bits, and those of AVX-512. Only runs of them count."""
    at = _find_extensions(code)
    first = code[at]
    is_short = first == _VEX2
    is_wide = np.where(is_short, code[at + 1], code[at + 2]) & 4 == 4
    # Every C runtime copies memory with wide moves.
    is_move = _MOVES[np.where(is_short, code[at + 2], code[at + 3])]
    found = {"avx2": at[(first != _EVEX) & is_wide & ~is_move], "avx512f": at[first == _EVEX]}
    return {feature: int((places[2:] - places[:-2] <= 2 * _NEAR).sum()) for feature, places in found.items()}


def _older_vectors(code: Bytes) -> Addresses:
    """Return the offsets that seem to hold a common SSE instruction without a VEX prefix."""
    at = np.flatnonzero(code[:-1] == 0x0F)
    return np.asarray(at[_VECTOR_OPCODES[code[at + 1]]])


def _on_registers(opcode: int, forms: tuple[int, ...], code: Bytes) -> Addresses:
    """Return the offsets of an opcode whose ModRM byte, apart from its register operand, is one of `forms`."""
    at = np.flatnonzero(code[:-1] == opcode)
    return np.asarray(at[np.isin(code[at + 1] & 0xF8, forms)])


def _bmi2(opcode: int, code: Bytes) -> Addresses:
    """Return the offsets that seem to hold the VEX-encoded BMI2 instruction with this opcode."""
    at = np.flatnonzero(code[:-3] == _VEX3)
    return np.asarray(at[(code[at + 1] & 0x1F == 2) & (code[at + 3] == opcode)])


def _calls(code: Bytes) -> Calls:
    """Find what looks like a direct or RIP-relative call or jump in x86-64 code, with the distance to each target."""
    if len(code) < 6:
        return Calls(NO_ADDRESSES, NO_ADDRESSES, np.zeros(0, np.bool_))
    opcode = code[1:-4]
    before = code[:-5]
    via_pointer = (before == 0xFF) & ((opcode == 0x15) | (opcode == 0x25))
    at = np.flatnonzero(((opcode & 0xFE) == 0xE8) | via_pointer)
    distances = np.ndarray((len(code) - 3,), "<i4", code, 0, (1,))[at + 2]
    return Calls(at + 1, distances.astype(np.int64) + 5, via_pointer[at])


def _stub_jumps(code: Bytes, address: int) -> tuple[Addresses, Addresses]:
    """Return the address of each PLT stub's jump in the code at `address`, and of the pointer that it reads."""
    calls = _calls(np.append(np.append(np.zeros(1, np.uint8), code), np.zeros(4, np.uint8)))
    places = calls.positions[calls.via_pointer] - 1 + address
    return places, places + calls.distances[calls.via_pointer]


def _find_cpuid(code: Bytes) -> Addresses:
    at = np.flatnonzero(code[1:] == 0xA2)
    return np.asarray(at[code[at] == 0x0F])


def _read(code: bytes, address: int) -> Iterator[Instruction]:
    """Decode the x86-64 code at `address`, and yield each instruction with its control flow and its extension."""
    at = 0
    condition = ""
    after_call = False
    masked = False
    while at < len(code):
        window = code[at : at + _AT_ONCE * 15]
        for place, size, mnemonic, text in disassembler(64).disasm_lite(window, address + at, _AT_ONCE):
            name = mnemonic.rpartition(" ")[2]
            if name[0] == "j" or name == "call":
                yield _transfer(place, size, name, text, "" if masked else condition, after_call)
                condition = ""
                after_call = name == "call"
                masked = False
            else:
                yield _plain(place, size, name, text, code[at : at + size].lstrip(_SEGMENT_PREFIXES)[:1])
                if not _KEEPS_FLAGS.fullmatch(name):
                    after_call = after_call and not condition
                    condition = f"{name} {text}"
                    # A word of feature bits is masked, and then compared like a pointer.
                    masked |= name in ("and", "andn")
            at += size


def _referenced(address: int, size: int, text: str) -> int:
    """Return the address that an instruction's RIP-relative operand refers to, or 0 if it has none."""
    found = _RELATIVE.search(text)
    return address + size + int(found[1] + found[2], 0) if found else 0


def _transfer(address: int, size: int, name: str, text: str, condition: str, after_call: bool) -> Instruction:
    """Return the Instruction for an x86-64 call, jump or conditional branch.

    `condition` is the text of the instruction that set the flags. Together with `after_call`, it tells a check of a
    pointer or an error code from a branch that could test the processor.
    """
    direct = text[:1].isdigit()
    target = int(text, 0) if direct else _referenced(address, size, text)
    if name == "call":
        flow = Flow.CALL
    elif name == "jmp":
        flow = Flow.JUMP if target else Flow.END
    else:
        negative = condition == "test eax, eax" and name in ("js", "jns")
        is_error_code = after_call and (negative or condition == "cmp eax, -1")
        is_pointer = name in ("je", "jne") and _POINTER_TEST.fullmatch(condition)
        flow = Flow.CHECK if is_error_code or is_pointer else Flow.CHOICE
    return Instruction(address, size, flow, target, not direct and target != 0)


def _plain(address: int, size: int, name: str, text: str, first_byte: bytes) -> Instruction:
    """Return the Instruction for an x86-64 instruction other than a call or a jump, with the extension it needs."""
    if name == "lea":
        return Instruction(address, size, Flow.ON, _referenced(address, size, text))
    operands = "ymm" if "ymm" in text else "xmm" if "xmm" in text else "cl" if text.endswith(", cl") else ""
    flow, feature, habit = _meaning(name, first_byte, operands)
    return Instruction(address, size, flow, 0, False, feature, habit, name == "cpuid", name)


@lru_cache(maxsize=1 << 13)
def _meaning(name: str, first_byte: bytes, operands: str) -> tuple[Flow, str | None, str | None]:
    """Return an x86-64 instruction's control flow, the extension that it needs, and the habit that it shows.

    `operands` is "ymm", "xmm", "cl" or empty.
    """
    if name == ".byte":
        return Flow.DATA, None, None
    if name == "nop" or _ENDS.fullmatch(name):
        return Flow.PADDING if name == "nop" else Flow.END, None, None
    if first_byte == bytes([_EVEX]):
        return Flow.ON, "avx512f", "vector"
    if first_byte in (bytes([_VEX2]), bytes([_VEX3])):
        usual = "avx2" if operands == "ymm" and _AVX2_IF_WIDE.fullmatch(name) else "avx"
        feature = next((found for found, pattern in _BY_NAME.items() if pattern.fullmatch(name)), usual)
        return Flow.ON, feature, "vector" if name[0] == "v" else _HABITS_BY_NAME.get(name)
    if operands == "xmm" and not name.startswith("sha"):
        return Flow.ON, None, "vector"
    if operands == "cl" and name in ("shl", "sal", "shr", "sar"):
        return Flow.ON, None, "shift"
    return Flow.ON, "movbe" if name == "movbe" else None, "multiply" if name == "mul" else None


_HABITS = {
    "vector": Habit("avx", "use vector registers", _find_extensions, _older_vectors, 3),
    "shift": Habit(
        "bmi2",
        "shift by a variable",
        partial(_bmi2, 0xF7),
        partial(_on_registers, 0xD3, (0xE0, 0xE8, 0xF8)),
        6,
        is_rare=True,
    ),
    "multiply": Habit(
        "bmi2", "multiply to 128 bits", partial(_bmi2, 0xF6), partial(_on_registers, 0xF7, (0xE0,)), 10, is_rare=True
    ),
}
INSTRUCTIONS = InstructionSet(_read, _find_extensions, _HABITS, _calls, _stub_jumps, _find_cpuid, _count_vectors)
