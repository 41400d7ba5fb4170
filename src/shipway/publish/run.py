"""Publish a release. The destinations are asked what they have, so running again finishes any interrupted job."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from shipway import files
from shipway.build import cache
from shipway.build.output import RECEIPT, earlier_manifest, upload_state
from shipway.build.processes import Log, Processes
from shipway.build.staging import read_sources
from shipway.errors import NothingToDoError, PublishError, UsageError
from shipway.manifest import Manifest
from shipway.pipeline.fields import without_credentials
from shipway.pipeline.indexes import IndexLimits, index_limits
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model import Publish
from shipway.publish import preflight
from shipway.publish.destination import Destination, Presence, TransientError, Upload, with_retries
from shipway.publish.nuget_feeds import nuget_destination
from shipway.publish.python_index import PythonIndex
from shipway.sizes import format_size

Say = Callable[[str], None]
PUBLISHED, THERE, NOT_VISIBLE = "published", "already there", "accepted, not yet visible"
WOULD_UPLOAD, WAITING, ACCEPTED, NOT_TAKEN = (
    "would be uploaded",
    "not uploaded",
    "accepted",
    "the feed takes no symbols",
)


@dataclass(frozen=True)
class Addresses:
    """What the command line states in place of the pipeline."""

    repository_url: str | None = None
    index_url: str | None = None
    nuget_source: str | None = None


@dataclass(frozen=True)
class Destinations:
    python: Destination | None
    nuget: Destination | None
    limits: dict[str, IndexLimits]

    def require(self, kinds: set[str]) -> None:
        """Leaving one kind out would be half a release."""
        if kinds & {"wheel", "sdist"} and self.python is None:
            raise UsageError(
                'there is no destination for the wheels: set "publish.pypi" in the pipeline, or --repository-url'
            )
        if "nuget" in kinds and self.nuget is None:
            raise UsageError(
                'there is no destination for the NuGet packages: set "publish.nuget" in the pipeline, or --nuget-source'
            )


def find_destinations(publish: Publish, given: Addresses, say: Say) -> Destinations:
    """The command line comes first, then the environment, then the pipeline. There is no default."""
    variable = os.environ.get
    override = given.repository_url or variable("TWINE_REPOSITORY_URL") or variable("TWINE_REPOSITORY")
    repository = override or (publish.pypi.repository if publish.pypi else None)
    index = (
        given.index_url
        or variable("SHIPWAY_INDEX_URL")
        or (None if override or not publish.pypi else publish.pypi.index)
    )
    source = given.nuget_source or variable("SHIPWAY_NUGET_SOURCE") or (publish.nuget.source if publish.nuget else None)
    try:
        for address in filter(None, (repository, index, source)):
            without_credentials(address)
    except ValueError as error:
        raise UsageError(str(error)) from None
    python = PythonIndex(repository, index, say) if repository else None
    limits = index_limits(publish, python.address if python else None, to_nuget=bool(source))
    return Destinations(python, nuget_destination(source, say) if source else None, limits)


@dataclass
class Receipt:
    routes: dict[Upload, Destination]
    states: dict[Upload, str] = field(default_factory=dict)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "file": u.file.name,
                "cell": u.cell,
                "sha256": u.sha256,
                "destination": self.routes[u].address,
                "state": state,
            }
            for u, state in self.states.items()
        ]

    def by_cell(self) -> dict[str, str]:
        return {upload.cell: state for upload, state in self.states.items() if upload.kind != "nuget-symbols"}

    def save(self, folder: Path, manifest: Manifest) -> None:
        document = {
            "schema": 1,
            "version": manifest.version,
            "revision": manifest.source.revision,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "complete": WAITING not in self.states.values(),
            "files": self.to_json(),
        }
        files.write_text(folder / RECEIPT, json.dumps(document, indent=1) + "\n")


def upload_has_begun(pipeline: Pipeline, folder: Path) -> bool:
    """Whether the folder holds this very release, of which a destination may have files already."""
    manifest = earlier_manifest(folder) if upload_state(folder) else None
    return bool(
        manifest and (manifest.pipeline, manifest.source) == (pipeline.release, read_sources(pipeline, folder).source)
    )


def publish(
    manifest: Manifest,
    folder: Path,
    destinations: Destinations,
    say: Say,
    *,
    dry_run: bool = False,
    rehearsal: bool = False,
    wait: float = 120,
) -> Receipt:
    # The same lock as a build's, so that no file changes between its check and its upload.
    with cache.locked(f"another run in {folder.resolve()}", Log(Processes(), report=say)):
        preflight.check_record(manifest, folder, rehearsal)
        for line in () if rehearsal else preflight.describe(manifest):
            say(line)
        uploads = preflight.check_packages(manifest, folder, destinations.limits, rehearsal)
        if not uploads:
            raise NothingToDoError(f"nothing to publish: {folder} holds no package")
        destinations.require({upload.kind for upload in uploads})
        targets = ((u, destinations.nuget if u.kind.startswith("nuget") else destinations.python) for u in uploads)
        receipt = Receipt({upload: destination for upload, destination in targets if destination})
        preflight.check_builders(manifest, receipt.routes)
        for upload, presence in sorted(
            preflight.ask_destinations(receipt.routes).items(), key=lambda p: uploads.index(p[0])
        ):
            pending = NOT_TAKEN if not receipt.routes[upload].takes(upload) else WOULD_UPLOAD if dry_run else WAITING
            receipt.states[upload] = THERE if presence == Presence.SAME else pending
        if dry_run:
            return receipt
        save: Callable[[], None] = (lambda: None) if rehearsal else partial(receipt.save, folder, manifest)
        save()
        try:
            _upload_all(receipt, say, save)
        except PublishError as error:
            # A plain refusal of the first file leaves nothing to finish.
            if not (
                rehearsal or isinstance(error, TransientError) or set(receipt.states.values()) - {WAITING, NOT_TAKEN}
            ):
                (folder / RECEIPT).unlink()
            raise
        try:
            _verify(receipt, say, wait)
        finally:
            save()
    return receipt


def _upload_all(receipt: Receipt, say: Say, save: Callable[[], None]) -> None:
    pending = [upload for upload, state in receipt.states.items() if state == WAITING]
    for number, upload in enumerate(pending, 1):
        destination = receipt.routes[upload]
        say(f"uploading {number} of {len(pending)}: {upload.file.name} ({format_size(upload.file.stat().st_size)})")
        try:
            accepted = with_retries(partial(destination.upload, upload), say)
            # A duplicate that is not listed yet is most likely our own, from a reply that was lost.
            if not accepted and destination.presence([upload])[upload] == Presence.DIFFERENT:
                raise PublishError(preflight.conflict(upload, destination))
        except PublishError as error:
            done = sum(state != WAITING for state in receipt.states.values())
            advice = (
                "Run the same command again to finish"
                if done or isinstance(error, TransientError)
                else "Nothing was uploaded"
            )
            raise type(error)(
                f"{upload.file.name}: {error}\n{done} of {len(receipt.states)} files are done. {advice}"
            ) from None
        receipt.states[upload] = NOT_VISIBLE if destination.lists(upload) else ACCEPTED
        save()


def _verify(receipt: Receipt, say: Say, wait: float) -> None:
    deadline, pause = time.monotonic() + wait, 0.5
    while True:
        for destination in dict.fromkeys(receipt.routes.values()):
            unseen = [
                u for u, state in receipt.states.items() if state == NOT_VISIBLE and receipt.routes[u] is destination
            ]
            try:
                presence = destination.presence(unseen)
            except TransientError:
                continue
            for upload in unseen:
                if presence[upload] == Presence.DIFFERENT:
                    receipt.states[upload] = WAITING
                    raise PublishError(preflight.conflict(upload, destination))
                receipt.states[upload] = PUBLISHED if presence[upload] == Presence.SAME else NOT_VISIBLE
        remaining = sum(state == NOT_VISIBLE for state in receipt.states.values())
        if not remaining or (left := deadline - time.monotonic()) <= 0:
            return
        say(f"waiting for {remaining} files to be listed, for up to {left:.0f} s more")
        time.sleep(min(pause := min(pause * 2, 15), left))
