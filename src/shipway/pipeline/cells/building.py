"""What a build has to know of a cell: its backend, its steps, and whether it needs the sources."""

from dataclasses import replace

from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.nuget import packed_from, packs_a_project, prebuilt_files
from shipway.pipeline.release import Release

# Any Python would do. shipway itself runs on this or a later one, and cibuildwheel has it for every platform.
CARRIERS_PYTHON = "3.11"


def as_built(cell: Cell) -> Cell:
    """Return the cell as the builders see it. Libraries that travel in a wheel get a Python and an ABI."""
    return replace(cell, python=CARRIERS_PYTHON, abi="none") if cell.traits.is_carried else cell


def backend_of(cell: Cell, release: Release) -> str:
    if cell.traits.is_carried and (dotnet := release.settings.dotnet):
        return "shipway-command" if dotnet.command else str(dotnet.libraries_tool)
    return release.project_of(cell.variant).backend


def runs_steps(cell: Cell, release: Release) -> bool:
    """Return whether the pipeline's `before` commands run for a cell.

    For a NuGet package they do if it holds prebuilt files, or if it packs a .NET project and no other cell builds code.
    """
    # A step can fetch the files that a project packs itself.
    packs_its_own = packs_a_project(cell) and not release.builds_code
    return cell.traits.builds_code or packs_its_own or bool(prebuilt_files(cell, release))


def needs_staging(cell: Cell) -> bool:
    """Return whether a cell is built in a copy of the sources, and not just packed from other packages."""
    return packed_from(cell) in (None, "project")


def is_staged(cell: Cell, release: Release) -> bool:
    """Return whether a cell gets a copy of the sources, to build in or to take what the steps left there."""
    return needs_staging(cell) or runs_steps(cell, release)


def steps_cell(cell: Cell, by_python: bool) -> Cell:
    """Return the cell that stands for running another cell's `before` commands.

    It lacks that cell's name and backend settings, which the steps do not see, so that cells can share one run. It has
    that cell's Python only if a step selects `by_python`.
    """
    unnamed = replace(cell, id="steps", kind="steps", name="", variant=None, runner=None, build_from=None)
    platform = cell.platform if cell.compiles else None
    alone = replace(unnamed, platform=platform, config_settings={}, needs=(), builds_against=())
    return alone if by_python else replace(alone, python=None, abi=None)
