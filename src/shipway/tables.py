"""Lay text out in columns for a terminal."""

from shipway.printable import printable


def table(rows: list[tuple[str, ...]]) -> str:
    """Return rows as lines of left-aligned columns, with control characters escaped."""
    rows = [tuple(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
