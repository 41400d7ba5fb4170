"""Publish an output folder, for real or as a dry run."""

import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from shipway.errors import PublishError
from shipway.host.web import is_loopback
from shipway.pipeline.indexes import stated_destinations
from shipway.publish.attestations import attest
from shipway.publish.destination import Destination, Part, Upload
from shipway.publish.github_release import MissingCredentialsError, api_url
from shipway.publish.listings import why_not_served
from shipway.publish.receipt import DONE, Receipt, State, read_receipt
from shipway.publish.routing import Destinations, Overrides
from shipway.publish.uploading import Publication, refuse
from shipway.release.output import Packages
from shipway.release.publishing import preflight
from shipway.release.publishing.release_page import ReleasePage, is_asset_url, tag_for
from shipway.release.publishing.unchanged_projects import unchanged_uploads
from shipway.release.reporting import write_report
from shipway.rules.gate import Outcome
from shipway.terminal import say
from shipway.wording import some


@dataclass(frozen=True)
class PublishOptions:
    overrides: Overrides
    tag: str = ""
    dry_run: bool = False
    wait: float = 0
    parts: Collection[Part] = tuple(Part)
    attestations: bool = True
    skip_existing: bool = False
    """Whether a published file stands in for ours of the same name, though their bytes differ."""
    strict: bool = False


