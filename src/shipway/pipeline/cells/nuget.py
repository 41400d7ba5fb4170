"""The NuGet packages of a pipeline, each after those that it depends on."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from shipway.pipeline import nuget_ids
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Release
from shipway.pipeline.runtime_ids import platform_name, platforms_for, prebuilt_patterns

WRAPPER = "nuget-managed"


class NuGetCell(Cell):
    """A cell that packs one NuGet package."""

    is_packed_last = True
    is_restored_by_dotnet = True
    reads_dotnet = True
    needs_staging = False
    packed_from: ClassVar[str]
    """What its package is made of: a "project", the built "libraries", or the "original" of a twin."""

    def variants_read(self, release: Release) -> Iterable[str]:
        """Return all variants' names, since any variant's settings can affect a NuGet package."""
        return release.settings.variants

    def can_be_installed_with(self, other: Cell) -> bool:
        """Return True, since a NuGet package can be restored on any platform."""
        return True

    def is_a_part(self, release: Release) -> bool:
        """Return whether this is the package for one runtime id of a variant that is split."""
        return self.packed_from == "libraries" and self.name != release.nuget_id(self.variant)

    def prebuilt(self, release: Release) -> dict[str, list[str]]:
        """Return the patterns of the prebuilt files that its package holds, by runtime id."""
        variant = self.variant if self.packed_from != "original" else None
        return {
            runtime_id: patterns
            for runtime_id, patterns in prebuilt_patterns(release, variant).items()
            if self.name == nuget_ids.id_with_libraries(release, str(variant), runtime_id)
        }

    def runs_steps(self, release: Release) -> bool:
        """Return whether the `before` commands run before this package is packed.

        They do if it holds prebuilt files, or if it packs a .NET project and no other cell builds code.
        """
        # A step can fetch the files that a project packs itself.
        return bool(self.prebuilt(release)) or (self.packed_from == "project" and not release.builds_code)

    def _platforms_with_libraries(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """Return one cell for each platform for which this package has native libraries, built or prebuilt."""
        # A package that is split needs its parts, each of which needs what built its libraries.
        parts = (cell for cell in cells if cell.id in self.needs and cell.is_packed_last and cell.id != WRAPPER)
        needed = {*self.needs, *(name for part in parts for name in part.needs)}
        built = {cell.platform: cell for cell in cells if cell.id in needed and cell.compiles}
        prebuilt = (p.name for name in prebuilt_patterns(release, self.variant) for p in platforms_for(name))
        return [
            *built.values(),
            *(replace(self, platform=name) for name in dict.fromkeys(prebuilt) if name not in built),
        ]


class ManagedCell(NuGetCell):
    """The package of a .NET project. With a variant, it holds that variant's libraries too."""

    packed_from = "project"
    needs_staging = True
    records_the_commit = True

    def own_flags(self, release: Release) -> dict[str, list[str]]:
        """Return the dotnet arguments for this package's project, with the pipeline's MSBuild properties."""
        project = next((p for p in nuget_ids.other_projects(release) if p.package_id == self.name), None)
        arguments = release.arguments_for(project) if project else release.dotnet_arguments
        properties = release.settings.dotnet.properties if release.settings.dotnet else {}
        return {"dotnet": [*arguments, *(f"-p:{name}={value}" for name, value in properties.items())]}

    def dotnet_test_targets(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """Return the cells on whose platforms .NET programs test this package.

        These are the platforms of its own libraries. A wrapper that stands alone is its own target, and any other
        project has none.
        """
        if self.variant:
            return self._platforms_with_libraries(release, cells)
        is_single = release.settings.dotnet and release.settings.dotnet.layout == "single"
        stands_alone = (is_single or not release.has_python) and not nuget_ids.native_variants(release)
        return [self] if stands_alone and self.name == release.nuget_id(None) else []


class NativesCell(NuGetCell):
    """The package of one variant's native libraries, or the part of it for one runtime id."""

    packed_from = "libraries"

    def dotnet_test_targets(self, release: Release, cells: Sequence[Cell]) -> list[Cell]:
        """Return a cell for each platform on which this package is tested. A split variant's part has none."""
        return [] if self.is_a_part(release) else self._platforms_with_libraries(release, cells)


class TwinCell(NuGetCell):
    """A managed package again, under another id and depending on another variant."""

    packed_from = "original"


def typed(cell: Cell) -> NuGetCell:
    """Return a plain NuGet cell as a ManagedCell, a NativesCell or a TwinCell."""
    if cell.variant is None or cell.id == WRAPPER:
        return ManagedCell(**vars(cell))
    return NativesCell(**vars(cell)) if WRAPPER in cell.needs else TwinCell(**vars(cell))


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
    """Yield the NuGet cells, each after those that it needs.

    The order is: referenced projects, the wrapper, the variants' libraries, further projects, and twins.
    """
    dotnet = release.settings.dotnet
    configuration = release.configuration.name
    if dotnet is None or release.dotnet is None:
        return
    sources = [cell for cell in earlier if cell.gives_libraries_to_nuget(release)]
    if release.builds_code and not (sources or dotnet.prebuilt):
        return
    managed: dict[str, str] = {}

    def managed_cell(cell_id: str, name: str, natives: Sequence[Cell] = ()) -> Cell:
        """Return a .NET project's cell, which needs `natives` and all earlier projects' cells.

        The cell is recorded, so that later projects need it in turn.
        """
        needs = (*managed.values(), *(cell.id for cell in natives))
        managed[name] = cell_id
        return ManagedCell(cell_id, "nuget", name, configuration, needs=needs)

    yield from (managed_cell(_cell_id(project.package_id), project.package_id) for project in release.dotnet.referenced)
    inside = release.variant_in_the_wrapper
    wrapper = managed_cell(WRAPPER, str(release.nuget_id(None)), list(_by_runtime_id(sources, inside).values()))
    yield _of_variant(wrapper, release, inside) if inside else wrapper
    natives = [
        cell
        for variant in nuget_ids.native_variants(release)
        if variant != inside
        for cell in _natives_cells(release, variant, _by_runtime_id(sources, variant))
    ]
    yield from natives
    for project in release.dotnet.further:
        wanted = {nuget_ids.default_variant(release), *(nuget_ids.variant_of(release, p) for p in project.packages)}
        yield managed_cell(
            _cell_id(project.package_id), project.package_id, [c for c in natives if c.variant in wanted]
        )
    for name, (project, variant) in nuget_ids.twins(release).items():
        if any(cell.variant == variant for cell in natives):
            needs = (managed[project.package_id], f"{variant}-nuget")
            yield TwinCell(f"twin-{_cell_id(name)}", "nuget", name, configuration, variant, needs=needs)


def _cell_id(package_id: str) -> str:
    """Return the cell id for a managed package. It never equals the wrapper's, "nuget-managed"."""
    return f"nuget-{re.sub(r'^managed$', '_managed', package_id.lower())}"


def _by_runtime_id(sources: Sequence[Cell], variant: str | None) -> dict[str, Cell]:
    """Return one of a variant's cells for each runtime id, as the libraries do not depend on the Python version."""
    found: dict[str, Cell] = {}
    for cell in sources:
        if cell.platform and cell.variant == variant:
            found.setdefault(cell.target.runtime_id, cell)
    return found


def _of_variant(cell: Cell, release: Release, variant: str) -> Cell:
    """Return a cell with a variant's name, accelerator and GPU architectures filled in."""
    settings = release.settings.variants[variant]
    accelerator = settings.accelerator if settings.is_accelerated else None
    architectures = release.architectures(variant, cell.platform)
    return replace(cell, variant=variant, accelerator=accelerator, architectures=architectures)


def _natives_cells(release: Release, variant: str, built: dict[str, Cell]) -> Iterator[Cell]:
    """Yield the NuGet cells for a variant's libraries: one for each runtime id if it is split, then the main one."""
    prebuilt = prebuilt_patterns(release, variant)
    is_split = release.settings.variants[variant].nuget.split

    def cell_for(runtime_id: str | None, needs: Sequence[Cell]) -> Cell:
        """Return the cell of one runtime id's package or, for None, of the variant's main package."""
        platform = platform_name(runtime_id) if runtime_id else None
        name = nuget_ids.id_with_libraries(release, variant, runtime_id) if runtime_id else release.nuget_id(variant)
        cell: Cell = NativesCell(
            "-".join(filter(None, [variant, platform or runtime_id, "nuget"])),
            "nuget",
            str(name),
            release.configuration.name,
            platform=platform,
            needs=(WRAPPER, *(cell.id for cell in needs)),
        )
        cell = _of_variant(cell, release, variant)
        first = built.get(runtime_id) if runtime_id else next(iter(built.values()), None)
        return replace(cell, architectures=first.architectures) if first else cell

    runtime_ids = dict.fromkeys([*built, *prebuilt])
    parts = [cell_for(name, [built[name]] if name in built else []) for name in runtime_ids if is_split]
    yield from parts
    if runtime_ids:
        yield cell_for(None, parts or list(built.values()))
