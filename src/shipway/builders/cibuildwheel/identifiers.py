"""The Pythons that the installed cibuildwheel builds for."""

from functools import cache

from shipway.pipeline import pythons
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import PLATFORMS


def identifier(cell: Cell) -> str:
    """Return the cell's cibuildwheel build identifier, such as cp312-manylinux_x86_64."""
    return f"{pythons.tag_of(str(cell.python))}-{cell.target.cibuildwheel_id}"


@cache
def pythons_for(platform: str) -> list[str]:
    """Return the CPython and PyPy versions for which the installed cibuildwheel can build on a platform."""
    from shipway.internals.cibuildwheel import identifiers

    parts = (known.partition("-") for known in identifiers(PLATFORMS[platform].os))
    suffix = PLATFORMS[platform].cibuildwheel_id
    return [pythons.named_by(tag) for tag, _, own in parts if tag.startswith(("cp3", "pp3")) and own == suffix]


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
        """Return a sort key that prefers the same kind of Python as the cell's, and then the nearest minor version."""
        another_kind = pythons.order(other)[:2] != pythons.order(python)[:2]
        return another_kind, abs(pythons.release_of(other)[1] - pythons.release_of(python)[1])

    nearest = min(known, key=distance)
    return f'cibuildwheel has no Python {python}. Use "{nearest}", or set "builder: host" for these cells'