@dataclass(frozen=True)
class Publishing:
    packages: Packages
    destinations: Destinations
    asked: PublishOptions

    @property
    def _wants_github_release(self) -> bool:
        return stated_destinations(self.packages.manifest.pipeline)[0].github_release

    def run(self) -> Receipt:
        """Run every preflight check and then, unless this is a dry run, publish the files. Return the receipt."""
        packages = self.packages
        manifest = packages.manifest
        dry_run = self.asked.dry_run
        if not dry_run:
            preflight.check_freshness(packages)
        preflight.check_record(packages, rehearsal=False)
        for line in preflight.describe(manifest):
            say(line)
        uploads, gate = preflight.check_packages(packages, self.destinations.limits, rehearsal=False)
        receipt = self._receipt(uploads)
        preflight.check_builders(manifest, receipt.routes, self._wants_github_release and not is_loopback(api_url()))
        # The run that made the uploads has compared everything. A release that goes only to folders needs no such run.
        if Part.UPLOADS in self.asked.parts or not receipt.others:
            gate = preflight.check_at_the_destinations(
                packages, gate, receipt.routes, self.destinations, self.asked.strict
            )
        with tempfile.TemporaryDirectory(prefix="shipway-release-", ignore_cleanup_errors=True) as scratch:
            unchanged = unchanged_uploads(manifest, receipt.routes, self.asked.skip_existing)
            spared = {upload.file.name for upload in unchanged}
            older = spared | manifest.published_files()
            linked = {u: to for u, to in receipt.routes.items() if to.link_elsewhere(u) and u.file.name not in older}
            page = self._page(receipt, spared, list(linked), Path(scratch))
            refuse([*self._unserved(linked), *(page.objections() if page else ())])
            publication = Publication(receipt)
            pending = publication.preflight(State.WOULD_UPLOAD if dry_run else State.WAITING, unchanged)
            if not dry_run:
                try:
                    self._send(publication, pending, page, gate)
                finally:
                    write_report(self.packages.folder, manifest, gate, published=receipt.by_cell())
        return receipt

    def _page(self, receipt: Receipt, spared: set[str], linked: list[Upload], scratch: Path) -> ReleasePage | None:
        """Return the GitHub release if this run is to make it, or else None.

        The `spared` files belong to an earlier release, and do not become assets.
        """
        if not (self._wants_github_release and Part.GITHUB_RELEASE in self.asked.parts):
            return None
        spared = spared | {row["file"] for row in receipt.others if row["state"] == State.UNCHANGED}
        try:
            return ReleasePage(self.packages, self.asked.tag, spared, linked, scratch)
        except MissingCredentialsError as error:
            raise PublishError(
                f"nothing was uploaded, because {error}. "
                "To leave it for later, give --only uploads --only static-indexes to `shipway publish`"
            ) from None

    def _unserved(self, linked: Mapping[Upload, Destination]) -> Iterator[str]:
        """Yield a message for each link of a static index that would be dead, even once the GitHub release is made."""
        tag = tag_for(self.packages.manifest.pipeline, str(self.packages.manifest.version), self.asked.tag)
        for upload, index in linked.items():
            is_asset = self._wants_github_release and is_asset_url(
                str(index.link_elsewhere(upload)), tag, upload.file.name
            )
            if fault := why_not_served(index, upload, may_come=is_asset):
                advice = f'. An asset of the GitHub release is at …/releases/download/{tag}/: write {{tag}} in "files"'
                yield fault + (advice if self._wants_github_release and not is_asset else "")

    def _receipt(self, uploads: list[Upload]) -> Receipt:
        """Return a new receipt that routes each upload to its destination.

        If this run leaves out the uploads to servers, raise PublishError unless the folder's receipt shows that an
        earlier run made them.
        """
        if Part.UPLOADS in self.asked.parts:
            self.destinations.for_cells(self.packages.manifest.expanded().cells)
        routes = self.destinations.routes(uploads)
        earlier = read_receipt(self.packages.folder)
        sent = {(row.file, row.sha256): row for row in earlier.files if row.state in (*DONE, State.NOT_VISIBLE)}
        elsewhere = [(upload.file.name, upload.sha256) for upload in uploads if upload not in routes]
        if unsent := [name for name, sha256 in elsewhere if (name, sha256) not in sent]:
            raise PublishError(
                f"the receipt does not show {some(unsent)} as uploaded. Publish with --only uploads first"
            )
        folder = None if self.asked.dry_run else self.packages.folder
        others = [sent[file].model_dump(mode="json") for file in elsewhere]
        page = (earlier.github_release or "pending") if self._wants_github_release else None
        return Receipt(
            routes, folder, self.packages.manifest.version, self.packages.manifest.source.revision, {}, others, page
        )

    def _part_of(self, upload: Upload, destination: Destination) -> Part:
        # A static index can link to the GitHub release's assets only once those are there.
        waits = destination.link_elsewhere(upload) and self._wants_github_release
        return Part.GITHUB_RELEASE if waits else destination.part

    def _send(self, publication: Publication, pending: list[Upload], page: ReleasePage | None, gate: Outcome) -> None:
        """Publish the selected parts in order: the uploads to servers, the static indexes, and the GitHub release."""
        receipt = publication.receipt
        due = {part: [u for u in pending if self._part_of(u, receipt.routes[u]) == part] for part in Part}
        if Part.UPLOADS in self.asked.parts:
            self._attest(receipt, due[Part.UPLOADS] if self.asked.attestations else [])
            # Servers come first, as only they can refuse what preflight did not foresee.
            publication.send(due[Part.UPLOADS], self.asked.wait)
        if Part.STATIC_INDEXES in self.asked.parts and due[Part.STATIC_INDEXES]:
            publication.send(due[Part.STATIC_INDEXES], 0)
        if page and receipt.is_unconfirmed:
            say("the GitHub release waits until the indexes have confirmed every file")
        elif page:
            later = {upload.file.name for upload in due[Part.GITHUB_RELEASE]}
            if unconfirmed := [
                r["file"] for r in receipt.to_json() if r["state"] not in DONE and r["file"] not in later
            ]:
                raise PublishError(
                    f"the GitHub release waits until the indexes have confirmed {some(unconfirmed)}. "
                    "Publish the earlier parts first"
                )
            write_report(self.packages.folder, self.packages.manifest, gate, published=receipt.by_cell())
            say(f"the GitHub release is at {page.complete(gate, receipt.routes)}")
            receipt.github_release = "complete"
            receipt.record({})
            publication.send(due[Part.GITHUB_RELEASE], 0)

    def _attest(self, receipt: Receipt, uploads: list[Upload]) -> None:
        try:
            attest([upload for upload in uploads if receipt.routes[upload].wants_attestations()])
        except PublishError:
            receipt.discard_if_untouched()
            raise
