"""What a kind of package has to provide. Its row in pipeline/kinds.py says how its files are treated."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from packaging.utils import canonicalize_name

from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.selection import Choice
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell, Skipped
from shipway.pipeline.loading import Pipeline, Release
from shipway.sources.staging import Sources

C = TypeVar("C", bound=Cell)
Inputs = Sequence[tuple[Cell, Path]]
"""Each cell that one needs, with its package."""


def built_against(cell: Cell, inputs: Inputs) -> tuple[Path, ...]:
    return tuple(package for other, package in inputs if canonicalize_name(other.name) in cell.builds_against)


class PackageKind(Protocol[C]):
    """Planning imports its module, so what only `make` needs is imported there."""

    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterable[Cell | Skipped]:
        """`earlier` are the cells of the kinds before this one."""

    def typed(self, cell: Cell) -> C:
        """A plain or stored cell of this kind, under its own type."""

    def flags(self, release: Release, cell: C) -> dict[str, list[str]]: ...

    def choose(self, cell: C, pipeline: Pipeline, builder: str | None) -> Choice:
        """What builds it here. `builder` stands in for the pipeline's."""

    def toolset(self, cell: C, builder: str, sources: Sources, log: Log) -> Toolset: ...

    def make(self, job: Job[C], inputs: Inputs) -> list[Path]:
        """The package, and any symbols that go with it."""
