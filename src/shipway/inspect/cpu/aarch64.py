"""Find AArch64's extensions in machine code. Each is a few bit patterns, from Arm's encoding tables."""

from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from shipway.inspect.blob import Addresses
from shipway.inspect.cpu.instructions import Bytes, Calls, Flow, Habit, Instruction, InstructionSet
from shipway.inspect.machine.aarch64 import words_in
from shipway.inspect.machine.steps import signed

# Each row is a mask, a value, an extension and a name. The first match counts, and None marks a baseline pattern.
_PATTERNS = (
    (0x3FFFFC00, 0x38BFC000, "rcpc", "ldapr"),
    (0x3F208C00, 0x38200000, "lse", "an atomic update"),
    (0x3F20FC00, 0x38208000, "lse", "swp"),
    (0x3FA07C00, 0x08A07C00, "lse", "cas"),
    (0xBFA07C00, 0x08207C00, "lse", "casp"),
    (0x3F200C00, 0x19000000, "rcpc2", "ldapur or stlur"),
    (0x7FE0E000, 0x1AC04000, "crc", "crc32"),
    (0xFFFFFBFF, 0xD65F0BFF, "pauth", "retaa"),
    (0xFFFFFC00, 0x1E7E0000, "jscvt", "fjcvtzs"),
    (0xFFBE7C00, 0x1E284000, "frintts", "frint32 or frint64"),
    (0xFF3FCC00, 0x4E284800, "crypto", "aes"),
    (0xFFE08C00, 0x5E000000, "crypto", "sha1 or sha256"),
    (0xBFE0FC00, 0x0EE0E000, "crypto", "pmull"),
    (0xFF000000, 0xCE000000, "sha3", "sha512 or eor3"),
    (0x9FE0FC00, 0x0E809400, "dotprod", "sdot or udot"),
    (0x9FC0F400, 0x0F80E000, "dotprod", "sdot or udot"),
    (0xDFE0F400, 0x4E80A400, "i8mm", "smmla"),
    (0xBFE0FC00, 0x0E809C00, "i8mm", "usdot"),
    (0xBF60EC00, 0x2E40EC00, "bf16", "bfdot or bfmmla"),
    (0xFFFFFC00, 0x1E634000, "bf16", "bfcvt"),
    (0xBF20F400, 0x2E008400, "rdma", "sqrdmlah"),
    (0xBF20C400, 0x2E00C400, "fcma", "fcmla or fcadd"),
    # ARMv8.0 converts halves, and does no more with them.
    (0xFFFE7C00, 0x1EE24000, None, ""),
    (0x7EC00000, 0x1EC00000, "fp16", "half-precision arithmetic"),
    (0x9F60C400, 0x0E400400, "fp16", "half-precision arithmetic"),
    # Unwinders count a vector's length, but only for a frame that has SVE state.
    (0xFF30FC00, 0x0420E000, None, ""),
    (0x1E000000, 0x04000000, "sve", "an SVE instruction"),
)
_EXCLUSIVE_LOAD = (0x3FC00000, 0x08400000)
# This matches mrs from MIDR_EL1 or an ID register, which Linux answers.
_READS_ID = (0xFFFFF000, 0xD5380000)
# These are ptrue, and sdot or udot. Tables of constants among the code hardly ever match patterns that are so long.
_TELLING_VECTORS = {"sve": (0xFF3EFC10, 0x2518E000), "dotprod": (0x9FE0FC00, 0x0E809400)}
_NOP = 0xD503201F
# This table tells from bits 21 to 31 whether any pattern can match, which spares most words the full search.
_TOPS = np.arange(1 << 11, dtype=np.uint32) << 21
_MAY_FIT = np.any([(_TOPS ^ value) & mask & 0xFFE00000 == 0 for mask, value, _, _ in _PATTERNS], axis=0)


def _find_extensions(code: Bytes, only: str | None = None) -> Addresses:
    """Return the offsets of the AArch64 instructions that need any extension, or the one that `only` names."""
    words = words_in(code)
    at = np.flatnonzero(_MAY_FIT.take(words >> 21))
    candidates = words[at]
    found = np.zeros(len(at), np.bool_)
    for mask, value, feature, _ in reversed(_PATTERNS):
        if only in (None, feature):
            found[candidates & mask == value] = feature is not None
    return np.asarray(at[found] * 4)


def _find_pattern(pattern: tuple[int, int], code: Bytes) -> Addresses:
    """Return the offsets of the instruction words that match a (mask, value) pattern."""
    return np.flatnonzero(words_in(code) & pattern[0] == pattern[1]) * 4


def _count_vectors(code: Bytes) -> dict[str, int]:
    return {feature: len(_find_pattern(pattern, code)) for feature, pattern in _TELLING_VECTORS.items()}


def _calls(code: Bytes) -> Calls:
    """Find the direct calls and jumps (bl and b) in AArch64 code, with the distance to each target."""
    words = words_in(code)
    at = np.flatnonzero(words & 0x7C000000 == 0x14000000)
    distances = (words[at] << 6).view(np.int32) >> 4
    return Calls(at * 4, distances.astype(np.int64), np.zeros(len(at), np.bool_))


def _stub_jumps(code: Bytes, address: int) -> tuple[Addresses, Addresses]:
    """Return the address of each PLT stub in the code at `address`, and of the pointer that it jumps through.

    A stub starts with adrp x16, and then loads x17 from that page.
    """
    words = words_in(code).astype(np.int64)
    at = np.flatnonzero((words[:-1] & 0x9F00001F == 0x90000010) & (words[1:] & 0xFFC003FF == 0xF9400211))
    pages = words[at] >> 3 & 0x1FFFFC | words[at] >> 29 & 3
    places = address + 4 * at
    return places, (places & ~0xFFF) + (pages - (pages >> 20 << 21) << 12) + 8 * (words[at + 1] >> 10 & 0xFFF)


