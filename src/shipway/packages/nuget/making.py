"""Make a NuGet cell's package from a .NET project, from native libraries, or as a copy of another package."""

from pathlib import Path

from shipway.builders import msbuild
from shipway.builders.job import BuildRequest, Job
from shipway.packages.nuget.managed_package import pack_managed, pack_twin
from shipway.packages.nuget.native_package import pack_native
from shipway.pipeline.cells.nuget import packed_from, packs_a_project
from shipway.pipeline.spec import Toolchain

_PACKERS = {"project": pack_managed, "libraries": pack_native, "original": pack_twin}


def nuget_toolchain(request: BuildRequest) -> Toolchain:
    return msbuild.toolchain(request) if packs_a_project(request.cell) else Toolchain()


def make_nuget(job: Job) -> list[Path]:
    return _PACKERS[str(packed_from(job.cell))](job)
