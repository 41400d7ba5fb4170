"""How each kind of package is built. Its cells are planned in pipeline/cells/."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shipway.builders import msbuild
from shipway.builders.job import BuildRequest, Job
from shipway.builders.metadata import for_metadata, project_version
from shipway.builders.resolution import resolve
from shipway.packages.nuget.managed_package import pack_managed, pack_twin
from shipway.packages.nuget.native_package import pack_native
from shipway.packages.sdist import make_sdist
from shipway.packages.wheel.making import make_libraries, make_wheel
from shipway.pipeline.cells.nuget import packed_from, packs_a_project
from shipway.pipeline.spec import BuildSpec, Toolchain

_PACKERS = {"project": pack_managed, "libraries": pack_native, "original": pack_twin}


def nuget_toolchain(request: BuildRequest) -> Toolchain:
    return msbuild.toolchain(request) if packs_a_project(request.cell) else Toolchain()


def make_nuget(job: Job) -> list[Path]:
    return _PACKERS[str(packed_from(job.cell))](job)


@dataclass(frozen=True)
class PackageKind:
    make: Callable[[Job], list[Path]]
    """This builds the package from the job's staged sources, and returns its file and any symbol files."""
    toolchain: Callable[[BuildRequest], Toolchain] | None = None
    """This finds the tools of a cell that no builder compiles."""

    def resolve(self, request: BuildRequest, builder: str) -> BuildSpec:
        cell = request.cell
        version = partial(project_version, request.release, request.sources, request.log)
        toolchain = self.toolchain(request) if self.toolchain and not cell.compiles else None
        spec = resolve(request, builder, toolchain, version)
        # A package of libraries takes its version from the wrapper's package.
        writes_version = cell.traits.reads_dotnet and packed_from(cell) != "libraries"
        return replace(spec, version=request.release.as_nuget_version(version())) if writes_version else spec


PACKAGE_KINDS = {
    "wheel": PackageKind(make_wheel),
    "part": PackageKind(make_wheel),
    "sdist": PackageKind(make_sdist, for_metadata),
    "libraries": PackageKind(make_libraries),
    "nuget": PackageKind(make_nuget, nuget_toolchain),
}
