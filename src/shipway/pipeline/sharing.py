"""Decide which cells share compiled objects: the wheels of one variant and platform, for different Pythons.

A compiler cache finds an object only if the command line is the same. setuptools and Meson name sources by relative
paths, so their cells can build side by side. CMake and PyTorch use absolute paths, so such cells take turns in one
work folder. So do all cells that are compiled with debug information.
"""

from collections.abc import Iterable

from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import backend_of
from shipway.pipeline.release import Release


def sharing_groups(release: Release, cells: Iterable[Cell]) -> list[list[Cell]]:
    """Return each group of two or more cells that differ only in their Python, in the order of the plan."""
    groups: dict[tuple[str | None, str | None], list[Cell]] = {}
    for cell in cells:
        if cell.compiles and cell.python and not backend_named(backend_of(cell, release)).compiles_rust:
            groups.setdefault((cell.variant, cell.platform), []).append(cell)
    return [group for group in groups.values() if len(group) > 1]


def takes_turns(release: Release, cell: Cell, source_files: Iterable[str]) -> bool:
    """Return whether a cell builds in the same work folder as the other Pythons of its variant and platform."""
    if not (cell.compiles and cell.python):
        return False
    # With -g, GCC's preprocessor writes the working folder into the text that ccache hashes.
    if release.configuration.symbols or release.built_against(cell.variant):
        return True
    # A setup.py can run CMake on a bundled library.
    has_cmake_files = any(name.rpartition("/")[2] == "CMakeLists.txt" for name in source_files)
    return has_cmake_files or backend_named(backend_of(cell, release)).takes_cmake_defines
