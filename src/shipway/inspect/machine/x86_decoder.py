"""Decode x86 code into steps. Compilers repeat themselves and capstone is slow to call, so its answers are cached."""

import re
import threading
from typing import NamedTuple

import capstone

from shipway.inspect.machine import steps
from shipway.inspect.machine.steps import MachineStep
from shipway.inspect.machine.x86_text import describe

_SANITIZER_TRAP = b"\x67\x0f\xb9"
_EVEX = 0x62
_LONGEST = 15
_MOST_KNOWN = 100_000
_DISPLACEMENT = re.compile(r" ([+-]) (\d\w*)\]")
_ENDS_WITH_A_CONSTANT = re.compile(r", -?\d\w*$")
_HOLD_THEIR_DISPLACEMENT = (steps.LOAD, steps.STORE, steps.UPDATE, steps.SET_FRAME)


def _plain_branches() -> dict[bytes, tuple[int, int, int]]:
    """Return a table from the first two bytes of a direct call, jump or branch to its kind, opcode size and size.

    These instructions cannot be cached, because their bytes differ with their target.
    """
    opcodes = {0xE8: (steps.CALL, 1, 5), 0xE9: (steps.JUMP, 1, 5), 0xEB: (steps.JUMP, 1, 2)}
    opcodes |= dict.fromkeys(range(0x70, 0x80), (steps.BRANCH, 1, 2))
    short = {bytes((opcode, second)): form for opcode, form in opcodes.items() for second in range(256)}
    return short | {bytes((0x0F, second)): (steps.BRANCH, 2, 6) for second in range(0x80, 0x90)}


_BRANCHES = _plain_branches()
_CALL = MachineStep(steps.CALL)
_per_thread = threading.local()


def disassembler(bitness: int) -> capstone.Cs:
    """Return this thread's capstone disassembler for 32-bit or 64-bit x86. Threads cannot share one."""
    handles = vars(_per_thread)
    if str(bitness) not in handles:
        handle = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64 if bitness == 64 else capstone.CS_MODE_32)
        handle.skipdata = True
        handles[str(bitness)] = handle
    return handles[str(bitness)]


class _Form(NamedTuple):
    """A cached decoding, shared by the instructions whose bytes are the same up to the displacement."""

    size: int
    step: MachineStep
    offset_bytes: slice | None = None
    """The bytes in which each instruction of this form has its own stack offset."""


class Decoder:
    """An x86 decoder that caches each instruction by its bytes up to the displacement.

    Those bytes fix its length and all else that matters.
    """

    def __init__(self, bitness: int) -> None:
        self._bitness = bitness
        self._forms: dict[bytes, _Form] = {}
        self._key_sizes: dict[bytes, tuple[int, ...]] = {}
        """The lengths of the cache keys to try, by an instruction's first two bytes."""

    def decode(self, code: bytes, limit: int) -> tuple[list[int], list[MachineStep]]:
        """Decode up to `limit` x86 instructions, and return their offsets, with the end's, and their steps."""
        forms = self._forms
        key_sizes = self._key_sizes
        end = len(code)
        offsets = [0]
        decoded = list[MachineStep]()
        at = 0
        for _ in range(limit):
            head = code[at : at + 2]
            if branch := _BRANCHES.get(head):
                kind, opcode_size, size = branch
                if kind == steps.CALL:
                    step = _CALL
                else:
                    step = MachineStep(
                        kind,
                        0,
                        0,
                        at + size + int.from_bytes(code[at + opcode_size : at + size], "little", signed=True),
                    )
            elif not head:
                break
            else:
                for key_size in key_sizes.get(head, ()):
                    if form := forms.get(code[at : at + key_size]):
                        break
                else:
                    form = self._learn(code[at : at + _LONGEST])
                size, step, offset_bytes = form
                if offset_bytes:
                    kind, reads, writes, _, width, via_frame = step
                    offset = int.from_bytes(code[at : at + size][offset_bytes], "little", signed=True)
                    step = MachineStep(kind, reads, writes, offset, width, via_frame)
                elif steps.BRANCH <= step.kind <= steps.JUMP:
                    step = step._replace(offset=at + step.offset)
            if at + size > end:
                size = end - at
                step = MachineStep(steps.TRAP)
            at += size
            offsets.append(at)
            decoded.append(step)
        return offsets, decoded

    def _learn(self, code: bytes) -> _Form:
        """Disassemble the first instruction of `code` with capstone, cache its form, and return that form."""
        # The code is padded, so that an instruction which is cut short has the same length whether it is cached or not.
        code = code.ljust(_LONGEST, b"\0")
        _, size, mnemonic, text = next(disassembler(self._bitness).disasm_lite(code, 0, 1))
        if code.startswith(_SANITIZER_TRAP):
            # capstone 5 leaves out this instruction's operand.
            size = 5 if code[3] == 0x40 else 4
        form = _Form(size, describe(mnemonic, text, size, self._bitness))
        key = code[:size]
        if mnemonic == ".byte":
            return form
        if displacement := _displacement_in(key, text):
            key = key[: displacement.start]
            if form.step.kind in _HOLD_THEIR_DISPLACEMENT:
                form = form._replace(offset_bytes=displacement)
        if len(self._forms) > _MOST_KNOWN:
            self._forms.clear()
        self._forms[key] = form
        if len(key) not in (sizes := self._key_sizes.get(code[:2], ())):
            self._key_sizes[code[:2]] = (*sizes, len(key))
        return form


def _displacement_in(instruction: bytes, text: str) -> slice | None:
    """Return the slice of an instruction's bytes that holds its memory displacement.

    Return None unless that place is certain, and at most a constant follows it. EVEX instructions give None too,
    because they scale a short displacement.
    """
    if not (found := _DISPLACEMENT.search(text)) or _EVEX in instruction:
        return None
    distance = int(found[1] + found[2], 0)
    encoded = (distance % (1 << 32)).to_bytes(4, "little")
    if -128 <= distance < 128:
        if encoded in instruction:
            return None
        encoded = encoded[:1]
    start = instruction.find(encoded)
    if start < 0 or start != instruction.rfind(encoded):
        return None
    end = start + len(encoded)
    return slice(start, end) if end == len(instruction) or _ENDS_WITH_A_CONSTANT.search(text) else None


DECODERS = {32: Decoder(32), 64: Decoder(64)}
