"""Real servers on loopback, and a proxy in front of one that can make it misbehave."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

from support import from_conda_forge, need_linux

http = requests.Session()
http.trust_env = False


class Proxy(ThreadingHTTPServer):
    """`on_upload(number)` and `on_read(path)` may return a status to answer with, or "lose" to drop the reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.url, self.upstream = f"http://127.0.0.1:{self.server_port}/", None
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.uploads = []
        self.on_upload = self.on_read = self.after_upload = lambda _: None

    def handle_error(self, request, address):
        """A client that a test has killed is no error."""


class _Forward(BaseHTTPRequestHandler):
    def forward(self):
        body, proxy = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server
        uploading = self.command != "GET"
        proxy.uploads += [body] * uploading
        fault = proxy.on_upload(len(proxy.uploads)) if uploading else proxy.on_read(self.path)
        if isinstance(fault, int):
            self.send_error(fault)
            return
        reply = http.request(
            self.command, proxy.upstream + self.path[1:], data=body, headers=dict(self.headers), allow_redirects=False
        )
        if uploading:
            proxy.after_upload(len(proxy.uploads))
        if fault != "lose":
            self.send_response(reply.status_code, reply.reason)
            for name in {"Content-Type", "Location"} & set(reply.headers):
                self.send_header(name, reply.headers[name])
            self.send_header("Content-Length", str(len(reply.content)))
            self.end_headers()
            self.wfile.write(reply.content)

    do_GET = do_PATCH = do_POST = do_PUT = forward

    def log_message(self, *arguments):
        pass


GITEA_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@contextmanager
def gitea(public_url):
    """Yields its address and an administrator's token."""
    need_linux()
    program = from_conda_forge("gitea", "gitea")
    with tempfile.TemporaryDirectory() as home, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        Path(home, "app.ini").write_text(GITEA_SETTINGS.format(port=port, url=public_url, home=home))
        # It refuses to run as root, and another user cannot reach root's cache.
        user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        for path in (home, shutil.copy(program, home), Path(home, "app.ini")) if user else ():
            shutil.chown(path, "nobody")
        start = [Path(home, "gitea") if user else program, "--work-path", home, "--config", Path(home, "app.ini")]
        options = {
            "cwd": home,
            "env": {"HOME": home, "PATH": os.defpath, "USER": user.get("user", os.environ.get("USER", ""))},
            **user,
        }

        def admin(line):
            return subprocess.run([*start, *line.split()], capture_output=True, text=True, check=True, **options).stdout

        admin("migrate")
        admin(
            "admin user create --admin --username release --random-password --email a@example.invalid "
            "--must-change-password=false"
        )
        token = admin("admin user generate-access-token --username release --scopes all --raw").split()[-1]
        probe.close()
        server = subprocess.Popen([*start, "web"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        try:
            _wait_for(server, port)
            yield f"http://127.0.0.1:{port}/", token
        finally:
            server.kill()
            server.wait()


def _wait_for(server, port):
    while server.poll() is None:
        try:
            return json.loads(http.get(f"http://127.0.0.1:{port}/api/v1/version").text)
        except requests.ConnectionError:
            time.sleep(0.1)
    raise AssertionError("gitea did not start")
