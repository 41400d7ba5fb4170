"""What a cell is resolved from, and what its build works with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from shipway.builders.named_files import NamedFiles
from shipway.host.environment import inherited_environment
from shipway.host.processes import Log
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Release
from shipway.pipeline.spec import BuildSpec
from shipway.sources.staging import Sources

Inputs = Sequence[tuple[Cell, Path]]
"""The earlier cells that a cell needs, each with the path of its package."""


@dataclass(frozen=True)
class Request:
    """A cell to resolve on this machine."""

    cell: Cell
    release: Release
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    """An sdist to build from in place of the sources, to prove that it builds."""
    named_files: NamedFiles = field(default_factory=NamedFiles)


@dataclass(frozen=True)
class Job:
    """A resolved specification that is being built, with its sources, inputs and log.

    The specification has a digest of each file that the other fields lead to.
    """

    spec: BuildSpec
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    trusts_cache_since: float = 0
    """The time before which cached results of the steps are not trusted, so that the steps run again."""
    tools: dict[str, str] = field(default_factory=dict)
    """The versions of the requirements that the backend itself asked for."""
    notes: list[str] = field(default_factory=list)

    @property
    def cell(self) -> Cell:
        return self.spec.cell

    @property
    def release(self) -> Release:
        return self.spec.release

    @property
    def work(self) -> Path:
        """Return the cell's work folder."""
        return self.spec.work

    @property
    def project(self) -> Path:
        """Return the project's folder in this cell's own copy of the sources."""
        return self.spec.staged_root / self.spec.subfolder

    @property
    def backend_folder(self) -> Path:
        """Return the folder of the pyproject.toml to build."""
        return self.project / backend_named(self.spec.backend).folder

    def stage_sources(self) -> None:
        """Copy the sources into the cell's work folder."""
        self.sources.stage(self.spec.staged_root, self.log)

    def note(self, notes: Iterable[str]) -> None:
        """Add notes for the user and the manifest."""
        self.notes.extend(notes)

    def folder(self, name: str) -> Path:
        """Return a subfolder of the cell's work folder, creating it if needed."""
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        """Return the build's environment variables.

        They are the specification's, on top of the inherited secrets and shell settings that it leaves out.
        """
        return self.spec.whole_recipe.applied_to(inherited_environment() | self.spec.base_environment)
