"""Find the published package of each cell of a plan, from the file names that the destinations list."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from shipway.builders.metadata import project_version
from shipway.host.package_source import Listed, fetch
from shipway.host.processes import Log
from shipway.inspect.previous import known_by_name
from shipway.pipeline.cells import Cell
from shipway.pipeline.nuget_ids import own_versions
from shipway.pipeline.planning import Plan
from shipway.publish import listings
from shipway.publish.destination import Destination
from shipway.publish.routing import Destinations
from shipway.release.checkout import Checkout
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills


@dataclass(frozen=True)
class PublishedPackage:
    destination: Destination
    listed: Listed

    def fetch(self, folder: Path) -> Path:
        return fetch(self.destination, self.listed, folder)


def version_of(checkout: Checkout, variant: str | None = None) -> str:
    release = checkout.pipeline.release
    return project_version(release.of_variant(variant), checkout.sources.at(release.folder_of(variant)), Log())


def find_published(checkout: Checkout, destinations: Destinations) -> dict[str, PublishedPackage]:
    """Return the published packages by the ids of the cells that they fill. A cell without one is left out."""
    plan = checkout.plan
    release = plan.release
    versions = {variant: version_of(checkout, variant) for variant in (None, *release.projects)}
    listings_read: dict[tuple[Destination, str], list[Listed]] = {}
    found = {}
    for cell, destination in destinations.for_cells(plan.cells):
        version = versions.get(cell.variant, versions[None])
        if cell.traits.is_restored_by_dotnet:
            version = own_versions(release).get(cell.name.lower()) or release.as_nuget_version(version)
        if (destination, cell.name) not in listings_read:
            listings_read[destination, cell.name] = listings.packages_of(destination, cell.name, version)
        for listed in listings_read[destination, cell.name]:
            if fills(with_variant(known_by_name(listed.name, cell.name, listed.version), release), cell, plan):
                found[cell.id] = PublishedPackage(destination, listed)
    return found


def missing_cells(plan: Plan, published: Mapping[str, PublishedPackage]) -> list[Cell]:
    """Return the cells whose packages are not published, and the unpublished cells that those are made from."""
    return plan.with_needs((cell.id for cell in plan.cells if cell.traits.is_uploaded), published)
