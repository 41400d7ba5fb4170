"""Format byte counts for people to read."""


def format_size(size: int) -> str:
    """Return a byte count in decimal units, such as "1.5 MB"."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} bytes"
