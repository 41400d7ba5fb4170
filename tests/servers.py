"""Real servers on loopback, and a proxy in front of one that can make it misbehave."""

import base64
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests
from uv import find_uv_bin

from shipway.host import cache
from shipway.host.processes import Log, start
from shipway.host.virtual_environments import python_in, scripts_folder
from support import from_conda_forge, need_linux, run

DEVPI_LOGIN = ("team", "devpi-password")

http = requests.Session()
http.trust_env = False


class Proxy(ThreadingHTTPServer):
    """`on_upload(number)`, `on_read(path)` and `on_request(method, path)` may return a status, or "lose" the reply."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.url, self.upstream = f"http://127.0.0.1:{self.server_port}/", None
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.uploads = []
        self.on_request = lambda method, path: None
        self.on_upload = self.on_read = self.after_upload = lambda _: None

    def handle_error(self, request, address):
        """A client that a test has killed is no error."""


class _Forward(BaseHTTPRequestHandler):
    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        # `dotnet nuget push` sends its package in chunks.
        del self.headers["Transfer-Encoding"]
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def forward(self):
        body, proxy = self.read_body(), self.server
        uploading = self.command != "GET"
        proxy.uploads += [body] * uploading
        fault = proxy.on_upload(len(proxy.uploads)) if uploading else proxy.on_read(self.path)
        fault = proxy.on_request(self.command, self.path) or fault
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

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = forward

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
        create = "admin user create --admin --username release --random-password --email a@example.invalid"
        created = admin(f"{create} --must-change-password=false --access-token --access-token-scopes all")
        token = re.search(r"\b[0-9a-f]{40}\b", created)[0]
        probe.close()
        server = subprocess.Popen([*start, "web"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
        try:
            _wait_for(server, f"http://127.0.0.1:{port}/api/v1/version")
            yield f"http://127.0.0.1:{port}/", token
        finally:
            server.kill()
            server.wait()


def _wait_for(server, url):
    while server.poll() is None:
        try:
            return json.loads(http.get(url).text)
        except requests.ConnectionError:
            time.sleep(0.1)
    raise AssertionError(f"{server.args[0]} did not start")


@contextmanager
def devpi():
    """Yield its address. It has the user of DEVPI_LOGIN, and no mirror of any other index."""

    def install(folder):
        run(find_uv_bin(), "venv", "--quiet", "--python", sys.executable, folder)
        run(sys.executable, "-m", "pip", "--python", python_in(folder), "install", "--quiet", "devpi-server==6.22.0")

    # It has an environment of its own, because it pins other versions of shipway's dependencies.
    scripts = scripts_folder(cache.prepared("devpi-6.22.0", Log(), install))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        run(scripts / "devpi-init", "--serverdir", home, "--no-root-pypi", "--root-passwd", DEVPI_LOGIN[1])
        options = ["--serverdir", home, "--host", "127.0.0.1", "--port", str(port), "--offline-mode"]
        # It checks the password at every request, which takes a second at the usual strength.
        options += ["--argon2-memory-cost=8", "--argon2-parallelism=1", "--argon2-time-cost=1"]
        server = subprocess.Popen(
            [scripts / "devpi-server", *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        try:
            url = f"http://127.0.0.1:{port}/"
            _wait_for(server, f"{url}+api")
            http.put(f"{url}team", json={"password": DEVPI_LOGIN[1]}, auth=("root", DEVPI_LOGIN[1])).raise_for_status()
            yield url
        finally:
            server.kill()
            server.wait()


def devpi_index(url, name, bases=()):
    """Create an index on which an upload silently replaces a file of the same name, and return its upload URL."""
    http.put(f"{url}team/{name}", json={"bases": list(bases), "volatile": True}, auth=DEVPI_LOGIN).raise_for_status()
    return f"{url}team/{name}/"


class Forge(Proxy):
    """Gitea behind a proxy. It is a Python index and a NuGet feed, and has GitHub's API for releases."""

    token = None

    def api(self, method, path, **options):
        reply = http.request(method, f"{self.upstream}api/v1/{path}", auth=("release", self.token), **options)
        reply.raise_for_status()
        return reply.json()

    def new_owner(self, visibility="public"):
        """Return the name of a new organization, which has the repository "demo" and registries of its own."""
        owner = f"o{time.time_ns()}"
        self.api("POST", "orgs", json={"username": owner, "visibility": visibility})
        self.api("POST", f"orgs/{owner}/repos", json={"name": "demo"})
        return owner

    def push(self, folder, owner):
        remote = self.upstream.replace("//", f"//release:{self.token}@") + f"{owner}/demo"
        run("git", "push", "--quiet", remote, "HEAD", "--tags", cwd=folder)
        # Gitea takes note of a push in the background.
        while self.api("GET", f"repos/{owner}/demo")["empty"]:
            time.sleep(0.1)

    def variables(self, owner):
        """Return what a runner sets for the GitHub release."""
        return {"GITHUB_API_URL": f"{self.url}api/v1", "GITHUB_REPOSITORY": f"{owner}/demo", "GH_TOKEN": self.token}


@contextmanager
def private_index(folder, password):
    """Serve a folder of wheels as an index that asks for a password, and yield its address with that password in it."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != f"Basic {base64.b64encode(f'team:{password}'.encode()).decode()}":
                return self.send_error(401)
            _, _, project, file = self.path.split("/")
            self.path = f"/{file}"
            if not any(Path(folder).glob(f"{project.replace('-', '_')}-*")):
                return self.send_error(404)
            return super().do_GET()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://team:{password}@127.0.0.1:{server.server_port}/simple/"
        server.shutdown()


@contextmanager
def index_server(packages):
    """Run pypiserver on loopback, with no authentication and with its files in `packages`, and yield its URL."""
    packages.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["-i", "127.0.0.1", "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback", "--hash-algo", "sha256"]
    with start([sys.executable, "-P", "-m", "pypiserver", "run", *options, packages]) as server:
        # Its log has to be read, or a full pipe would stall it.
        threading.Thread(target=server.stdout.read if server.stdout else None, daemon=True).start()
        deadline = time.monotonic() + 30
        while True:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", port)) == 0:
                    break
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("pypiserver did not start")
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/"
