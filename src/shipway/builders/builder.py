"""What a builder is: a way to run a project's backend for one platform wheel."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from shipway.builders.job import Job
from shipway.host.processes import Log
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.loading import Pipeline
from shipway.sources.staging import Sources


@dataclass(frozen=True)
class Toolset:
    """What a build runs. The cache's key covers it, and the manifest records the versions."""

    programs: dict[str, str] = field(default_factory=dict)
    """Paths, by the tool's name."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of the tools that are not programs."""
    key: str = ""
    """Stands for anything else that they read."""


@dataclass(frozen=True)
class RawWheel:
    """A wheel as it comes from a builder, and what is left to do to it."""

    file: Path
    needs_repair: bool = False
    needs_retargeting: bool = False


class Builder(Protocol):
    for_rehearsals: bool
    """Its native code leaves this machine only if the pipeline names the builder."""

    def obstacle(self, cell: PlatformWheelCell, pipeline: Pipeline, named: bool) -> str | None:
        """Why it cannot build the cell here. `named` is False where `auto` asks."""

    def toolset(self, cell: PlatformWheelCell, sources: Sources, log: Log) -> Toolset: ...

    def places(self, job: Job[PlatformWheelCell]) -> tuple[str, str]:
        """What {project} and {prefix} stand for."""
        return job.project.as_posix(), job.prefix.as_posix() if job.prefix else ""

    def script_environment(self, job: Job[PlatformWheelCell]) -> dict[str, str]:
        """For a command that compiles on this machine, as the cell's backend would."""

    def run_steps(self, job: Job[PlatformWheelCell]) -> None:
        from shipway.builders import before

        before.run_here(job, lambda: self.script_environment(job))

    def build(self, job: Job[PlatformWheelCell]) -> RawWheel:
        """The job's sources are staged."""
