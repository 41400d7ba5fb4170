"""Which compiler made a binary, and which flags it recorded. These sharpen the advice."""

import re
from collections import Counter

from shipway.inspect.image import Image

_GO_SETTINGS = (".go.buildinfo", "__go_buildinfo", ".data")
_LEVEL = re.compile(r"(?<!\S)-O(\w*)")
_RECORD = re.compile(rb"(?:GNU (?:C|Fortran)|[\w ]{0,20}clang version )[ -~]{0,4000}")


def identify(image: Image) -> str | None:
    notes = image.compiler_notes
    constants = [section.content for section in image.data if section.name in (".rodata", ".rdata", "__const")]
    if b"rustc version" in notes or any(content.holds(b"/rustc/") for content in constants):
        return "rustc"
    if b"Microsoft linker" in notes:
        return "msvc"
    if b"clang" in notes or image.format == "macho":
        return "clang"
    return "gcc" if b"GCC" in notes or image.format == "pe" else None


def recorded_level(record: str) -> str | None:
    """The level in one compilation unit's record, where the last -O wins. None if it lists no flags."""
    if levels := _LEVEL.findall(record):
        return f"-O{levels[-1]}"
    # GCC's link-time pass keeps each function's own level, so its record says nothing.
    return "no -O" if re.search(r" -[a-z]", record) and "GIMPLE" not in record else None


def means_unoptimized(level: str | None) -> bool:
    return level in ("-O0", "no -O")


def recorded_levels(image: Image) -> list[str]:
    records = (record.decode() for record in _RECORD.findall(image.compiler_notes))
    return [level for level, _ in Counter(filter(None, map(recorded_level, records))).most_common()]


def go_optimizer_is_off(image: Image) -> bool:
    """Go's own code has no frame habits to judge by, but every Go binary records how it was built."""
    contents = [section.content for section in image.data if section.name in _GO_SETTINGS]
    contents = [content.part(0, min(content.size, 1 << 20)) for content in contents]
    settings = (content.peek(at, 500) for content in contents for at in content.find_all(b"\nbuild\t-gcflags="))
    return any(re.search(rb"[ =\"]-N\b", text[1:].partition(b"\n")[0]) for text in settings)
