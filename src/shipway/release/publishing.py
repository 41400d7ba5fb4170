"""Publish an output folder: for real, as a dry run, or as a rehearsal."""

import tempfile
from pathlib import Path

from shipway.errors import NothingToDoError
from shipway.host.progress import Progress, Say
from shipway.pipeline.indexes import IndexLimits
from shipway.pipeline.kinds import KINDS
from shipway.pipeline.loading import Pipeline
from shipway.publish.destination import Destination, Upload
from shipway.publish.nuget_folder import NuGetFolder
from shipway.publish.python_index import PythonIndex
from shipway.publish.receipt import Receipt
from shipway.publish.routing import Destinations
from shipway.publish.throwaway_index import index_server
from shipway.publish.uploading import Publication
from shipway.release import preflight
from shipway.release.manifest import Manifest
from shipway.release.reporting import write_report
from shipway.release.smoke_tests import SmokeRun
from shipway.rules.gate import Outcome
from shipway.smoke.cases import Origin

_REHEARSAL_WAIT = 10


def _routes(
    manifest: Manifest, folder: Path, destinations: Destinations, rehearsal: bool
) -> tuple[dict[Upload, Destination], Outcome]:
    uploads, gate = preflight.check_packages(manifest, folder, destinations.limits, rehearsal)
    if not uploads:
        raise NothingToDoError(f"nothing to publish: {folder} holds no package")
    destinations.require(sorted({upload.kind for upload in uploads}, key=list(KINDS).index))
    routes = {upload: destinations.for_kind(upload.kind) for upload in uploads}
    preflight.check_builders(manifest, routes)
    return routes, gate


def publish(
    manifest: Manifest, folder: Path, destinations: Destinations, say: Say, dry_run: bool, wait: float
) -> Receipt:
    preflight.check_record(manifest, folder, rehearsal=False)
    for line in preflight.describe(manifest):
        say(line)
    routes, gate = _routes(manifest, folder, destinations, rehearsal=False)
    gate = preflight.check_regressions(manifest, gate, routes, say)
    publication = Publication(
        Receipt(routes, None if dry_run else folder, manifest.version, manifest.source.revision), say
    )
    if dry_run:
        publication.preflight()
        return publication.receipt
    try:
        publication.run(wait)
    finally:
        write_report(folder, manifest, gate, published=publication.receipt.by_cell())
    return publication.receipt


def rehearse(
    manifest: Manifest,
    folder: Path,
    pipeline: Pipeline,
    progress: Progress,
    jobs: int | None,
    limits: dict[str, IndexLimits],
) -> tuple[Manifest, Receipt]:
    """Publish to a throwaway index and feed on this machine, then install from them by name and run the smoke tests."""

    def say(text: str) -> None:
        progress("rehearsal", text, True)

    preflight.check_record(manifest, folder, rehearsal=True)
    with (
        tempfile.TemporaryDirectory(prefix="shipway-rehearsal-", ignore_cleanup_errors=True) as scratch,
        index_server(Path(scratch, "index")) as url,
    ):
        feed, index = Path(scratch, "feed"), PythonIndex(url, f"{url}simple/", say, credentials=("rehearsal", "-"))
        # The real destinations are never contacted, but their limits apply.
        destinations = Destinations({"python": index, "nuget": NuGetFolder(feed)}, limits)
        routes, _ = _routes(manifest, folder, destinations, rehearsal=True)
        publication = Publication(Receipt(routes, None), say)
        publication.run(_REHEARSAL_WAIT)
        tested = SmokeRun(manifest, Origin(folder, f"{url}simple/", feed), pipeline, progress, False, jobs).run()
    return tested, publication.receipt
