"""Native libraries that come straight from CMake, for the NuGet packages."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shipway.builders.backends.recipes import shown_flags
from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.selection import Choice, choose_builder
from shipway.host.processes import Log
from shipway.packages.kind import Inputs, PackageKind
from shipway.packages.wheel.cells import platforms_or_reasons, wheel_cell
from shipway.pipeline.cells import CarrierCell, Cell, LibrariesCell, Skipped
from shipway.pipeline.loading import Pipeline, Release
from shipway.pipeline.nuget_ids import native_variants
from shipway.registries import BUILDERS
from shipway.sources.staging import Sources

# Any would do. shipway itself runs on this or a later one, and cibuildwheel has it for every platform.
_PYTHON = "3.11"


def carrier_of(cell: Cell) -> CarrierCell:
    return replace(CarrierCell(**vars(cell)), python=_PYTHON, abi="none")


class Libraries(PackageKind[LibrariesCell]):
    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterator[Cell | Skipped]:
        settings = release.settings
        for variant in native_variants(release) if settings.dotnet and settings.dotnet.cmake else ():
            for platform in platforms_or_reasons(release, variant):
                if isinstance(platform, Skipped):
                    yield platform
                elif exclusion := next((e for e in settings.exclude if e.selects(variant, platform, None)), None):
                    yield Skipped(variant, platform, exclusion.reason or "excluded by the pipeline")
                else:
                    overrides = [entry for entry in settings.overrides if entry.selects(variant, platform, None)]
                    alike = LibrariesCell(**vars(wheel_cell(release, variant, platform, _PYTHON, "none", overrides)))
                    cell_id, name = f"{variant}-{platform}-libraries", str(release.nuget_id(variant))
                    yield replace(
                        alike, id=cell_id, kind="libraries", name=name, python=None, abi=None, config_settings={}
                    )

    def typed(self, cell: Cell) -> LibrariesCell:
        return LibrariesCell(**vars(cell))

    def flags(self, release: Release, cell: LibrariesCell) -> dict[str, list[str]]:
        return shown_flags(release, carrier_of(cell))

    def choose(self, cell: LibrariesCell, pipeline: Pipeline, builder: str | None) -> Choice:
        return choose_builder(carrier_of(cell), pipeline, builder or cell.requested_builder)

    def toolset(self, cell: LibrariesCell, builder: str, sources: Sources, log: Log) -> Toolset:
        return BUILDERS.get(builder).toolset(carrier_of(cell), sources, log)

    def make(self, job: Job[LibrariesCell], inputs: Inputs) -> list[Path]:
        from shipway.packages.libraries.steps import make_libraries

        return make_libraries(job.of(carrier_of(job.cell)))


PACKAGE_KIND = Libraries()
