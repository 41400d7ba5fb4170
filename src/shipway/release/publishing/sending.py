"""Publish an output folder, for real or as a dry run."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from shipway.errors import NothingToDoError, PublishError
from shipway.host.progress import Say
from shipway.host.web import is_loopback
from shipway.pipeline.indexes import nuget_limits, stated_destinations
from shipway.publish.attestations import attest
from shipway.publish.destination import Destination, Upload
from shipway.publish.github_release import MissingCredentialsError, api_url
from shipway.publish.nuget_feed import NuGetServer
from shipway.publish.parts import Part
from shipway.publish.python_index import PythonServer
from shipway.publish.receipt import DONE, Receipt, State, github_release_state, recorded_rows
from shipway.publish.routing import Destinations
from shipway.publish.static_index import StaticIndex
from shipway.publish.uploading import Publication, refuse
from shipway.release import output
from shipway.release.manifest import Manifest
from shipway.release.publishing import preflight
from shipway.release.publishing.release_page import ReleasePage, is_asset_url, tag_for
from shipway.release.publishing.unchanged_projects import unchanged_uploads
from shipway.release.reporting import write_report
from shipway.rules.gate import Outcome
from shipway.wording import some


def checked_uploads(
    manifest: Manifest, folder: Path, destinations: Destinations, rehearsal: bool
) -> tuple[list[Upload], Outcome]:
    """Run preflight's checks of the packages, and return the uploads in their order, with the gate's findings.

    Raise NothingToDoError if the folder holds no package.
    """
    uploads, gate = preflight.check_packages(manifest, folder, destinations.limits, rehearsal)
    if not uploads:
        raise NothingToDoError(f"nothing to publish: {folder} holds no package")
    return uploads, gate


@dataclass(frozen=True)
class Publishing:
    """One run of `shipway publish` on an output folder."""

    manifest: Manifest
    folder: Path
    destinations: Destinations
    say: Say
    wait: float
    tag: str = ""
    parts: Collection[Part] = tuple(Part)

    @property
    def _wants_github_release(self) -> bool:
        """Return whether the pipeline asks for a GitHub release."""
        return stated_destinations(self.manifest.pipeline)[0].github_release

    def run(self, dry_run: bool) -> Receipt:
        """Run every preflight check and then, unless this is a dry run, publish the files. Return the receipt."""
        manifest = self.manifest
        if not dry_run:
            preflight.check_freshness(output.Packages(self.folder, manifest))
        preflight.check_record(manifest, self.folder, rehearsal=False)
        for line in preflight.describe(manifest):
            self.say(line)
        uploads, gate = checked_uploads(manifest, self.folder, self.destinations, rehearsal=False)
        receipt = self._receipt(uploads, dry_run)
        preflight.check_builders(manifest, receipt.routes, self._wants_github_release and not is_loopback(api_url()))
        if Part.UPLOADS in self.parts:
            gate = self._held_to_the_gallerys_rules(receipt.routes.values()) or gate
            gate = preflight.check_regressions(manifest, gate, receipt.routes, self.say)
        with tempfile.TemporaryDirectory(prefix="shipway-release-", ignore_cleanup_errors=True) as scratch:
            unchanged = unchanged_uploads(manifest, receipt.routes, self.say)
            spared = {upload.file.name for upload in unchanged}
            older = spared | manifest.published_files()
            linked = {u: index for u, index in _linked_elsewhere(receipt.routes).items() if u.file.name not in older}
            page = self._page(receipt, spared, list(linked), Path(scratch))
            refuse([*self._unserved(linked), *(page.objections() if page else ())])
            publication = Publication(receipt, self.say)
            pending = publication.preflight(State.WOULD_UPLOAD if dry_run else State.WAITING, unchanged)
            if not dry_run:
                try:
                    self._send(publication, pending, page, gate)
                finally:
                    write_report(self.folder, manifest, gate, published=receipt.by_cell())
        return receipt

    def _held_to_the_gallerys_rules(self, used: Collection[Destination]) -> Outcome | None:
        """Run the gate again if a feed proves to be the public gallery, and the gate has not applied its rules."""
        feed = next((destination for destination in used if isinstance(destination, NuGetServer)), None)
        if feed is None or self.destinations.limits["nuget"].gallery_rules or not feed.proves_to_be_the_gallery():
            return None
        limits = self.destinations.limits | nuget_limits(self.manifest.pipeline, gallery_rules=True)
        return preflight.check_packages(self.manifest, self.folder, limits, rehearsal=False)[1]

    def _page(self, receipt: Receipt, spared: set[str], linked: list[Upload], scratch: Path) -> ReleasePage | None:
        """Return the GitHub release if this run is to make it, or else None.

        The `spared` files belong to an earlier release, and do not become assets.
        """
        if not (self._wants_github_release and Part.GITHUB_RELEASE in self.parts):
            return None
        spared = spared | {row["file"] for row in receipt.others if row["state"] == State.UNCHANGED}
        try:
            return ReleasePage(self.manifest, self.folder, self.tag, spared, linked, scratch, self.say)
        except MissingCredentialsError as error:
            raise PublishError(
                f"nothing was uploaded, because {error}. "
                "To leave it for later, give --only uploads --only static-indexes to `shipway publish`"
            ) from None

    def _unserved(self, linked: Mapping[Upload, StaticIndex]) -> Iterator[str]:
        """Yield a message for each link of a static index that would be dead, even once the GitHub release is made."""
        tag = tag_for(self.manifest.pipeline, str(self.manifest.version), self.tag)
        for upload, index in linked.items():
            is_asset = self._wants_github_release and is_asset_url(index.link_to(upload), tag, upload.file.name)
            if fault := index.why_not_served(upload, may_come=is_asset):
                advice = f'. An asset of the GitHub release is at …/releases/download/{tag}/: write {{tag}} in "files"'
                yield fault + (advice if self._wants_github_release and not is_asset else "")

    def _receipt(self, uploads: list[Upload], dry_run: bool) -> Receipt:
        """Return a new receipt that routes each upload to its destination.

        If this run leaves out the uploads to servers, raise PublishError unless the folder's receipt shows that an
        earlier run made them.
        """
        if Part.UPLOADS in self.parts:
            self.destinations.require(self.manifest.expanded().cells)
        routes = {u: found for u in uploads if (found := self.destinations.find(u.kind, u.variant))}
        elsewhere = [upload for upload in uploads if upload not in routes]
        rows = recorded_rows(self.folder, elsewhere)
        if unsent := [u.file.name for u in elsewhere if rows.get(u, {}).get("state") not in (*DONE, State.NOT_VISIBLE)]:
            raise PublishError(
                f"the receipt does not show {some(unsent)} as uploaded. Publish with --only uploads first"
            )
        folder = None if dry_run else self.folder
        source = self.manifest.source
        page = github_release_state(self.folder) if self._wants_github_release else None
        return Receipt(routes, folder, self.manifest.version, source.revision, {}, list(rows.values()), page)

    def _part_of(self, destination: Destination) -> Part:
        """Return the part of the publication in which files go to this destination."""
        if not isinstance(destination, StaticIndex):
            return Part.UPLOADS
        # A static index can link to the GitHub release's assets only once those are there.
        return (
            Part.GITHUB_RELEASE if destination.links_elsewhere and self._wants_github_release else Part.STATIC_INDEXES
        )

    def _send(self, publication: Publication, pending: list[Upload], page: ReleasePage | None, gate: Outcome) -> None:
        """Publish the selected parts in order: the uploads to servers, the static indexes, and the GitHub release."""
        receipt = publication.receipt
        due = {part: [u for u in pending if self._part_of(receipt.routes[u]) == part] for part in Part}
        if Part.UPLOADS in self.parts:
            self._attest(receipt, due[Part.UPLOADS])
            # Servers come first, as only they can refuse what preflight did not foresee.
            publication.send(due[Part.UPLOADS], self.wait)
        if Part.STATIC_INDEXES in self.parts and due[Part.STATIC_INDEXES]:
            publication.send(due[Part.STATIC_INDEXES], 0)
        if page and receipt.is_unconfirmed:
            self.say("the GitHub release waits until the indexes have confirmed every file")
        elif page:
            later = {upload.file.name for upload in due[Part.GITHUB_RELEASE]}
            if unconfirmed := [
                r["file"] for r in receipt.to_json() if r["state"] not in DONE and r["file"] not in later
            ]:
                raise PublishError(
                    f"the GitHub release waits until the indexes have confirmed {some(unconfirmed)}. "
                    "Publish the earlier parts first"
                )
            write_report(self.folder, self.manifest, gate, published=receipt.by_cell())
            self.say(f"the GitHub release is at {page.complete(gate, receipt.routes)}")
            receipt.github_release = "complete"
            receipt.record({})
            publication.send(due[Part.GITHUB_RELEASE], 0)

    def _attest(self, receipt: Receipt, uploads: list[Upload]) -> None:
        """Create PEP 740 attestations for the uploads that go to an index through trusted publishing."""
        routes = receipt.routes
        try:
            attest(
                [u for u in uploads if isinstance(index := routes[u], PythonServer) and index.wants_attestations],
                self.say,
            )
        except PublishError:
            receipt.discard_if_untouched()
            raise


def _linked_elsewhere(routes: Mapping[Upload, Destination]) -> dict[Upload, StaticIndex]:
    """Return the routes that lead to a static index whose pages link to files on another server."""
    return {
        upload: index for upload, index in routes.items() if isinstance(index, StaticIndex) and index.links_elsewhere
    }
