"""NuGet packages: the managed wrapper, and the native libraries of each variant."""

from dataclasses import replace
from pathlib import Path

from shipway.builders.job import Job, Request
from shipway.builders.selection import Choice
from shipway.host import dotnet_sdk
from shipway.packages.kind import PackageKind
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.nuget import typed
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.spec import BuildSpec, Toolchain


class NuGetPackages(PackageKind):
    def choose(self, cell: Cell, pipeline: Pipeline, builder: str | None) -> Choice:
        """Return the builder for a NuGet cell: dotnet for a .NET project, and shipway's own packer for the rest."""
        if typed(cell).packed_from != "project":
            return Choice("nuget")
        return Choice("dotnet") if dotnet_sdk.can_get_dotnet() else Choice(None, dotnet_sdk.NO_DOTNET)

    def resolve(self, request: Request, builder: str) -> BuildSpec:
        """Return a NuGet cell's build specification, with the .NET SDK and the version where the cell needs them."""
        from shipway.builders import msbuild
        from shipway.builders.metadata import nuget_version_of
        from shipway.builders.resolution import resolve

        packed_from = typed(request.cell).packed_from
        spec = resolve(request, builder, msbuild.toolchain(request) if packed_from == "project" else Toolchain())
        # The libraries' package takes its version from the wrapper's.
        return spec if packed_from == "libraries" else replace(spec, version=nuget_version_of(request))

    def make(self, job: Job) -> list[Path]:
        """Pack a cell's NuGet package from a .NET project, from native libraries, or as a copy of another package."""
        from shipway.packages.nuget.managed_package import pack_managed, pack_twin
        from shipway.packages.nuget.native_package import pack_native

        packers = {"project": pack_managed, "libraries": pack_native, "original": pack_twin}
        return packers[typed(job.cell).packed_from](job)


PACKAGE_KIND = NuGetPackages()
