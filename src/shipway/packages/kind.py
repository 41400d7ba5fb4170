"""What a kind of package has to provide to be built. Its cells are planned in pipeline/cells/."""

from pathlib import Path
from typing import Protocol

from shipway.builders.job import Job, Request
from shipway.builders.selection import Choice, choose_builder
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.spec import BuildSpec


class PackageKind(Protocol):
    """`plan` imports its module, so what only a build needs is imported where it is used."""

    def choose(self, cell: Cell, pipeline: Pipeline, builder: str | None) -> Choice:
        """Return what builds the cell here. `builder` stands in for the pipeline's."""
        return choose_builder(cell, pipeline, builder or cell.requested_builder) if cell.compiles else Choice("host")

    def resolve(self, request: Request, builder: str) -> BuildSpec:
        """Return the cell's whole specification, from builders/resolution.py."""

    def make(self, job: Job) -> list[Path]:
        """Return the package, and any symbols that go with it. The job's sources are staged."""
