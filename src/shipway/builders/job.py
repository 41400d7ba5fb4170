"""What every step of building one cell works with."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar, cast

from shipway import files
from shipway.builders import flags
from shipway.host.environment import inherited_environment
from shipway.host.processes import Log
from shipway.pipeline.cells import CarrierCell, Cell
from shipway.pipeline.loading import Release
from shipway.sources.staging import Sources

C_co = TypeVar("C_co", bound=Cell, covariant=True)
D = TypeVar("D", bound=Cell)


def backend_of(release: Release, cell: Cell) -> str:
    return "cmake" if isinstance(cell, CarrierCell) else release.project_of(cell.variant).backend


@dataclass(frozen=True)
class Shared:
    """Where cells keep what they have in common."""

    folder: Path
    key: str
    """Of the sources, the compilers and the environment."""
    uses_compiler_cache: bool


@dataclass(frozen=True)
class Job(Generic[C_co]):
    cell: C_co
    release: Release
    sources: Sources
    builder: str
    log: Log
    work: Path
    """An empty folder that is this cell's alone."""
    tools: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shared: Shared | None = None
    prefix: Path | None = None
    """Where the steps before the backend install, if there are any."""
    wheels: tuple[Path, ...] = ()
    """The release's own, which this cell is built against."""
    sdist: Path | None = None
    """What is built in place of the sources, to prove it."""
    planned: Cell | None = None
    """The cell before its placeholders were filled."""

    @property
    def staged_root(self) -> Path:
        return self.work / "src"

    @property
    def project(self) -> Path:
        """The project's folder in this cell's own copy of the sources, once `stage_sources` has made that."""
        return self.staged_root / self.sources.project

    @property
    def backend_folder(self) -> Path:
        """The one that has the pyproject.toml to build."""
        return self.project / ".shipway-carrier" if isinstance(self.cell, CarrierCell) else self.project

    @property
    def backend(self) -> str:
        return backend_of(self.release, self.cell)

    def of(self, cell: D) -> "Job[D]":
        return cast("Job[D]", replace(cast("Job[Cell]", self), cell=cell))

    def stage_sources(self) -> None:
        self.sources.stage(self.staged_root, self.log)

    def note(self, notes: Iterable[str]) -> None:
        """For the user and the manifest."""
        self.notes.extend(notes)

    def record_tools(self, versions: Mapping[str, str]) -> None:
        self.tools.update(versions)

    def folder(self, name: str) -> Path:
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        # The ceiling keeps git from taking a repository around the cache for the project's.
        own = {"GIT_CEILING_DIRECTORIES": str(self.work), "PWD": str(self.project)}
        if sys.platform == "win32":
            # MSVC's PDB server ends with this cell's processes, so no other cell may share it.
            own |= {"_MSPDBSRV_ENDPOINT_": files.digest(str(self.work))[:16], "VSCMD_SKIP_SENDTELEMETRY": "1"}
        return flags.without_conflicts(inherited_environment() | self.cell.environment | own)
