"""Expand a pipeline into cells."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from shipway.pipeline.cells import Cell, Skipped, libraries, nuget, sdists, wheels
from shipway.pipeline.release import Release
from shipway.pipeline.specifying import shown_flags, specify

Flags = dict[str, list[str]]
# Each yields the cells of its kind, and is given those of the kinds before it.
PLANNERS: dict[str, Callable[[Release, Sequence[Cell]], Iterable[Cell | Skipped]]] = {
    "wheel": wheels.plan,
    "sdist": sdists.plan,
    "libraries": libraries.plan,
    "nuget": nuget.plan,
}


@dataclass(frozen=True)
class Plan:
    release: Release
    cells: tuple[Cell, ...]
    skipped: tuple[Skipped, ...]
    recorded_flags: Mapping[str, Flags] = field(default_factory=dict, compare=False, repr=False)
    """Each cell's flags, by cell id, if the plan was read from a manifest."""

    def flags(self, cell: Cell) -> Flags:
        if cell.id in self.recorded_flags:
            return self.recorded_flags[cell.id]
        return shown_flags(specify(self.release, cell))

    def with_needs(self, wanted: Iterable[str], at_hand: Collection[str] = ()) -> list[Cell]:
        """Return the cells with these ids and all that they are made from, except those that are `at_hand`."""
        chosen = set(wanted).difference(at_hand)
        # A cell needs only cells that stand before it.
        for cell in reversed(self.cells):
            if cell.id in chosen:
                chosen |= set(cell.needs).difference(at_hand)
        return [cell for cell in self.cells if cell.id in chosen]

    def without_secrets(self) -> "Plan":
        """Return the plan to show or store, in which secrets that were typed into the pipeline are hidden."""
        shown = self.release.without_secrets()
        return self if shown == self.release else expand(shown)

    def to_json(self) -> dict[str, Any]:
        """Return the cells with their flags, and what was skipped, as JSON data with secrets hidden."""
        shown = self.without_secrets()
        return {
            "schema": 1,
            "cells": [_plain(cell) | {"flags": shown.flags(cell)} for cell in shown.cells],
            "skipped": [asdict(skipped) for skipped in self.skipped],
        }


def _plain(cell: Cell) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(cell).items()}


def expand(release: Release) -> Plan:
    cells: list[Cell] = []
    skipped: list[Skipped] = []
    for planner in PLANNERS.values():
        for entry in planner(release, tuple(cells)):
            if isinstance(entry, Skipped):
                skipped.append(entry)
            else:
                cells.append(entry)
    return Plan(release, tuple(cells), tuple(dict.fromkeys(skipped)))
