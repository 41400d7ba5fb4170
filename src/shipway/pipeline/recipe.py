"""A recipe is what shipway adds to a build's environment and backend settings. Every builder applies the same one."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field

from shipway.pipeline.flags import join


@dataclass(frozen=True)
class Recipe:
    """The backend settings, variables, flags and files that shipway adds to a build."""

    config_settings: dict[str, list[str]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    flags: dict[str, list[str]] = field(default_factory=dict)
    """Words to append to the variables of these names, where they win over the user's."""
    paths: dict[str, list[str]] = field(default_factory=dict)
    """Folders to put in front of the search paths in these variables."""
    compilers: dict[str, str] = field(default_factory=dict)
    """Variables such as CC that have to name a program, each with the one to use if it is unset."""
    launcher: str = ""
    """A compiler cache to put in front of those programs."""
    files: dict[str, str] = field(default_factory=dict)
    """The text of files to write into the work folder, such as a CMake toolchain file."""
    notes: tuple[str, ...] = ()

    def then(self, later: Recipe) -> Recipe:
        """Combine two recipes. The later one's flags follow, and its settings and variables win."""
        flags = {name: [*self.flags.get(name, ()), *later.flags.get(name, ())] for name in self.flags | later.flags}
        return Recipe(
            self.config_settings | later.config_settings,
            self.variables | later.variables,
            {name: words for name, words in flags.items() if words},
            {name: [*later.paths.get(name, ()), *self.paths.get(name, ())] for name in self.paths | later.paths},
            self.compilers | later.compilers,
            later.launcher or self.launcher,
            self.files | later.files,
            self.notes + later.notes,
        )

    def applied_to(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Return an environment with this recipe's variables, flags, search paths and compiler launcher applied."""
        result = {**environment, **self.variables}
        for name, words in self.flags.items():
            result[name] = f"{result.get(name, '')} {join(name, words, sys.platform == 'win32')}".strip()
        for name, folders in self.paths.items():
            result[name] = os.pathsep.join(filter(None, [*folders, result.get(name)]))
        for name, usual in self.compilers.items():
            result[name] = f"{self.launcher} {result.get(name, usual)}".strip()
        return result


def compiler_flags(*flags: str) -> Recipe:
    return Recipe(flags={"CFLAGS": list(flags), "CXXFLAGS": list(flags)})
