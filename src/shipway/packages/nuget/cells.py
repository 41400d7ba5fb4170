"""The NuGet packages of a pipeline, each after those that it depends on."""

import re
from collections.abc import Iterator, Sequence

from shipway.pipeline import nuget_ids
from shipway.pipeline.cells import Cell, LibrariesCell, ManagedCell, NativesCell, PlatformWheelCell, TwinCell, WheelCell
from shipway.pipeline.loading import Release
from shipway.pipeline.platforms import PLATFORMS

WRAPPER = "nuget-managed"


def nuget_cells(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
    dotnet, configuration = release.settings.dotnet, release.configuration.name
    if dotnet is None or release.dotnet is None:
        return
    wheels = [cell for cell in earlier if isinstance(cell, WheelCell) and cell.variant not in release.projects]
    sources = [cell for cell in earlier if isinstance(cell, LibrariesCell)] if dotnet.cmake else wheels
    if not sources and (release.has_python or dotnet.cmake):
        return
    managed: dict[str, str] = {}

    def managed_cell(cell_id: str, name: str, natives: Sequence[Cell] = ()) -> Cell:
        needs = (*managed.values(), *(cell.id for cell in natives))
        managed[name] = cell_id
        return ManagedCell(cell_id, "nuget", name, configuration, needs=needs)

    yield from (managed_cell(_id(project.package_id), project.package_id) for project in release.dotnet.referenced)
    yield managed_cell(WRAPPER, str(release.nuget_id(None)))
    natives = [
        cell
        for variant in nuget_ids.native_variants(release)
        for cell in _natives_cells(release, variant, [source for source in sources if source.variant == variant])
    ]
    yield from natives
    for project in release.dotnet.further:
        wanted = {nuget_ids.default_variant(release), *(nuget_ids.variant_of(release, p) for p in project.packages)}
        yield managed_cell(_id(project.package_id), project.package_id, [c for c in natives if c.variant in wanted])
    for name, (project, variant) in nuget_ids.twins(release).items():
        if any(cell.variant == variant for cell in natives):
            needs = (managed[project.package_id], f"{variant}-nuget")
            yield TwinCell(f"twin-{_id(name)}", "nuget", name, configuration, variant, needs=needs)


def _id(package_id: str) -> str:
    return f"nuget-{re.sub(r'^managed$', '_managed', package_id.lower())}"


def _natives_cells(release: Release, variant: str, built: Sequence[Cell]) -> Iterator[Cell]:
    # One for each runtime id: the libraries do not depend on the Python version.
    sources: dict[str, Cell] = {}
    for cell in built:
        if isinstance(cell, PlatformWheelCell | LibrariesCell):
            sources.setdefault(cell.platform, cell)

    def cell_for(platform: str | None, name: str, needs: Sequence[Cell]) -> Cell:
        first = sources[platform] if platform else built[0]
        return NativesCell(
            "-".join(filter(None, [variant, platform, "nuget"])),
            "nuget",
            name,
            release.configuration.name,
            variant,
            platform,
            accelerator=first.accelerator,
            architectures=first.architectures,
            needs=(WRAPPER, *(cell.id for cell in needs)),
        )

    parts = [
        cell_for(platform, nuget_ids.id_with_libraries(release, variant, PLATFORMS[platform].runtime_id), [source])
        for platform, source in sources.items()
        if release.settings.variants[variant].nuget.split
    ]
    yield from parts
    if sources:
        yield cell_for(None, str(release.nuget_id(variant)), parts or list(sources.values()))