def _read(code: bytes, address: int) -> Iterator[Instruction]:
    """Decode the AArch64 code at `address`, and yield each instruction with its control flow and its extension."""
    pages: dict[int, int] = {}
    slots: dict[int, int] = {}
    previous = 0
    since_call = 99
    for index, word in enumerate(words_in(np.frombuffer(code, np.uint8)).tolist()):
        place = address + 4 * index
        target = word & 31
        source = word >> 5 & 31
        if word >> 26 & 7 == 0b101:
            yield _control(place, word, previous, since_call <= 3, slots.get(source, 0))
        elif word & 0x1F000000 == 0x10000000:  # adr and adrp
            distance = signed(word >> 3 & ~3 | word >> 29 & 3, 21)
            pages[target] = (place & ~0xFFF) + (distance << 12) if word >> 31 else place + distance
            yield Instruction(place, 4, Flow.ON, 0 if word >> 31 else pages[target])
        elif word & 0xFFC00000 == 0x91000000 and source in pages:  # add
            yield Instruction(place, 4, Flow.ON, pages[source] + (word >> 10 & 0xFFF))
        elif word & 0xFFC00000 == 0xF9400000 and source in pages:  # ldr
            slots[target] = pages[source] + 8 * (word >> 10 & 0xFFF)
            yield Instruction(place, 4, Flow.ON, slots[target], via_pointer=True)
        else:
            slots.pop(target, None)
            yield Instruction(place, 4, *_plain(word))
        if not _keeps_flags(word):
            previous = word
        since_call = 1 if word >> 26 == 0b100101 else since_call + 1


def _keeps_flags(word: int) -> bool:
    """Return whether an instruction is a load, a store, a move or a plain addition, which keep the condition flags.

    A compiler puts these between a comparison and its branch.
    """
    is_memory = word & 0x0A000000 == 0x08000000
    is_address = word & 0x1F000000 == 0x10000000
    is_move = word & 0x7FE0FFE0 == 0x2A0003E0 or word & 0x1F800000 == 0x12800000
    return is_memory or is_address or is_move or word & 0x3F000000 == 0x11000000


@lru_cache(maxsize=1 << 15)
def _plain(word: int) -> tuple[Flow, int, bool, str | None, str | None, bool, str]:
    """Return the fields of an Instruction, from `flow` on, for an AArch64 word that has no target address."""
    feature, name = next(((f, name) for mask, value, f, name in _PATTERNS if word & mask == value), (None, ""))
    unallocated = word >> 25 & 0xF in (0b0000, 0b0001, 0b0011)
    is_atomic = feature == "lse" or word & _EXCLUSIVE_LOAD[0] == _EXCLUSIVE_LOAD[1]
    flow = Flow.ON
    if unallocated:
        flow = Flow.DATA if word else Flow.END
    return flow, 0, False, feature, "atomic" if is_atomic else None, False, name


def _control(place: int, word: int, previous: int, after_call: bool, slot: int) -> Instruction:
    """Decode an AArch64 branch, call, return or system instruction at the address `place`.

    `previous` is the last instruction that may have set the flags. Together with `after_call`, it tells a check of a
    pointer or an error code from other branches. `slot` is the address from which an indirect branch's register was
    loaded, or 0.
    """
    if word & 0x7C000000 == 0x14000000:
        return Instruction(place, 4, Flow.CALL if word >> 31 else Flow.JUMP, place + 4 * signed(word, 26))
    if word & 0x7E000000 == 0x34000000:  # cbz, cbnz
        return Instruction(place, 4, Flow.CHECK if word >> 31 else Flow.CHOICE, place + 4 * signed(word >> 5, 19))
    if word & 0x7E000000 == 0x36000000:  # tbz, tbnz
        is_sign_of_result = after_call and word & 0x80F8001F == 0x00F80000
        return Instruction(
            place, 4, Flow.CHECK if is_sign_of_result else Flow.CHOICE, place + 4 * signed(word >> 5, 14)
        )
    if word >> 24 == 0x54:
        # An error code is tested by cmn w0, 1, or by cmp w0, 0 before b.ge or b.lt.
        is_error_code = previous == 0x3100041F or (previous == 0x7100001F and word & 0xE == 0xA)
        # A pointer is tested by a cmp of two 64-bit registers, before b.eq or b.ne.
        is_pointer = previous & 0xFFE0FC1F == 0xEB00001F and word & 0xE == 0
        flow = Flow.CHECK if is_pointer or (after_call and is_error_code) else Flow.CHOICE
        return Instruction(place, 4, flow, place + 4 * signed(word >> 5, 19))
    if word & 0xFFDFFC1F == 0xD61F0000:  # br, blr
        flow = Flow.CALL if word >> 21 & 1 else Flow.JUMP
        return Instruction(place, 4, flow if slot or flow == Flow.CALL else Flow.END, slot, slot != 0)
    if word >> 25 == 0b1101011 or word >> 21 in (0x6A1, 0x6A2):  # returns, brk and hlt
        return Instruction(place, 4, *_plain(word))._replace(flow=Flow.END)
    return Instruction(
        place, 4, Flow.PADDING if word == _NOP else Flow.ON, asks_cpu=word & _READS_ID[0] == _READS_ID[1]
    )


_ATOMIC = Habit("lse", "use atomics", partial(_find_extensions, only="lse"), partial(_find_pattern, _EXCLUSIVE_LOAD), 6)
INSTRUCTIONS = InstructionSet(
    _read, _find_extensions, {"atomic": _ATOMIC}, _calls, _stub_jumps, partial(_find_pattern, _READS_ID), _count_vectors
)
