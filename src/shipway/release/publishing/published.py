"""Find what is published already: each cell's package, and the projects that have not changed since."""

import tempfile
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
from shipway.publish.contents import python_code, sdist_contents
from shipway.publish.destination import Destination, Presence, Upload
from shipway.publish.routing import Destinations
from shipway.release.checkout import Checkout
from shipway.release.manifest import Manifest
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills
from shipway.terminal import say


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


def unchanged_uploads(manifest: Manifest, routes: Mapping[Upload, Destination], skip_existing: bool) -> set[Upload]:
    """Return the files that are published with other bytes, though their project's sdist still has the same contents.

    Building a project again can give other bytes. For an unchanged project that is no conflict, and the published
    files stand. With `skip_existing`, they all do.
    """
    release = manifest.pipeline
    unchanged = {upload for upload, target in routes.items() if skip_existing and _has_other_bytes(target, upload)}
    for name in sorted(upload.file.name for upload in unchanged):
        say(f"warning: {name} is skipped. Users get the file of that name that is published, which has other bytes")
    for sdist in (upload for upload in routes if upload.kind == "sdist" and release.projects):
        if not _is_published_with_these_files(sdist, routes[sdist]):
            continue
        for upload, destination in routes.items():
            is_same_project = release.folder_of(upload.variant) == release.folder_of(sdist.variant)
            if not (is_same_project and destination.ecosystem == "python" and _has_other_bytes(destination, upload)):
                continue
            # A wheel can take code from outside its project's folder, which the sdist does not show.
            if upload is sdist or _is_published_with_these_files(upload, destination):
                say(f"{upload.file.name} stays as it was published, since its project has not changed")
                unchanged.add(upload)
    return unchanged


def _has_other_bytes(destination: Destination, upload: Upload) -> bool:
    destination.connect()
    return destination.presence([upload])[upload] == Presence.DIFFERENT


def _is_published_with_these_files(upload: Upload, destination: Destination) -> bool:
    """Return whether the destination has a file of the same name with the same sources, or the same Python code."""
    contents_of = sdist_contents if upload.kind == "sdist" else python_code
    published = (listed for listed in destination.published(upload.name) if listed.name == upload.file.name)
    with tempfile.TemporaryDirectory() as scratch:
        theirs = (contents_of(fetch(destination, listed, Path(scratch))) for listed in published)
        return any(contents == contents_of(upload.file) for contents in theirs)
