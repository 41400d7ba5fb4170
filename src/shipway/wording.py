"""Format counts, sizes and lists for people to read."""

from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 file" or "2,000 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def some(names: Sequence[str], shown: int = 5) -> str:
    """Join the first `shown` names with commas, and count the rest, as in "a, b and 3 more"."""
    more = len(names) - shown
    return ", ".join(names) if more <= 0 else f"{', '.join(names[:shown])} and {more} more"


def format_size(size: int) -> str:
    """Return a byte count in decimal units, such as "1.5 MB"."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"
