"""Publish to stand-ins on this machine, then install from them by name and run the smoke tests."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from shipway.errors import PublishError
from shipway.host.progress import Progress, Say
from shipway.pipeline.addresses import is_folder
from shipway.pipeline.indexes import IndexLimits, stated_destinations
from shipway.pipeline.loading import Pipeline
from shipway.publish.destination import Address, Destination
from shipway.publish.nuget_folder import NuGetFolder
from shipway.publish.python_index import PythonServer
from shipway.publish.receipt import Receipt
from shipway.publish.routing import Destinations
from shipway.publish.static_index import StaticIndex
from shipway.publish.throwaway_index import index_server, web_server
from shipway.publish.uploading import Publication
from shipway.release import preflight
from shipway.release.manifest import Manifest
from shipway.release.publishing import checked_uploads
from shipway.release.smoke_tests import SmokeRun
from shipway.smoke.cases import Origin

_WAIT = 10


def rehearse(
    manifest: Manifest,
    folder: Path,
    pipeline: Pipeline,
    progress: Progress,
    jobs: int | None,
    limits: dict[str, IndexLimits],
) -> tuple[Manifest, Receipt]:
    """Publish to temporary local indexes, run the smoke tests from them, and return the manifest and the receipt.

    The real destinations are never contacted, but their limits apply.
    """

    def say(text: str) -> None:
        progress("rehearsal", text, True)

    preflight.check_record(manifest, folder, rehearsal=True)
    publish, by_variant = stated_destinations(manifest.pipeline)
    usual = publish.pypi.repository if publish.pypi else "none" if manifest.pipeline.has_python else "."
    with ExitStack() as stack:
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="shipway-rehearsal-", ignore_cleanup_errors=True))
        )
        repositories = dict.fromkeys([usual, *(index.repository for index in by_variant.values())])
        stand_ins = {name: _stand_in(name, scratch / f"index-{n}", stack, say) for n, name in enumerate(repositories)}
        own = {variant: stand_ins[index.repository] for variant, index in by_variant.items()}
        destinations = Destinations(
            {"python": stand_ins[usual][0], "nuget": NuGetFolder(scratch / "feed")},
            limits,
            {variant: destination for variant, (destination, _) in own.items()},
        )
        uploads, _ = checked_uploads(manifest, folder, destinations, rehearsal=True)
        publication = Publication(Receipt({u: destinations.for_kind(u.kind, u.variant) for u in uploads}, None), say)
        publication.run(_WAIT)
        if publication.receipt.is_unconfirmed:
            raise PublishError("the rehearsal's index does not list the files that it has accepted")
        urls = {variant: url for variant, (_, url) in own.items()}
        origin = Origin(folder, stand_ins[usual][1], scratch / "feed", own_indexes=urls)
        return SmokeRun(manifest, origin, pipeline, progress, False, jobs).run(), publication.receipt


def _stand_in(repository: str, folder: Path, stack: ExitStack, say: Say) -> tuple[Destination, str]:
    """Start a loopback index that stands in for a repository, and return it with the URL that pip is given."""
    if is_folder(repository):
        return StaticIndex(Address(str(folder)), say), stack.enter_context(web_server(folder))
    url = stack.enter_context(index_server(folder))
    return PythonServer(url, f"{url}simple/", say, credentials=("rehearsal", "-")), f"{url}simple/"
