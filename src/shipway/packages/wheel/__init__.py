"""Wheels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from shipway.builders import local
from shipway.builders.backends.recipes import shown_flags
from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.selection import Choice, choose_builder
from shipway.host.processes import Log
from shipway.packages.kind import Inputs, PackageKind, built_against
from shipway.packages.wheel.cells import wheel_cells
from shipway.pipeline.cells import Cell, PlatformWheelCell, Skipped, WheelCell
from shipway.pipeline.loading import Pipeline, Release
from shipway.registries import BUILDERS
from shipway.sources.staging import Sources


class Wheels(PackageKind[WheelCell]):
    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterable[Cell | Skipped]:
        return wheel_cells(release)

    def typed(self, cell: Cell) -> WheelCell:
        return PlatformWheelCell(**vars(cell)) if cell.platform else WheelCell(**vars(cell))

    def flags(self, release: Release, cell: WheelCell) -> dict[str, list[str]]:
        return shown_flags(release, cell) if isinstance(cell, PlatformWheelCell) else {}

    def choose(self, cell: WheelCell, pipeline: Pipeline, builder: str | None) -> Choice:
        if isinstance(cell, PlatformWheelCell):
            return choose_builder(cell, pipeline, builder or cell.requested_builder)
        return Choice("host")

    def toolset(self, cell: WheelCell, builder: str, sources: Sources, log: Log) -> Toolset:
        if isinstance(cell, PlatformWheelCell):
            return BUILDERS.get(builder).toolset(cell, sources, log)
        return local.python_toolset(local.python_for_pure(cell), cell, sources, log)

    def make(self, job: Job[WheelCell], inputs: Inputs) -> list[Path]:
        from shipway.builders import before
        from shipway.packages.wheel import steps

        job.stage_sources()
        job = replace(job, prefix=before.prefix_for(job), wheels=built_against(job.cell, inputs))
        if isinstance(job.cell, PlatformWheelCell):
            return steps.make_platform_wheel(cast(Job[PlatformWheelCell], job))
        return steps.make_pure_wheel(job)


PACKAGE_KIND = Wheels()
