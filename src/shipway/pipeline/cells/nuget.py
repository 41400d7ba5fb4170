"""The NuGet packages of a pipeline, each after those that it depends on."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shipway.pipeline import nuget_ids
from shipway.pipeline.cells import Cell
from shipway.pipeline.nuget_ids import prebuilt_patterns
from shipway.pipeline.platforms import platform_name, platforms_for
from shipway.pipeline.release import Release

WRAPPER = "nuget-managed"


def packed_from(cell: Cell) -> str | None:
    """Return what a NuGet cell's package is made of, or None for another kind of cell.

    That is a .NET "project", a variant's native "libraries", or the "original" package of a twin.
    """
    if not cell.traits.is_restored_by_dotnet:
        return None
    if cell.variant is None or cell.id == WRAPPER:
        return "project"
    return "libraries" if WRAPPER in cell.needs else "original"


def packs_a_project(cell: Cell) -> bool:
    """Return whether a cell packs a .NET project. That needs the SDK, and git's history for the package's commit."""
    return packed_from(cell) == "project"


def prebuilt_files(cell: Cell, release: Release) -> dict[str, list[str]]:
    """Return the patterns of the prebuilt files that a cell's package holds, by runtime id."""
    variant = cell.variant if packed_from(cell) in ("project", "libraries") else None
    return {
        runtime_id: patterns
        for runtime_id, patterns in prebuilt_patterns(release, variant).items()
        if cell.name == nuget_ids.id_with_libraries(release, str(variant), runtime_id)
    }


def dotnet_flags(cell: Cell, release: Release) -> dict[str, list[str]]:
    """Return the arguments with which dotnet packs a cell's project, if it has one, as a plan shows them."""
    if not (packs_a_project(cell) and release.dotnet and release.settings.dotnet):
        return {}
    project = next((p for p in nuget_ids.other_projects(release) if p.package_id == cell.name), release.dotnet)
    properties = (f"-p:{name}={value}" for name, value in release.settings.dotnet.properties.items())
    return {"dotnet": [*release.arguments_for(project), *properties]}


def dotnet_test_targets(cell: Cell, release: Release, cells: Sequence[Cell]) -> list[Cell]:
    """Return a cell for each platform on which .NET programs test a cell's package.

    These are the platforms of its native libraries, built or prebuilt. A wrapper that stands alone is its own target.
    Other projects, twins, the parts of a split variant, and other kinds of cell have none.
    """
    if not cell.traits.is_restored_by_dotnet or cell.name != release.nuget_id(cell.variant):
        return []
    dotnet = release.settings.dotnet
    if cell.variant is None and dotnet and not dotnet.place:
        return [cell] if (dotnet.layout == "single" or not release.has_python) and not release.native_variants else []
    # A package that is split needs its parts, each of which needs what built its libraries.
    parts = (other for other in cells if other.id in cell.needs and packed_from(other) and other.id != WRAPPER)
    needed = {*cell.needs, *(name for part in parts for name in part.needs)}
    built = {other.platform: other for other in cells if other.id in needed and other.compiles}
    prebuilt = (p.name for name in prebuilt_patterns(release, cell.variant) for p in platforms_for(name))
    return [*built.values(), *(replace(cell, platform=name) for name in dict.fromkeys(prebuilt) if name not in built)]


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
    """Yield the NuGet cells, each after those that it needs.

    The order is: referenced projects, the wrapper, the variants' libraries, further projects, and twins.
    """
    dotnet = release.settings.dotnet
    configuration = release.configuration.name
    if dotnet is None or release.dotnet is None:
        return
    wheels = (cell for cell in earlier if cell.traits.is_installed_by_pip and cell.variant not in release.projects)
    sources = list(wheels if dotnet.takes_from_wheels else (cell for cell in earlier if cell.traits.is_carried))
    if release.builds_code and not (sources or dotnet.prebuilt):
        return
    managed: dict[str, str] = {}
    built = (cell for variant in release.variants_for_nuget for cell in _by_runtime_id(sources, variant).values())
    placed = [cell for cell in built if any(entry.applies_to(cell.variant, cell.platform) for entry in dotnet.place)]

    def managed_cell(cell_id: str, name: str, natives: Sequence[Cell] = ()) -> Cell:
        """Return a .NET project's cell, which needs `natives`, the placed libraries and all earlier projects' cells.

        The cell is recorded, so that later projects need it in turn.
        """
        needs = (*managed.values(), *(cell.id for cell in (*natives, *placed)))
        managed[name] = cell_id
        return Cell(cell_id, "nuget", name, configuration, needs=needs)

    yield from (managed_cell(_cell_id(project.package_id), project.package_id) for project in release.dotnet.referenced)
    inside = release.variant_in_the_wrapper
    wrapper = managed_cell(WRAPPER, str(release.nuget_id(None)), list(_by_runtime_id(sources, inside).values()))
    yield _of_variant(wrapper, release, inside) if inside else wrapper
    natives = [
        cell
        for variant in release.native_variants
        if variant != inside
        for cell in _natives_cells(release, variant, _by_runtime_id(sources, variant))
    ]
    yield from natives
    for project in release.dotnet.further:
        wanted = {release.default_variant, *(nuget_ids.variant_of(release, p) for p in project.packages)}
        yield managed_cell(
            _cell_id(project.package_id), project.package_id, [c for c in natives if c.variant in wanted]
        )
    for name, (project, variant) in nuget_ids.twins(release).items():
        if any(cell.variant == variant for cell in natives):
            needs = (managed[project.package_id], f"{variant}-nuget")
            yield Cell(f"twin-{_cell_id(name)}", "nuget", name, configuration, variant, needs=needs)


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
        cell = Cell(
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
