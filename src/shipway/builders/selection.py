"""Which builder a cell gets on this machine, or what stands in its way."""

from dataclasses import dataclass

from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import host_platform
from shipway.registries import BUILDERS


@dataclass(frozen=True)
class Choice:
    """The name of the builder that a cell gets, or else the reason why none can build it here."""

    builder: str | None
    obstacle: str | None = None


def choose_builder(cell: Cell, pipeline: Pipeline, requested: str) -> Choice:
    """Return the requested builder, or for "auto" the first that can build the cell here, or else the obstacle."""
    cell = cell.as_built()
    if requested != "auto":
        obstacle = BUILDERS.get(requested).obstacle(cell, pipeline, named=True)
        return Choice(None, obstacle) if obstacle else Choice(requested)
    obstacles = {}
    for name in BUILDERS.names:
        obstacles[name] = BUILDERS.get(name).obstacle(cell, pipeline, named=False)
        if obstacles[name] is None:
            return Choice(name)
    # The builder that came nearest says most about what to install.
    return Choice(None, obstacles["host" if cell.target == host_platform() else "cross"])
