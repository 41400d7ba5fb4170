"""What a kind of package has to provide to be built. Its cells are planned in pipeline/cells/."""

from pathlib import Path
from typing import Protocol

from shipway.builders.job import Job, Request
from shipway.builders.selection import Choice, choose_builder
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.spec import BuildSpec


class PackageKind(Protocol):
    """The way to build one kind of package, such as a wheel or an sdist.

    `shipway plan` imports each kind's module, so what only a build needs is imported inside the methods.
    """

    def choose(self, cell: Cell, pipeline: Pipeline, builder: str | None) -> Choice:
        """Return the builder that builds a cell on this machine. `builder` overrides the pipeline's setting."""
        return choose_builder(cell, pipeline, builder or cell.requested_builder) if cell.compiles else Choice("host")

    def resolve(self, request: Request, builder: str) -> BuildSpec:
        """Return the cell's complete build specification for this machine, using builders/resolution.py."""

    def make(self, job: Job) -> list[Path]:
        """Build the package from the job's staged sources, and return its file and any symbol files."""
