"""NuGet packages: the managed wrapper, and the native libraries of each variant."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.selection import Choice
from shipway.host import dotnet_sdk
from shipway.host.processes import Log
from shipway.packages.kind import Inputs, PackageKind
from shipway.pipeline.cells import (
    Cell,
    ManagedCell,
    NativesCell,
    PlatformWheelCell,
    WheelCell,
)
from shipway.pipeline.loading import Pipeline, Release
from shipway.sources.staging import Sources

_MANAGED = "nuget-managed"


class NuGetPackages(PackageKind[ManagedCell | NativesCell]):
    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
        dotnet = release.settings.dotnet
        wheels = [cell for cell in earlier if isinstance(cell, WheelCell) and cell.variant not in release.projects]
        if dotnet is None or not wheels:
            return
        yield ManagedCell(_MANAGED, "nuget", str(release.nuget_id(None)), release.configuration.name)
        if dotnet.natives:
            for variant in dict.fromkeys(wheel.variant for wheel in wheels):
                yield _natives_cell(release, [wheel for wheel in wheels if wheel.variant == variant])

    def typed(self, cell: Cell) -> ManagedCell | NativesCell:
        return NativesCell(**vars(cell)) if cell.variant else ManagedCell(**vars(cell))

    def flags(self, release: Release, cell: ManagedCell | NativesCell) -> dict[str, list[str]]:
        return {"dotnet": list(release.dotnet_arguments)} if isinstance(cell, ManagedCell) else {}

    def choose(self, cell: ManagedCell | NativesCell, pipeline: Pipeline, builder: str | None) -> Choice:
        if isinstance(cell, NativesCell):
            return Choice("nuget")
        return Choice("dotnet") if dotnet_sdk.can_get_dotnet() else Choice(None, dotnet_sdk.NO_DOTNET)

    def toolset(self, cell: ManagedCell | NativesCell, builder: str, sources: Sources, log: Log) -> Toolset:
        return Toolset({"dotnet": dotnet_sdk.dotnet(log)}) if isinstance(cell, ManagedCell) else Toolset()

    def make(self, job: Job[ManagedCell | NativesCell], inputs: Inputs) -> list[Path]:
        from shipway.packages.nuget.managed_package import pack_managed
        from shipway.packages.nuget.native_package import pack_native

        if isinstance(job.cell, ManagedCell):
            return pack_managed(job)
        managed = next(package for cell, package in inputs if isinstance(cell, ManagedCell))
        wheels = {cell.target: package for cell, package in inputs if isinstance(cell, PlatformWheelCell)}
        return pack_native(job, managed, wheels)


def _natives_cell(release: Release, wheels: Sequence[WheelCell]) -> NativesCell:
    # One wheel for each runtime id: the libraries do not depend on the Python version.
    sources: dict[str | None, str] = {}
    for wheel in wheels:
        sources.setdefault(wheel.platform, wheel.id)
    first = wheels[0]
    return NativesCell(
        f"{first.variant}-nuget",
        "nuget",
        str(release.nuget_id(first.variant)),
        release.configuration.name,
        first.variant,
        accelerator=first.accelerator,
        architectures=first.architectures,
        needs=(_MANAGED, *sources.values()),
    )


PACKAGE_KIND = NuGetPackages()
