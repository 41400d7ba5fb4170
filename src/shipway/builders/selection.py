"""The builders, and which of them a cell gets on this machine. `builder: auto` takes the first that can build it."""

from typing import NamedTuple

from shipway.builders.builder import Builder
from shipway.builders.cibuildwheel.builder import CibuildwheelBuilder
from shipway.builders.cross.builder import CrossBuilder
from shipway.builders.host import HostBuilder
from shipway.host import dotnet_sdk
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import as_built
from shipway.pipeline.cells.nuget import packs_a_project
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import host_platform

BUILDERS: dict[str, Builder] = {"cibuildwheel": CibuildwheelBuilder(), "host": HostBuilder(), "cross": CrossBuilder()}


class Choice(NamedTuple):
    builder: str | None
    obstacle: str | None = None


def foreseen_image(cell: Cell, builder: str | None) -> str | None:
    """Return words that stand for the image of a cell that is not built yet, or None if it will have no container."""
    return "its own" if builder and cell.compiles and BUILDERS[builder].uses_container(cell) else None


def choose_builder(cell: Cell, pipeline: Pipeline, builder: str | None = None) -> Choice:
    """Return the builder that a cell gets on this machine, or the obstacle. `builder` overrides the pipeline's."""
    if packs_a_project(cell):
        return Choice("dotnet") if dotnet_sdk.can_get_dotnet() else Choice(None, dotnet_sdk.NO_DOTNET)
    if not cell.compiles:
        return Choice("nuget" if cell.traits.is_restored_by_dotnet else "host")
    cell = as_built(cell)
    if (requested := builder or cell.requested_builder) != "auto":
        obstacle = BUILDERS[requested].obstacle(cell, pipeline, named=True)
        return Choice(None, obstacle) if obstacle else Choice(requested)
    advice = None
    for name, candidate in BUILDERS.items():
        if (obstacle := candidate.obstacle(cell, pipeline, named=False)) is None:
            return Choice(name)
        # The builder that is meant for this platform, and uses this machine's tools, says most about what to install.
        if not candidate.brings_python and candidate.cross_compiles == (cell.target != host_platform()):
            advice = obstacle
    return Choice(None, advice)
