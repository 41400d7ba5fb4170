"""The interface that every builder implements."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from shipway.builders.job import BuildRequest, Job
from shipway.errors import BuildError
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.spec import BuildSpec, Toolchain


class Builder(Protocol):
    """A way to run a project's build backend for one platform."""

    for_rehearsals: bool
    """Whether the builder is meant for rehearsals.

    Its native code is then published beyond this machine only if the pipeline names the builder.
    """
    needs_repair: bool = False
    """The builder's wheels lack the libraries that they link, until the platform's repair tool bundles them."""
    cross_compiles: bool = False
    """The builder builds for other systems. Its wheels have this machine's tag and file names, and not the target's."""
    brings_python: bool = False
    """The builder brings its own Pythons, which exist only while it builds."""

    def obstacle(self, cell: Cell, pipeline: Pipeline, named: bool) -> str | None:
        """Return why this builder cannot build the cell on this machine, or None if it can.

        The flag `named` is True if the user chose this builder, and False under `builder: auto`.
        """

    def why_no_python(self, cell: Cell) -> str | None:
        """Return why the builder brings no Python for the cell on any machine, or None."""
        return None

    def uses_container(self, cell: Cell) -> bool:
        return False

    def with_own_settings(self, spec: BuildSpec, request: BuildRequest) -> BuildSpec:
        """Return the specification with this builder's own settings applied, before the toolchain is chosen."""
        return spec

    def toolchain(self, spec: BuildSpec, request: BuildRequest) -> Toolchain:
        """Find and set up the compilers, and return them.

        This is called once for the steps, and once for the backend.
        """

    def build(self, job: Job) -> Path:
        """Run the build backend in the staged sources, and return the wheel's path."""
        from shipway.builders.frontend import Frontend

        return Frontend(job).build()

    def shell_in_container(self, job: Job, command: Sequence[str]) -> int:
        """Run a command in the cell's container, where the backend would start, and return its exit status."""
        raise BuildError(f"the {job.spec.builder} builder has no container")
