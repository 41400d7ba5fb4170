"""Find out which compiler made a binary, and which flags it recorded. These make the advice more specific."""

import re
from bisect import bisect_right
from collections import Counter

from shipway.inspect.image import Image, Origin, Unit

_GO_SETTINGS = (".go.buildinfo", "__go_buildinfo", ".data")
_LEVEL = re.compile(r"(?<!\S)-O(\w*)")
_RECORD = re.compile(rb"(?:GNU (?:C|Fortran)|[\w ]{0,20}clang version )[ -~]{0,4000}")


def is_microsofts(image: Image) -> bool:
    return b"Microsoft linker" in image.compiler_notes


def identify(image: Image) -> str | None:
    """Return the toolchain that made a binary: "go", "rustc", "msvc", "clang", "gcc", or None if it is unknown."""
    notes = image.compiler_notes
    if go_setting(image, "GOARCH"):
        return "go"
    constants = [section.content for section in image.data if section.name in (".rodata", ".rdata", "__const")]
    if b"rustc version" in notes or any(content.holds(b"/rustc/") for content in constants):
        return "rustc"
    if is_microsofts(image):
        return "msvc"
    if b"clang" in notes or image.format == "macho":
        return "clang"
    return "gcc" if b"GCC" in notes or image.format == "pe" else None


def recorded_level(record: str) -> str | None:
    """Return the last -O flag in the compiler's record of one compilation unit.

    Return "no -O" if the record lists only other flags, and None if it tells nothing about the level.
    """
    if not _RECORD.match(record.encode()):
        return None
    if levels := _LEVEL.findall(record):
        return f"-O{levels[-1]}"
    # GCC's link-time pass keeps each function's own level, so its record says nothing.
    return "no -O" if re.search(r" -[a-z]", record) and "GIMPLE" not in record else None


def means_unoptimized(level: str | None) -> bool:
    return level in ("-O0", "no -O")


def recorded_levels(image: Image) -> list[str]:
    """Return the optimization levels that compilers recorded in the binary, the most common first."""
    records = (record.decode() for record in _RECORD.findall(image.compiler_notes))
    return [level for level, _ in Counter(filter(None, map(recorded_level, records))).most_common()]


def unoptimized_units(image: Image) -> list[Unit]:
    """Return the compilation units whose debug info records -O0, or no -O flag.

    Debug info is slow to parse, so its text is searched first.
    """
    if not any(map(means_unoptimized, recorded_levels(image))):
        return []
    return [unit for unit in image.units() if means_unoptimized(recorded_level(unit.producer))]


def origins(image: Image, addresses: list[int]) -> dict[int, Origin]:
    """Map function addresses to their names, source files and recorded optimization levels, where known.

    Symbols name a function, and debug info adds its source file and that file's level.
    """
    found = image.origins(addresses)
    units = sorted(image.units(), key=lambda unit: unit.start)
    if not units:
        return found
    for address in addresses:
        unit = units[bisect_right(units, address, key=lambda unit: unit.start) - 1]
        if 0 <= address - unit.start < unit.size:
            found[address] = Origin(found.get(address, Origin()).name, unit.source, recorded_level(unit.producer))
    return found


def go_setting(image: Image, name: str) -> str | None:
    """Return a build setting, such as GOARCH, that a Go binary records, or None if there is no such setting."""
    key = f"\nbuild\t{name}=".encode()
    for section in (section for section in image.data if section.name in _GO_SETTINGS):
        head = section.content.peek(0, 1 << 20)
        if key in head:
            return head.partition(key)[2][:500].partition(b"\n")[0].decode(errors="replace")
    return None


def go_optimizer_is_off(image: Image) -> bool:
    """Return whether a Go binary's build settings record -gcflags=-N, which turns optimization off.

    The settings decide, because Go's use of its stack frames does not show whether it is optimized.
    """
    return re.search(r"(^|[ =\"])-N\b", go_setting(image, "-gcflags") or "") is not None
