"""The libraries that CMake, cargo or a command builds for NuGet packages: one cell for each variant and platform."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell, Skipped
from shipway.pipeline.cells.building import CARRIERS_PYTHON, backend_of
from shipway.pipeline.cells.wheels import platforms_or_reasons, wheel_cell
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.release import Release


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell | Skipped]:
    """Yield a libraries cell, or why it is skipped, for each variant and platform.

    There are none unless `dotnet.cmake`, `dotnet.cargo` or `dotnet.command` is set.
    """
    settings = release.settings
    for variant in release.variants_for_nuget if settings.dotnet and settings.dotnet.libraries_tool else ():
        for platform in platforms_or_reasons(release, variant):
            if isinstance(platform, Skipped):
                yield platform
            elif PLATFORMS[platform].is_a_guest:
                yield Skipped(variant, platform, 'NuGet\'s libraries for it can only come from "dotnet.prebuilt"')
            elif exclusion := next((e for e in settings.exclude if e.selects(variant, platform, None)), None):
                yield Skipped(variant, platform, exclusion.reason or "excluded by the pipeline")
            else:
                overrides = [entry for entry in settings.overrides if entry.selects(variant, platform, None)]
                alike = wheel_cell(release, variant, platform, CARRIERS_PYTHON, "none", overrides)
                cell = replace(alike, kind="libraries", python=None, abi=None, config_settings={}, build_from=None)
                # The manylinux images have no Rust.
                needs_rust = backend_named(backend_of(cell, release)).compiles_rust
                if needs_rust and cell.requested_builder == "auto" and cell.target.os == "linux":
                    cell = replace(cell, requested_builder="host")
                yield replace(cell, id=f"{variant}-{platform}-libraries", name=str(release.nuget_id(variant)))
