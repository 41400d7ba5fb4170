"""The steps before the backend, as a cell that no plan lists. Cells whose steps would run alike get equal ones."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from shipway.pipeline.cells import Cell

if TYPE_CHECKING:
    from shipway.pipeline.loading import Release


class StepsCell(Cell):
    builds_code = True

    def backend(self, release: Release) -> str:
        return "shipway-steps"


def steps_cell(cell: Cell) -> Cell:
    """Return the cell without its name, its Python and its backend's settings, none of which the steps see."""
    unnamed = replace(StepsCell(**vars(cell)), id="steps", kind="steps", name="", variant=None, runner=None)
    platform = cell.platform if cell.compiles else None
    return replace(unnamed, platform=platform, python=None, abi=None, config_settings={}, needs=(), builds_against=())
