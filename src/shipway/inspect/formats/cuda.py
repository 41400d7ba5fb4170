"""Read CUDA device code: fat binaries wherever they lie, and loose cubin and PTX files."""

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import DeviceCode, GpuTarget, Verdict
from shipway.inspect.image import ImageSection

MAGIC = b"\x50\xed\x55\xba\x01\x00\x10\x00"
NVCC_SECTIONS = (".nv_fatbin", ".nv_fatb", "__nv_fatbin")
MAX_CUBIN = 256 << 20
_ENTRY = struct.Struct("<H2xIQI6xHI8xQ8xQ")
_PTX, _CUBIN = 1, 2
_DEBUG, _LZ4, _ZSTD, _ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x2, 0x2000, 0x8000, 0x100000, 0x200000
_PTXAS_OPTIONS = re.compile(rb"ptxas\0Cuda compilation tools[^\0]{0,200}\0[^\0]{0,200}\0([^\0]{0,4000})")
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+)")
# This maps a major version of PTX to the major version of the CUDA toolkit that writes it.
_TOOLKITS = {7: 11, 8: 12, 9: 13}
_LEVEL = re.compile(rb"(?:^|[\s\0])(?:-O ?|--?opt-level[ =])(\d)")
_PTX_HEAD = re.compile(rb"(?:\s|//[^\n]*\n)*+\.version\s+\d+\.\d+(?:\s|//[^\n]*\n)++\.target\s+sm_(\d+)([af]?)(.*)")
_DEBUG_BUILD, _NO_OPTIMIZER = "-G", "-Xptxas -O0"


class _Unit(NamedTuple):
    targets: tuple[GpuTarget, ...]
    cause: str | None
    """The flag that left the code unoptimized, or None if there is none."""
    toolkit: int | None = None


class _Entry(NamedTuple):
    target: GpuTarget
    flags: int
    options: bytes
    payload: Blob
    unpacked_size: int
    isa_major: int


def is_ptx(head: bytes) -> bool:
    return b".version" in head and _PTX_HEAD.match(head) is not None


def read_ptx(blob: Blob) -> DeviceCode | None:
    header = _PTX_HEAD.match(blob.peek(0, 1 << 16))
    if header is None:
        return None
    target = GpuTarget(int(header[1]), header[2].decode(), ptx=True)
    return _summarise([_Unit((target,), _DEBUG_BUILD if b"debug" in header[3] else None)])


def read_cubin(blob: Blob) -> DeviceCode | None:
    """Return a cubin's target, and whether it was built with -G or -Xptxas -O0."""
    abi = blob.read(8, 1)[0]
    flags = blob.unpack("<I", 48)[0]
    number = flags >> 8 & 0xFF if abi >= 8 else flags & 0xFF
    options = _ptxas_options(blob)
    suffix = re.search(rb"-arch sm_\d+([af])", options)
    target = GpuTarget(number, suffix[1].decode() if suffix else "a" if abi < 8 and flags & 0x800 else "", ptx=False)
    # Cubins from before CUDA 12.8 record no options. Only -G gives one the table of its registers.
    debug = b" -g " in b" " + options if options else blob.holds(b".nv_debug_info_reg_sass\0")
    return _summarise([_Unit((target,), _DEBUG_BUILD if debug else _NO_OPTIMIZER if _level_zero(options) else None)])


def read_sections(sections: Iterable[ImageSection]) -> DeviceCode | None:
    """Find the CUDA fat binaries in a binary's sections, and return their targets and verdict, or None if none."""
    return _summarise([unit for part in sections for unit in _fatbins_in(part.content, part.name in NVCC_SECTIONS)])


def read_fatbin(blob: Blob) -> DeviceCode | None:
    return _summarise(list(_fatbins_in(blob, holds_only_fatbins=True)))


def _fatbins_in(blob: Blob, holds_only_fatbins: bool) -> Iterator[_Unit]:
    """Yield a unit for each fat binary in a blob.

    A damaged one raises MalformedError if the blob holds nothing else. In ordinary data it is skipped, because the
    magic bytes also occur for other reasons, as in the CUDA runtime.
    """
    at = 0
    while (skip := next(blob.part(at, blob.size - at).find_all(MAGIC), None)) is not None:
        try:
            entries, size = _container(blob, at + skip)
        except MalformedError:
            if holds_only_fatbins:
                raise
            entries, size = [], len(MAGIC)
        yield _judge_unit(entries)
        at += skip + size


