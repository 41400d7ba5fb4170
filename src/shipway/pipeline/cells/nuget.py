"""The NuGet packages of a pipeline, each after those that it depends on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from shipway.pipeline import nuget_ids
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Release
from shipway.pipeline.platforms import PLATFORMS

WRAPPER = "nuget-managed"


class NuGetCell(Cell):
    is_packed_last = True
    reads_dotnet = True
    needs_staging = False
    packed_from: ClassVar[str]
    """What its package is made of: a "project", the built "libraries", or the "original" of a twin."""

    def variants_read(self, release: Release) -> Iterable[str]:
        return release.settings.variants

    def can_be_installed_with(self, other: Cell) -> bool:
        return True


class ManagedCell(NuGetCell):
    """The package of a .NET project."""

    packed_from = "project"
    needs_staging = True
    records_the_commit = True

    def own_flags(self, release: Release) -> dict[str, list[str]]:
        project = next((p for p in nuget_ids.other_projects(release) if p.package_id == self.name), None)
        arguments = release.arguments_for(project) if project else release.dotnet_arguments
        properties = release.settings.dotnet.properties if release.settings.dotnet else {}
        return {"dotnet": [*arguments, *(f"-p:{name}={value}" for name, value in properties.items())]}

    def dotnet_test_targets(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        stands_alone = not (release.has_python or nuget_ids.native_variants(release))
        return [self] if stands_alone and self.name == release.nuget_id(None) else []


class NativesCell(NuGetCell):
    """The package of one variant's native libraries or, with a platform, one part of it."""

    packed_from = "libraries"

    def dotnet_test_targets(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        if self.platform:
            return []
        # A package that is split needs its parts, each of which needs what built its libraries.
        needed = {
            *self.needs,
            *(name for cell in cells if cell.id in self.needs and cell.is_packed_last for name in cell.needs),
        }
        return [cell for cell in cells if cell.id in needed and cell.compiles]


class TwinCell(NuGetCell):
    """A managed package again, under another id and depending on another variant."""

    packed_from = "original"


def typed(cell: Cell) -> NuGetCell:
    if cell.variant is None:
        return ManagedCell(**vars(cell))
    return NativesCell(**vars(cell)) if WRAPPER in cell.needs else TwinCell(**vars(cell))


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
    dotnet, configuration = release.settings.dotnet, release.configuration.name
    if dotnet is None or release.dotnet is None:
        return
    sources = [cell for cell in earlier if cell.gives_libraries_to_nuget(release)]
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
        if cell.platform:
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
