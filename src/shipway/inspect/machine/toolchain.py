"""Which compiler made a binary, and which flags it recorded. These sharpen the advice."""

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
    """The level in one compilation unit's record, where the last -O wins. None if it lists no flags."""
    if not _RECORD.match(record.encode()):
        return None
    if levels := _LEVEL.findall(record):
        return f"-O{levels[-1]}"
    # GCC's link-time pass keeps each function's own level, so its record says nothing.
    return "no -O" if re.search(r" -[a-z]", record) and "GIMPLE" not in record else None


def means_unoptimized(level: str | None) -> bool:
    return level in ("-O0", "no -O")


def recorded_levels(image: Image) -> list[str]:
    records = (record.decode() for record in _RECORD.findall(image.compiler_notes))
    return [level for level, _ in Counter(filter(None, map(recorded_level, records))).most_common()]


def unoptimized_units(image: Image) -> list[Unit]:
    """Debug info is slow to read, so its text is searched first."""
    if not any(map(means_unoptimized, recorded_levels(image))):
        return []
    return [unit for unit in image.units() if means_unoptimized(recorded_level(unit.producer))]


def origins(image: Image, addresses: list[int]) -> dict[int, Origin]:
    """Symbols name a function, and debug info adds its source file and that file's level."""
    found, units = image.origins(addresses), sorted(image.units(), key=lambda unit: unit.start)
    if not units:
        return found
    for address in addresses:
        unit = units[bisect_right(units, address, key=lambda unit: unit.start) - 1]
        if 0 <= address - unit.start < unit.size:
            found[address] = Origin(found.get(address, Origin()).name, unit.source, recorded_level(unit.producer))
    return found


def go_setting(image: Image, name: str) -> str | None:
    """Every Go binary records how it was built."""
    key = f"\nbuild\t{name}=".encode()
    for section in (section for section in image.data if section.name in _GO_SETTINGS):
        head = section.content.peek(0, 1 << 20)
        if key in head:
            return head.partition(key)[2][:500].partition(b"\n")[0].decode(errors="replace")
    return None


def go_optimizer_is_off(image: Image) -> bool:
    """Go's own code has no frame habits to judge by."""
    return re.search(r"(^|[ =\"])-N\b", go_setting(image, "-gcflags") or "") is not None
