"""Publish to stand-ins on this machine, then install from them by name and run the trials."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from shipway import files
from shipway.errors import PublishError, UsageError
from shipway.pipeline.indexes import IndexLimits, stated_destinations
from shipway.publish.destination import Address, Destination
from shipway.publish.nuget_folder import NuGetFolder
from shipway.publish.receipt import Receipt
from shipway.publish.routing import Destinations, Overrides, find_destinations
from shipway.publish.static_index import StaticIndex
from shipway.publish.uploading import Publication
from shipway.release.output import Packages, run_gate
from shipway.release.proving.cell_trials import Proof, prove
from shipway.release.proving.choosing import choices
from shipway.release.publishing import preflight
from shipway.rules.gate import GateOptions
from shipway.terminal import say

_LOOPBACK = "127.0.0.1"


def compared(packages: Packages, overrides: Overrides, strict: bool) -> Packages:
    """Judge the packages against the previous release, if its destinations can be read without credentials."""
    release = packages.manifest.pipeline
    if stated_destinations(release)[0].regressions == "ignore":
        return packages
    destinations = find_destinations(release, overrides)
    for destination in (*destinations.by_ecosystem.values(), *destinations.by_variant.values()):
        destination.may_log_in = False
    options = GateOptions(strict=strict, sees_symbols=True)
    gate = packages.gate or packages.judge(options)
    previous = preflight.previous_at(gate, destinations, (PublishError, UsageError))
    return run_gate(replace(packages, gate=gate), replace(options, previous=previous)) if previous else packages


def rehearse(packages: Packages, proof: Proof, limits: dict[str, IndexLimits]) -> Packages:
    """Publish to temporary local indexes, and run the smoke tests and the trials on what those serve.

    Nothing is sent to the real destinations, but their limits apply.
    """
    preflight.check_record(packages, rehearsal=True)
    uploads, gate = preflight.check_packages(packages, limits, rehearsal=True)
    publish, by_variant = stated_destinations(packages.manifest.pipeline)
    repositories = {None: publish.pypi and publish.pypi.repository} | {v: i.repository for v, i in by_variant.items()}
    names = {variant: f"index-{files.digest(repository)[:8]}" for variant, repository in repositories.items()}
    with (
        tempfile.TemporaryDirectory(prefix="shipway-rehearsal-", ignore_cleanup_errors=True) as scratch,
        web_server(Path(scratch)) as url,
    ):
        feed = Path(scratch, "feed")
        by_name = {name: StaticIndex(Address(f"{scratch}/{name}")) for name in names.values()}
        indexes: dict[str | None, Destination] = {variant: by_name[name] for variant, name in names.items()}
        destinations = Destinations(
            {"python": indexes[None], "nuget": NuGetFolder(Address(str(feed)))}, limits, indexes
        )
        receipt = Receipt(destinations.routes(uploads), None)
        Publication(receipt, lambda text: say(f"rehearsal: {text}")).run(wait=0)
        urls = {variant: f"{url}{name}/" for variant, name in names.items()}
        chosen = choices(packages, gate, urls, Path(scratch))
        return replace(prove(packages, replace(proof, indexes=urls, feed=feed)), receipt=receipt, choices=chosen)


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def web_server(folder: Path) -> Iterator[str]:
    """Serve a folder's files on loopback, as a static index's host does, and yield the server's URL."""
    with ThreadingHTTPServer((_LOOPBACK, 0), partial(_QuietHandler, directory=str(folder))) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{_LOOPBACK}:{server.server_port}/"
        finally:
            server.shutdown()
