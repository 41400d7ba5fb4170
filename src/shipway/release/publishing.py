"""Publish an output folder, for real or as a dry run."""

import tempfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from shipway.errors import NothingToDoError, PublishError
from shipway.host.progress import Say
from shipway.pipeline.indexes import stated_destinations
from shipway.publish.attestations import attest
from shipway.publish.destination import Destination, Upload
from shipway.publish.parts import Part
from shipway.publish.python_index import PythonIndex
from shipway.publish.receipt import DONE, Receipt, State, recorded_rows
from shipway.publish.routing import Destinations
from shipway.publish.static_index import StaticIndex
from shipway.publish.uploading import Publication, refuse
from shipway.release import preflight
from shipway.release.manifest import Manifest
from shipway.release.release_page import ReleasePage
from shipway.release.reporting import write_report
from shipway.rules.gate import Outcome
from shipway.wording import some


def checked_uploads(
    manifest: Manifest, folder: Path, destinations: Destinations, rehearsal: bool
) -> tuple[list[Upload], Outcome]:
    uploads, gate = preflight.check_packages(manifest, folder, destinations.limits, rehearsal)
    if not uploads:
        raise NothingToDoError(f"nothing to publish: {folder} holds no package")
    return uploads, gate


@dataclass(frozen=True)
class Publishing:
    manifest: Manifest
    folder: Path
    destinations: Destinations
    say: Say
    wait: float
    tag: str = ""
    parts: Collection[Part] = tuple(Part)

    @property
    def _has_page(self) -> bool:
        return stated_destinations(self.manifest.pipeline)[0].github_release

    def run(self, dry_run: bool) -> Receipt:
        manifest = self.manifest
        preflight.check_record(manifest, self.folder, rehearsal=False)
        for line in preflight.describe(manifest):
            self.say(line)
        uploads, gate = checked_uploads(manifest, self.folder, self.destinations, rehearsal=False)
        receipt = self._receipt(uploads, dry_run)
        preflight.check_builders(manifest, receipt.routes)
        if Part.UPLOADS in self.parts:
            gate = preflight.check_regressions(manifest, gate, receipt.routes, self.say)
        with tempfile.TemporaryDirectory(prefix="shipway-release-", ignore_cleanup_errors=True) as scratch:
            linked = _linked_elsewhere(receipt.routes)
            page = None
            if self._has_page and Part.GITHUB_RELEASE in self.parts:
                page = ReleasePage(manifest, self.folder, self.tag, list(linked), Path(scratch), self.say)
            unserved = (index.why_not_served(upload, self._has_page) for upload, index in linked.items())
            refuse([*filter(None, unserved), *(page.conflicts() if page else ())])
            publication = Publication(receipt, self.say)
            pending = publication.preflight(State.WOULD_UPLOAD if dry_run else State.WAITING)
            if not dry_run:
                try:
                    self._send(publication, pending, page, gate)
                finally:
                    write_report(self.folder, manifest, gate, published=receipt.by_cell())
        return receipt

    def _receipt(self, uploads: list[Upload], dry_run: bool) -> Receipt:
        """Without the uploads, the run that made them has to have left its receipt."""
        if Part.UPLOADS in self.parts:
            self.destinations.require(self.manifest.expanded().cells)
        routes = {u: found for u in uploads if (found := self.destinations.find(u.kind, u.variant))}
        elsewhere = [upload for upload in uploads if upload not in routes]
        rows = recorded_rows(self.folder, elsewhere)
        if unsent := [u.file.name for u in elsewhere if rows.get(u, {}).get("state") not in (*DONE, State.NOT_VISIBLE)]:
            raise PublishError(
                f"the receipt does not show {some(unsent)} as uploaded. Publish with --only uploads first"
            )
        folder, source = None if dry_run else self.folder, self.manifest.source
        return Receipt(routes, folder, self.manifest.version, source.revision, others=list(rows.values()))

    def _part_of(self, destination: Destination) -> Part:
        if not isinstance(destination, StaticIndex):
            return Part.UPLOADS
        # Its pages can list the release's assets only once those are there.
        return Part.GITHUB_RELEASE if destination.links_elsewhere and self._has_page else Part.STATIC_INDEXES

    def _send(self, publication: Publication, pending: list[Upload], page: ReleasePage | None, gate: Outcome) -> None:
        receipt = publication.receipt
        due = {part: [u for u in pending if self._part_of(receipt.routes[u]) == part] for part in Part}
        if Part.UPLOADS in self.parts:
            self._attest(receipt, due[Part.UPLOADS])
            # Servers come first, as only they can refuse what preflight did not foresee.
            publication.send(due[Part.UPLOADS], self.wait)
        if Part.STATIC_INDEXES in self.parts and due[Part.STATIC_INDEXES]:
            publication.send(due[Part.STATIC_INDEXES], 0)
        if page:
            later = {upload.file.name for upload in due[Part.GITHUB_RELEASE]}
            if unconfirmed := [
                r["file"] for r in receipt.to_json() if r["state"] not in DONE and r["file"] not in later
            ]:
                raise PublishError(
                    f"the GitHub release waits until the indexes have confirmed {some(unconfirmed)}. "
                    "Run the earlier parts again, with a longer --wait"
                )
            write_report(self.folder, self.manifest, gate, published=receipt.by_cell())
            self.say(f"the GitHub release is at {page.complete(gate)}")
            publication.send(due[Part.GITHUB_RELEASE], 0)

    def _attest(self, receipt: Receipt, uploads: list[Upload]) -> None:
        routes = receipt.routes
        try:
            attest(
                [u for u in uploads if isinstance(index := routes[u], PythonIndex) and index.wants_attestations],
                self.say,
            )
        except PublishError:
            receipt.discard_if_untouched()
            raise


def _linked_elsewhere(routes: Mapping[Upload, Destination]) -> dict[Upload, StaticIndex]:
    return {
        upload: index for upload, index in routes.items() if isinstance(index, StaticIndex) and index.links_elsewhere
    }
