"""What a builder is: a way to run a project's backend for one platform."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from shipway.builders.job import Job, Request
from shipway.errors import BuildError
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.spec import BuildSpec, Toolchain


class Builder(Protocol):
    for_rehearsals: bool
    """Its native code leaves this machine only if the pipeline names the builder."""
    needs_repair: bool = False
    """The builder's wheels lack the libraries that they link, until the platform's repair tool bundles them."""
    needs_retargeting: bool = False
    """The builder's wheels have this machine's tag and file names, and not the target's."""

    def obstacle(self, cell: Cell, pipeline: Pipeline, named: bool) -> str | None:
        """Say why it cannot build the cell here. `named` is False where `auto` asks."""

    def uses_container(self, cell: Cell) -> bool:
        return False

    def with_own_settings(self, spec: BuildSpec, request: Request) -> BuildSpec:
        """Let the project's settings for this builder reach the specification, before the toolchain is chosen."""
        return spec

    def toolchain(self, spec: BuildSpec, request: Request) -> Toolchain:
        """Find the compilers and set them up. It is asked once for the steps, and once for the backend."""

    def build(self, job: Job) -> Path:
        """Execute the specification in the staged sources, and return the wheel."""
        from shipway.builders.frontend import Frontend

        return Frontend(job).build()

    def shell_in_container(self, job: Job, command: Sequence[str]) -> int:
        """Run a command where the backend would start, and return its exit status."""
        raise BuildError(f"the {job.spec.builder} builder has no container")
