"""Add packages to a published version, as `release --only-missing` does.

The published packages are downloaded and join the output folder as cells that need no build. The gate then sees the
whole release, a new package can be made from published ones, and preflight finds the old ones already there.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from shipway import files
from shipway.errors import PublishError
from shipway.host.progress import Progress
from shipway.host.simple_index import distributions_of
from shipway.pipeline.cells import Cell
from shipway.publish.listings import looked_in, why_yanked
from shipway.publish.receipt import read_receipt
from shipway.publish.routing import Destinations, Overrides, find_destinations
from shipway.release import output
from shipway.release.building import build_run
from shipway.release.cell_result import Built
from shipway.release.checkout import Checkout
from shipway.release.manifest import PUBLISHED, CellRecord, FileRecord, Manifest
from shipway.release.publishing import released_sources
from shipway.release.publishing.published import PublishedPackage, find_published, missing_cells, version_of
from shipway.release.publishing.release_page import lacks_github_release
from shipway.sources import history
from shipway.terminal import say
from shipway.wording import plural, some


@dataclass(frozen=True)
class Addition:
    """What a published version has and lacks, compared with today's pipeline."""

    checkout: Checkout
    version: str
    tag: str
    """The version's tag in the repository, or an empty string."""
    published: dict[str, PublishedPackage]
    missing: list[Cell]

    def is_complete(self) -> bool:
        """Return whether nothing is left to publish: no package, no upload from the folder, and no GitHub release."""
        if self.missing or not read_receipt(self.checkout.folder).complete:
            return False
        return not lacks_github_release(self.checkout.pipeline.release, self.tag, self.version)

    @contextmanager
    def downloaded(self) -> Iterator[dict[str, Built]]:
        """Download the published packages, and yield a result, by cell id, for each cell that needs no build.

        Files that the output folder already has are not downloaded.
        """
        earlier = output.earlier_manifest(self.checkout.folder)
        missing = {cell.id for cell in self.missing}
        with tempfile.TemporaryDirectory(prefix="shipway-published-", ignore_cleanup_errors=True) as scratch:
            yield {
                cell.id: self._as_built(cell, Path(scratch), earlier)
                for cell in self.checkout.plan.cells
                if cell.id not in missing
            }

    def save_published(self) -> output.Packages:
        """Download the published packages into the output folder, as if they had been built there.

        `plan --from`, `build --from` and `collect` can then add the missing packages to them.
        """
        checkout = self.checkout
        with output.locked(checkout.folder), self.downloaded() as published:
            cells = build_run.in_plan_order(checkout.plan, published)
            return output.fill(checkout.folder, build_run.empty_manifest(checkout), cells)

    def _as_built(self, cell: Cell, scratch: Path, earlier: Manifest | None) -> Built:
        """Return a build result for a published cell, downloading its package unless the folder has those bytes."""
        folder = self.checkout.folder
        record = CellRecord(id=cell.id, status="built", builder=PUBLISHED)
        if (package := self.published.get(cell.id)) is None:
            # These are libraries that went only into NuGet packages which are published.
            return Built(record)
        file = folder / package.listed.name
        if not file.is_file() or files.sha256(file) != package.listed.digests.get("sha256"):
            say(f"downloading {package.listed.name}")
            file = package.fetch(scratch)
        own = FileRecord.of(file, file.name, cell.id, PUBLISHED)
        # The folder of the first release may hold the only copy of a package's symbols.
        known = [each for each in earlier.files if each.cell == cell.id] if earlier else []
        is_same_build = any(each.sha256 == own.sha256 for each in known)
        symbols = [
            each for each in known if is_same_build and each.kind == "symbols" and (folder / each.name).is_file()
        ]
        return Built(record, [own, *symbols], {own.name: file} | {each.name: folder / each.name for each in symbols})


def find_addition(checkout: Checkout, overrides: Overrides, tag: str, progress: Progress) -> Addition:
    """Ask the destinations which packages of this version are published and which are missing.

    Raise PublishError if nothing may be added to the version from this checkout.
    """
    checkout, hint = (released_sources.as_of_tag(checkout, tag), "") if tag else _as_of_the_nearest_tag(checkout)
    plan = checkout.plan
    release = plan.release
    version = version_of(checkout)
    destinations = find_destinations(release, overrides)
    published = find_published(checkout, destinations)
    if not any(cell.id in published for cell in plan.cells if cell.variant not in release.projects):
        places = looked_in(destination for _, destination in destinations.for_cells(plan.cells))
        raise PublishError(
            f"no package of {release.project.name} {version} is published, so there is no release to add to. "
            f"{places}. {hint}To release this version, leave out --only-missing"
        )
    missing = missing_cells(plan, published)
    if missing:
        _refuse_closed_releases(published, missing, destinations)
        released_sources.require_released_sources(checkout, version, published, progress)
        say(f"{version} has {plural(len(published), 'package')}, and lacks {some([cell.id for cell in missing])}")
    tag = tag or released_sources.tag_of_version(checkout, version) or ""
    return Addition(checkout, version, tag, published, missing)


def _as_of_the_nearest_tag(checkout: Checkout) -> tuple[Checkout, str]:
    """Return a checkout that builds as the last release tag, if the project's sources have not changed since that tag.

    A version from git then stays the tag's. Otherwise the checkout is returned as it is. The second value is a sentence
    that names the changed sources, or an empty string.
    """
    sources = checkout.sources
    pattern = checkout.pipeline.release.settings.ci.tags
    if (tag := history.nearest_tag(sources.root, pattern) if sources.source.revision else None) is None:
        return checkout, ""
    if changed := released_sources.changes_since(checkout, f"refs/tags/{tag}"):
        return checkout, f"The sources differ from those of the tag {tag} in {some(changed)}. "
    return released_sources.as_released_from(checkout, tag), ""


def _refuse_closed_releases(
    published: dict[str, PublishedPackage], missing: list[Cell], destinations: Destinations
) -> None:
    """Raise PublishError if the version is yanked, or if a destination is known to refuse further files for it."""
    for destination in dict.fromkeys(package.destination for package in published.values()):
        packages = [package.listed for package in published.values() if package.destination is destination]
        if refusal := why_yanked(destination, "this version", packages):
            raise PublishError(refusal)
        for cell, own in destinations.for_cells(missing):
            if own is destination and (reason := destination.why_closed(distributions_of(cell.name, packages))):
                raise PublishError(
                    f"{cell.id} cannot be added: {reason}. Release a new version, such as a post-release"
                )
