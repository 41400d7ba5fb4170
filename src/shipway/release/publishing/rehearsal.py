"""Publish to stand-ins on this machine, then install from them by name and run the trials."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from shipway.errors import PublishError
from shipway.host.progress import Say
from shipway.pipeline.addresses import is_folder
from shipway.pipeline.indexes import IndexLimits, stated_destinations
from shipway.publish.destination import Address, Destination
from shipway.publish.nuget_folder import NuGetFolder
from shipway.publish.python_index import PythonServer
from shipway.publish.receipt import Receipt
from shipway.publish.routing import Destinations
from shipway.publish.static_index import StaticIndex
from shipway.publish.throwaway_index import index_server, web_server
from shipway.publish.uploading import Publication
from shipway.release.output import Packages
from shipway.release.proving.cell_trials import Proof, prove
from shipway.release.publishing import preflight
from shipway.release.publishing.sending import checked_uploads

_WAIT = 10


def rehearse(packages: Packages, proof: Proof, limits: dict[str, IndexLimits]) -> Packages:
    """Publish to temporary local indexes, and run the smoke tests and the trials on what those serve.

    The real destinations are never contacted, but their limits apply.
    """
    manifest = packages.manifest
    folder = packages.folder

    def say(text: str) -> None:
        proof.progress("rehearsal", text, True)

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
        urls: dict[str | None, str] = {variant: url for variant, (_, url) in own.items()}
        urls[None] = stand_ins[usual][1]
        proved = prove(packages, replace(proof, indexes=urls, feed=scratch / "feed"))
        return replace(proved, receipt=publication.receipt)


def _stand_in(repository: str, folder: Path, stack: ExitStack, say: Say) -> tuple[Destination, str]:
    """Start a loopback index that stands in for a repository, and return it with the URL that pip is given."""
    if is_folder(repository):
        return StaticIndex(Address(str(folder)), say), stack.enter_context(web_server(folder))
    url = stack.enter_context(index_server(folder))
    return PythonServer(url, f"{url}simple/", say, credentials=("rehearsal", "-")), f"{url}simple/"
