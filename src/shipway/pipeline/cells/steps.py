"""The steps before the backend, as a cell that no plan lists. Cells whose steps would run alike get equal ones."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from shipway.pipeline.cells import Cell

if TYPE_CHECKING:
    from shipway.pipeline.loading import Release


class StepsCell(Cell):
    """The run of the `before` commands, which several cells can share."""

    builds_code = True

    def backend(self, release: Release) -> str:
        return "shipway-steps"


def steps_cell(cell: Cell) -> Cell:
    """Return the cell that stands for running another cell's `before` commands.

    It lacks that cell's name, Python and backend settings, none of which the steps see, so that cells can share one
    run.
    """
    unnamed = replace(StepsCell(**vars(cell)), id="steps", kind="steps", name="", variant=None, runner=None)
    platform = cell.platform if cell.compiles else None
    return replace(unnamed, platform=platform, python=None, abi=None, config_settings={}, needs=(), builds_against=())
