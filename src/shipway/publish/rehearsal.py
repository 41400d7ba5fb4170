"""Publish to a throwaway index and feed on this machine, then install from them by name."""

import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from shipway.build.processes import Processes
from shipway.build.run import Progress
from shipway.errors import MissingToolError, PublishError
from shipway.manifest import Manifest
from shipway.pipeline.indexes import index_limits
from shipway.publish.nuget_feeds import NuGetFolder
from shipway.publish.python_index import PythonIndex
from shipway.publish.run import Destinations, Receipt, publish
from shipway.smoke.cases import Origin
from shipway.smoke.run import SmokeRun

_LOOPBACK = "127.0.0.1"


def require_index_server() -> None:
    if find_spec("pypiserver") is None:
        raise MissingToolError('a rehearsal needs pypiserver: install shipway with its extra "rehearse" or "all"')


def rehearse(manifest: Manifest, folder: Path, project: Path, progress: Progress, jobs: int | None) -> Receipt:
    def say(text: str) -> None:
        progress("rehearsal", text, True)

    with (
        tempfile.TemporaryDirectory(prefix="shipway-rehearsal-", ignore_cleanup_errors=True) as scratch,
        index_server(Path(scratch, "index")) as url,
    ):
        feed = Path(scratch, "feed")
        index = PythonIndex(url, f"{url}simple/", say, credentials=("rehearsal", "-"))
        # The real destinations are never contacted, but their limits apply.
        destinations = Destinations(index, NuGetFolder(feed), index_limits(manifest.pipeline.settings.publish))
        receipt = publish(manifest, folder, destinations, say, rehearsal=True, wait=10)
        SmokeRun(manifest, Origin(folder, f"{url}simple/", feed), project, progress, False, jobs).run()
    return receipt


@contextmanager
def index_server(packages: Path) -> Iterator[str]:
    packages.mkdir()
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    options = ["-i", _LOOPBACK, "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback", "--hash-algo", "sha256"]
    with Processes().start([sys.executable, "-m", "pypiserver", "run", *options, packages]) as server:
        # Its log has to be read, or a full pipe would stall it.
        threading.Thread(target=server.stdout.read if server.stdout else None, daemon=True).start()
        deadline = time.monotonic() + 30
        while True:
            with socket.socket() as client:
                if client.connect_ex((_LOOPBACK, port)) == 0:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                raise PublishError("the rehearsal's index, pypiserver, did not start")
            time.sleep(0.05)
        yield f"http://{_LOOPBACK}:{port}/"
