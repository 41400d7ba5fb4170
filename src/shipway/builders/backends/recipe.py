"""What a backend is asked for, and what it answers. Every builder applies the same recipe."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from shipway.builders.flags import appended
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.configurations import Configuration


@dataclass(frozen=True)
class Request:
    cell: PlatformWheelCell
    configuration: Configuration
    msvc: bool
    build_folder: str
    """Where intermediates should stay, since PDB and object files hold the symbols."""
    cross_files: Path | None = None
    """The folder of the cross toolchain's files for CMake and Meson."""

    @property
    def on_windows(self) -> bool:
        """Whether the compilers are Windows' own."""
        return self.cross_files is None and self.cell.target.os == "windows"


@dataclass(frozen=True)
class Recipe:
    config_settings: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)
    """Appended to the variables of these names."""
    notes: tuple[str, ...] = ()
    paths: dict[str, list[str]] = field(default_factory=dict)
    """Put in front of the lists of folders in these variables."""

    def then(self, later: Recipe) -> Recipe:
        """Both together. The later one's flags follow, and its settings and variables win."""
        flags = {name: [*self.flags.get(name, ()), *later.flags.get(name, ())] for name in self.flags | later.flags}
        return Recipe(
            self.config_settings | later.config_settings,
            self.variables | later.variables,
            {name: words for name, words in flags.items() if words},
            self.notes + later.notes,
            {name: [*later.paths.get(name, ()), *self.paths.get(name, ())] for name in self.paths | later.paths},
        )


def compiler_flags(*flags: str) -> Recipe:
    return Recipe(flags={"CFLAGS": list(flags), "CXXFLAGS": list(flags)})


def applied(recipe: Recipe, environment: Mapping[str, str]) -> dict[str, str]:
    result = appended({**environment, **recipe.variables}, recipe.flags)
    for name, folders in recipe.paths.items():
        result[name] = os.pathsep.join(filter(None, [*folders, result.get(name)]))
    return result