def _container(blob: Blob, start: int) -> tuple[list[_Entry], int]:
    """Parse the fat binary at `start`, and return its PTX and cubin entries and its size in bytes."""
    size = blob.unpack("<Q", start + 8)[0]
    body = blob.part(start + 16, size, "a CUDA fat binary")
    entries = []
    at = 0
    while at < size:
        kind, header_size, stored, packed, isa, number, flags, unpacked = _ENTRY.unpack(body.read(at, _ENTRY.size))
        if not 48 <= header_size <= 1 << 20:
            raise MalformedError("damaged: an entry of a CUDA fat binary has no valid header")
        payload = body.part(at + header_size, stored, "an entry of a CUDA fat binary")
        if kind in (_PTX, _CUBIN):
            suffix = "a" if flags & _ARCH_SPECIFIC else "f" if flags & _FAMILY_SPECIFIC else ""
            options = body.read(at + _ENTRY.size, max(header_size - _ENTRY.size, 0))
            payload = payload.part(0, packed) if flags & (_LZ4 | _ZSTD) else payload
            entries.append(_Entry(GpuTarget(number, suffix, kind == _PTX), flags, options, payload, unpacked, isa))
        at += header_size + stored
    return entries, 16 + size


def _judge_unit(entries: list[_Entry]) -> _Unit:
    """Return the targets of one fat binary's entries, the flag that left them unoptimized, and the CUDA version."""
    targets = tuple(sorted({entry.target for entry in entries}))
    if any(entry.flags & _DEBUG for entry in entries):
        return _Unit(targets, _DEBUG_BUILD)
    # nvcc gives ptxas the same options for each target, so the smallest cubin speaks for all.
    cubin = min((e for e in entries if not e.target.ptx), key=lambda entry: entry.payload.size, default=None)
    ptx = [entry for entry in entries if entry.target.ptx]
    options = [entry.options for entry in ptx]
    toolkit = _TOOLKITS.get(ptx[0].isa_major) if ptx else None
    if cubin:
        content = _unpack(cubin)
        options.append(_ptxas_options(content))
        if release := next(filter(None, map(_RELEASE.search, _notes(content))), None):
            toolkit = int(release[1])
    return _Unit(targets, _NO_OPTIMIZER if any(map(_level_zero, options)) else None, toolkit)


def _unpack(entry: _Entry) -> Blob:
    """Return a fat binary entry's payload, decompressed if it is LZ4 or Zstandard."""
    if not entry.flags & (_LZ4 | _ZSTD):
        return entry.payload
    if entry.unpacked_size > MAX_CUBIN:
        raise MalformedError(f"a compressed cubin unpacks to more than the limit of {MAX_CUBIN >> 20} MiB")
    if entry.flags & _LZ4:
        import lz4.block

        return Blob.of(lz4.block.decompress(entry.payload.read(0, entry.payload.size), entry.unpacked_size))
    import zstandard

    return Blob.of(zstandard.ZstdDecompressor().stream_reader(entry.payload.stream()).read(entry.unpacked_size))


def _notes(cubin: Blob) -> Iterator[bytes]:
    """Yield the content of each ELF note section of a cubin. The one that matters is .note.nv.tkinfo."""
    if cubin.peek(0, 5) != b"\x7fELF\x02":
        return
    table, count = cubin.unpack("<Q12xH", 40)
    for kind, offset, size in struct.iter_unpack("<4xI16xQQ24x", cubin.read(table, 64 * count)):
        if kind == 7:
            yield cubin.peek(offset, min(size, 1 << 20))


def _ptxas_options(cubin: Blob) -> bytes:
    """Return the ptxas options that a cubin's notes record, or no bytes. Of several, one with -O0 is preferred."""
    found: list[bytes] = next(filter(None, map(_PTXAS_OPTIONS.findall, _notes(cubin))), [b""])
    return next(filter(_level_zero, found), found[0])


def _level_zero(options: bytes) -> bool:
    return _LEVEL.findall(options)[-1:] == [b"0"]


def _summarise(units: list[_Unit]) -> DeviceCode | None:
    """Combine the units into one verdict with all their GPU targets. Return None if no unit has a target."""
    if not (units := [unit for unit in units if unit.targets]):
        return None
    targets = tuple(sorted({target for unit in units for target in unit.targets}, key=lambda t: (t.ptx, t)))
    target_sets = tuple(sorted({unit.targets for unit in units}))
    faults = [unit.cause for unit in units if unit.cause]
    listed = ", ".join(map(str, targets))
    toolkits = tuple(sorted({unit.toolkit for unit in units if unit.toolkit}))
    causes = tuple(sorted(set(faults)))
    verdict: Verdict = "optimized"
    evidence = f"none of {len(units)} CUDA modules was built with -G or -Xptxas -O0"
    if faults:
        verdict = "unoptimized" if len(faults) == len(units) else "mixed"
        evidence = f"{len(faults)} of {len(units)} CUDA modules built with {' or '.join(causes)}"
    return DeviceCode(verdict, f"{evidence}; targets: {listed}", targets, target_sets, causes=causes, toolkits=toolkits)
