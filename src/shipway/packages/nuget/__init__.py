"""NuGet packages: the managed wrapper, and the native libraries of each variant."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.selection import Choice
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from shipway.packages.kind import Inputs, PackageKind
from shipway.packages.nuget.cells import WRAPPER, nuget_cells
from shipway.pipeline.cells import (
    Cell,
    ManagedCell,
    NativesCell,
    TwinCell,
)
from shipway.pipeline.loading import Pipeline, Release
from shipway.pipeline.nuget_ids import other_projects
from shipway.sources.staging import Sources

NuGetCell = ManagedCell | NativesCell | TwinCell


class NuGetPackages(PackageKind[NuGetCell]):
    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
        return nuget_cells(release, earlier)

    def typed(self, cell: Cell) -> NuGetCell:
        if cell.variant is None:
            return ManagedCell(**vars(cell))
        return NativesCell(**vars(cell)) if WRAPPER in cell.needs else TwinCell(**vars(cell))

    def flags(self, release: Release, cell: NuGetCell) -> dict[str, list[str]]:
        if not (isinstance(cell, ManagedCell) and release.settings.dotnet):
            return {}
        project = next((project for project in other_projects(release) if project.package_id == cell.name), None)
        arguments = release.arguments_for(project) if project else release.dotnet_arguments
        return {"dotnet": [*arguments, *(f"-p:{k}={v}" for k, v in release.settings.dotnet.properties.items())]}

    def choose(self, cell: NuGetCell, pipeline: Pipeline, builder: str | None) -> Choice:
        if not isinstance(cell, ManagedCell):
            return Choice("nuget")
        return Choice("dotnet") if dotnet_sdk.can_get_dotnet() else Choice(None, dotnet_sdk.NO_DOTNET)

    def toolset(self, cell: NuGetCell, builder: str, sources: Sources, log: Log) -> Toolset:
        if not isinstance(cell, ManagedCell):
            return Toolset()
        # The package records the commit.
        return Toolset({"dotnet": dotnet_sdk.dotnet(log)}, key=sources.with_history().build_key)

    def make(self, job: Job[NuGetCell], inputs: Inputs) -> list[Path]:
        from shipway.packages.nuget.managed_package import pack_managed, pack_twin
        from shipway.packages.nuget.native_package import pack_native

        if isinstance(job.cell, ManagedCell):
            return pack_managed(replace(job, sources=job.sources.with_history()), inputs)
        managed = next(package for cell, package in inputs if isinstance(cell, ManagedCell))
        if isinstance(job.cell, TwinCell):
            return pack_twin(job, managed)
        return pack_native(job.of(job.cell), managed, inputs)


PACKAGE_KIND = NuGetPackages()
