"""The Pythons that the installed cibuildwheel builds for."""

from functools import cache

from shipway.pipeline import pythons
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import PLATFORMS


def identifier(cell: Cell) -> str:
    """Return the cell's cibuildwheel build identifier, such as cp312-manylinux_x86_64."""
    return identifier_of(cell.target.name, str(cell.python))


def identifier_of(platform: str, python: str) -> str:
    # GraalPy's identifiers also have its own version, which only cibuildwheel knows.
    known = _identifiers(platform).get(python) if python.startswith("graalpy") else None
    return known or f"{pythons.tag_of(python)}-{PLATFORMS[platform].cibuildwheel_id}"


def pythons_for(platform: str) -> list[str]:
    return list(_identifiers(platform))


@cache
def _identifiers(platform: str) -> dict[str, str]:
    from shipway.internals.cibuildwheel import identifiers

    own = (
        known
        for known in identifiers(PLATFORMS[platform].os)
        if known.endswith(f"-{PLATFORMS[platform].cibuildwheel_id}")
    )
    return {pythons.named_by(known.partition("-")[0]): known for known in own}


def why_not_built(cell: Cell) -> str | None:
    """Return a message with a way out if cibuildwheel lacks the cell's Python, or None if it has it."""
    python = str(cell.python)
    known = pythons_for(cell.target.name)
    if python in known:
        return None
    if any(python in pythons_for(other) for other in PLATFORMS):
        entry = f'{{python: "{python}", platform: {cell.platform}}}'
        return f'cibuildwheel has Python {python} only for other platforms. Add {entry} under "exclude"'

    def distance(other: str) -> tuple[bool, int]:
        another_kind = pythons.order(other)[:2] != pythons.order(python)[:2]
        return another_kind, abs(pythons.release_of(other)[1] - pythons.release_of(python)[1])

    nearest = min(known, key=distance)
    return f'cibuildwheel has no Python {python}. Use "{nearest}", or set "builder: host" for these cells'
