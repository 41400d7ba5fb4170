"""Find out whether a library's start-up code leaves the floating-point unit in another mode."""

import re
from collections.abc import Callable

import numpy as np

from shipway.inspect.image import Image

_FLUSHES = "flushes denormal numbers to zero"
_SHORT = 512
# This matches ldmxcsr or fldcw with an operand on the stack.
_X86_WRITE = re.compile(rb"(\x0f\xae|\xc5\xf8\xae)[\x14\x54\x55]|\xd9[\x2c\x6c\x6d]")
_FLUSH_TO_ZERO, _DENORMALS_ARE_ZERO, _FULL_PRECISION = 0x8000, 0x40, 0x300
_AARCH64_WRITE = 0xD51B4400
_AARCH64_RETURN = 0xD65F03C0


def changed_at_load(image: Image) -> str | None:
    """Describe how a library's constructor or PyInit_ function changes the floating-point mode, or return None."""
    find = _FINDERS.get(image.arch)
    if find is None or image.kind != "library":
        return None
    loaded = image.loaded
    roots = {address: f"the constructor at {address:#x}" for address in loaded.constructors() if address > 0}
    for address, name in (roots | {address: name for name, address in loaded.modules.items()}).items():
        if effect := find(loaded.read(address, _SHORT), image.arch):
            return f"{name} {effect}"
    return None


def _in_x86(code: bytes, arch: str) -> str | None:
    """Describe how an x86 function leaves the floating-point mode changed, or return None if it does not."""
    if not _X86_WRITE.search(code):
        return None
    from shipway.inspect.machine.x86_decoder import disassembler

    effect = None
    bits = 0
    cleared = 0
    constant = 0
    end = 0
    for address, _, name, text in disassembler(64 if arch == "x86_64" else 32).disasm_lite(code, 0):
        operand = text.rpartition(", ")[2]
        number = int(operand, 0) if operand[:1].isdigit() else 0
        shift = 8 if re.match(r"[abcd]h,", text) else 0
        if name == "mov" and number:
            constant = number
        elif name == "or":
            bits |= number << shift or constant
        elif name == "and" and number:
            cleared |= ~number << shift
        elif name.endswith("ldmxcsr"):
            # A later write that sets nothing puts the old mode back.
            effect = _FLUSHES if bits & (_FLUSH_TO_ZERO | _DENORMALS_ARE_ZERO) else None
            bits = 0
            constant = 0
        elif name == "fldcw":
            effect = "lowers the precision of long double" if cleared & ~bits & _FULL_PRECISION else None
            bits = cleared = 0
        elif name.startswith("j") and number < len(code):
            end = max(end, number)
        if name in ("ret", "jmp", "int3") and address >= end:
            break
    return effect


def _in_aarch64(code: bytes, arch: str) -> str | None:
    if b"\x44\x1b\xd5" not in code:
        return None
    effect = None
    sets_bit = False
    for word in np.frombuffer(code, "<u4", len(code) // 4).tolist():
        # Bit 24, which flushes to zero, is set by mov or by orr.
        sets_bit |= word & 0x7FFFFFE0 == 0x52A02000 or word & 0xFFFFFC00 in (0x32080000, 0xB2680000)
        if word & ~31 == _AARCH64_WRITE:
            effect = _FLUSHES if sets_bit else None
            sets_bit = False
        elif word == _AARCH64_RETURN or word >> 26 == 0b000101:
            break
    return effect


_FINDERS: dict[str, Callable[[bytes, str], str | None]] = {"x86_64": _in_x86, "x86": _in_x86, "aarch64": _in_aarch64}
