"""The folder and the variables that a package's code gets.

This guards against accidents. It is no sandbox, and malicious code can still read the user's files.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

from shipway.child_environment import Role, child_environment, private_folders
from shipway.pipeline.accelerators import is_gpu_driver


@dataclass(frozen=True)
class Surroundings:
    folder: Path
    inherited: Mapping[str, str]
    """The variables that come from this machine, and mean nothing in a container."""
    own: Mapping[str, str]

    @classmethod
    def of_a_stranger(cls, folder: Path, external: Sequence[str]) -> Self:
        """Return surroundings with only the variables that any machine has, and with a home folder in `folder`.

        LD_LIBRARY_PATH keeps only the folders that hold libpython, a GPU driver or an `external` library.
        """
        inherited = child_environment(Role.STRANGER)
        places = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
        if needed := [place for place in places if _has_what_users_have(Path(place), external)]:
            inherited["LD_LIBRARY_PATH"] = os.pathsep.join(needed)
        return cls(folder, inherited, private_folders(folder) | {"PYTHONIOENCODING": "utf-8"})

    @classmethod
    def of_the_project(cls, folder: Path, secrets: Collection[str]) -> Self:
        """Return the surroundings of the project's own tests, which see what its build sees."""
        passed = {name: os.environ[name] for name in secrets if name in os.environ}
        return cls(folder, child_environment(Role.BUILD), passed)

    @property
    def variables(self) -> dict[str, str]:
        return {**self.inherited, **self.own}

    def adding(self, variables: Mapping[str, str]) -> Self:
        return replace(self, own={**self.own, **variables})


def is_external(library: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(library.lower(), pattern.lower()) for pattern in patterns)


def _has_what_users_have(folder: Path, external: Sequence[str]) -> bool:
    """Return whether a folder holds a library that users have too: libpython, a GPU driver or an `external` one."""
    names = (file.name for file in folder.glob("*.so*"))
    return any(name.startswith("libpython") or is_gpu_driver(name) or is_external(name, external) for name in names)
