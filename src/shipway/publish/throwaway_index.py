"""A Python index on loopback, for rehearsals."""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from shipway.errors import PublishError
from shipway.host.processes import Processes

_LOOPBACK = "127.0.0.1"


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


@contextmanager
def index_server(packages: Path) -> Iterator[str]:
    """Run pypiserver on loopback, with no authentication and with its files in `packages`, and yield its URL."""
    packages.mkdir()
    with socket.create_server((_LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    options = ["-i", _LOOPBACK, "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback", "--hash-algo", "sha256"]
    with Processes().start([sys.executable, "-P", "-m", "pypiserver", "run", *options, packages]) as server:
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
