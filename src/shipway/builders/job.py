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
"""Each cell that one needs, with its package."""


@dataclass(frozen=True)
class Request:
    """A cell to resolve on this machine."""

    cell: Cell
    release: Release
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    """What is built in place of the sources, to prove it."""
    named_files: NamedFiles = field(default_factory=NamedFiles)


@dataclass(frozen=True)
class Job:
    """A specification that is being built. It has a digest of each file that the other fields lead to."""

    spec: BuildSpec
    sources: Sources
    log: Log
    inputs: Inputs = ()
    sdist: Path | None = None
    trusts_cache_since: float = 0
    """What steps left before this time is made again."""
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
        return self.spec.work

    @property
    def project(self) -> Path:
        """The project's folder in this cell's own copy of the sources."""
        return self.spec.staged_root / self.spec.subfolder

    @property
    def backend_folder(self) -> Path:
        """The folder of the pyproject.toml to build."""
        return self.project / backend_named(self.spec.backend).folder

    def stage_sources(self) -> None:
        self.sources.stage(self.spec.staged_root, self.log)

    def note(self, notes: Iterable[str]) -> None:
        """Add notes for the user and the manifest."""
        self.notes.extend(notes)

    def folder(self, name: str) -> Path:
        (self.work / name).mkdir(parents=True, exist_ok=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        """Return the specification's environment, on top of the secrets and shell settings that it leaves out."""
        return self.spec.whole_recipe.applied_to(inherited_environment() | self.spec.base_environment)
