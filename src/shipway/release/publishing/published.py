"""Find the published package of each cell of a plan, from the file names that the destinations list."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from shipway.host.package_source import Listed, fetch
from shipway.inspect.previous import known_by_name
from shipway.pipeline.cells import Cell
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.nuget_ids import own_versions
from shipway.pipeline.planning import Plan
from shipway.pipeline.release import Release
from shipway.publish import listings
from shipway.publish.destination import Destination
from shipway.publish.routing import Destinations
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills


@dataclass(frozen=True)
class PublishedPackage:
    """A package file that a destination lists, together with that destination."""

    destination: Destination
    listed: Listed

    def fetch(self, folder: Path) -> Path:
        """Download the package into a folder, and return its path."""
        return fetch(self.destination, self.listed, folder)


def package_version(release: Release, cell: Cell, project_version: str) -> str:
    """Return the version under which a cell's package is published, without a variant's local label."""
    if kind_named(cell.kind).ecosystem == "nuget":
        return own_versions(release).get(cell.name.lower()) or release.as_nuget_version(project_version)
    return project_version


def find_published(
    plan: Plan, destinations: Destinations, version_of: Callable[[Cell], str]
) -> dict[str, PublishedPackage]:
    """Return the published packages by the ids of the cells that they fill. A cell without one is left out."""
    listings_read: dict[tuple[Destination, str], list[Listed]] = {}
    found = {}
    for cell in (cell for cell in plan.cells if cell.traits.is_uploaded):
        destination = destinations.for_kind(cell.kind, cell.variant)
        if (destination, cell.name) not in listings_read:
            listings_read[destination, cell.name] = listings.packages_of(destination, cell.name, version_of(cell))
        for listed in listings_read[destination, cell.name]:
            if fills(with_variant(known_by_name(listed.name, cell.name, listed.version), plan.release), cell, plan):
                found[cell.id] = PublishedPackage(destination, listed)
    return found


def missing_cells(plan: Plan, published: Mapping[str, PublishedPackage]) -> list[Cell]:
    """Return the cells whose packages are not published, and the unpublished cells that those are made from."""
    wanted = {cell.id for cell in plan.cells if cell.traits.is_uploaded} - published.keys()
    # A cell needs only cells that stand before it.
    for cell in reversed(plan.cells):
        if cell.id in wanted:
            wanted |= set(cell.needs) - published.keys()
    return [cell for cell in plan.cells if cell.id in wanted]
