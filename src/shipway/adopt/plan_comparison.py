"""What a plan gains and loses against the wheels of the last release, for `shipway plan --compare`."""

from collections.abc import Iterator
from typing import NamedTuple

from shipway.adopt.cibuildwheel_settings import floor_of
from shipway.adopt.last_release import PublishedWheel, last_release
from shipway.pipeline import pythons
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline


class PlanChange(NamedTuple):
    change: str
    """This is "keeps", "loses", "gains", or "raises" and the floors."""
    platform: str
    python: str
    file: str | None = None
    cell: str | None = None


def compare_with_the_last_release(pipeline: Pipeline) -> Iterator[tuple[str, str | None, list[PlanChange]]]:
    """Yield the name of each of the plan's distributions, the version of its last release, and what becomes of that."""
    cells = [cell for cell in pipeline.plan.cells if cell.traits.is_installed_by_pip and cell.traits.is_uploaded]
    for name, variant in {cell.name: cell.variant for cell in cells}.items():
        own = pipeline.of_variant(variant)
        last = last_release(name, own.release.project.version)
        yield (
            name,
            last and last.version,
            list(_changes(own, [c for c in cells if c.name == name], last and last.wheels)),
        )


def _changes(pipeline: Pipeline, cells: list[Cell], wheels: list[PublishedWheel] | None) -> Iterator[PlanChange]:
    kept = set()
    for wheel in wheels or ():
        cell = next((cell for cell in cells if _takes_the_place_of(cell, wheel)), None)
        change = "keeps" if cell else "loses"
        if cell and wheel.floor and (floor := floor_of(cell, pipeline.project_folder)) > wheel.floor:
            change = f"raises {'.'.join(map(str, wheel.floor))} to {'.'.join(map(str, floor))}"
        kept.add(cell and cell.id)
        yield PlanChange(change, wheel.platform, _shown(wheel.python, wheel.abi), wheel.file, cell.id if cell else None)
    for cell in (cell for cell in cells if cell.id not in kept):
        yield PlanChange("gains", cell.platform or "any", _shown(str(cell.python), cell.abi), cell=cell.id)


def _takes_the_place_of(cell: Cell, wheel: PublishedWheel) -> bool:
    """Return whether a cell's wheel serves the users of a published one. A pure wheel replaces no compiled one."""
    if (cell.platform or "any") != wheel.platform:
        return False
    if cell.abi == "abi3" and wheel.abi == "cpython" and wheel.python.startswith("3."):
        is_later = pythons.release_of(wheel.python) >= pythons.release_of(str(cell.python))
        return is_later and pythons.has_stable_abi(wheel.python)
    # The project, and not the cell's Python, decides how old a Python an abi3 wheel admits.
    return cell.abi in ("none", "pure") or (
        cell.abi == wheel.abi and (cell.abi == "abi3" or cell.python == wheel.python)
    )


def _shown(python: str, abi: str | None) -> str:
    return {"abi3": f"{python} (abi3)", "cpython": python}.get(str(abi), "py3")
