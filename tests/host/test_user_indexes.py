"""The user's indexes are read as pip and uv would read them."""

import base64
import ssl
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from os import devnull, environ
from urllib.parse import urlsplit

import pytest

from shipway.errors import ShipwayError, UsageError
from shipway.host import package_index
from shipway.host.package_source import fetch
from shipway.host.user_indexes import UserIndexes
from support import need_linux, run, wheel, write


class Handler(SimpleHTTPRequestHandler):
    """Serves a folder, also when it is asked as a proxy. The server's `faults` answer the first requests."""

    def do_GET(self):
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
        self.server.seen.append((self.path, login))
        self.path = urlsplit(self.path).path
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault == "cut":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99999\r\n\r\nhalf")
        elif fault:
            self.send_error(fault)
        else:
            super().do_GET()

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder, *faults, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/"
        server.faults, server.seen = list(faults), []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def index(tmp_path):
    return wheel(tmp_path / "index" / "demo", {"demo.py": ""}, "any").parent.parent


@pytest.fixture
def fetched(index, tmp_path, monkeypatch):
    """Return whether the index's one wheel arrives, under these variables and no other settings."""
    for name in [name for name in environ if name.startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", devnull)
    monkeypatch.setattr("shipway.host.web.time", type("Clock", (), {"monotonic": float, "sleep": float}))

    def fetched(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        package_index._pip_settings.cache_clear()
        indexes = UserIndexes()
        (listed,) = indexes.published("Demo")
        return fetch(indexes, listed, tmp_path / "got").read_bytes() == (index / "demo" / listed.name).read_bytes()

    yield fetched
    package_index._pip_settings.cache_clear()


def test_pages_and_files_are_asked_for_again_but_not_for_ever(index, fetched):
    with serving(index, 503, "cut", None, 502, "cut") as server:
        assert fetched(PIP_INDEX_URL=server.url)
        server.faults = [503] * 5
        with pytest.raises(UsageError, match=r"503.*5 times over"):
            fetched()


def test_an_index_that_uv_knows_by_name_gets_its_login_and_no_other_does(index, fetched, tmp_path):
    login = {"UV_INDEX_OUR_OWN_USERNAME": "team", "UV_INDEX_OUR_OWN_PASSWORD": "open@sesame"}
    with serving(index) as ours, serving(tmp_path) as main:
        name = next((index / "demo").iterdir()).name
        write(index, {"demo/index.html": f'<a href="{ours.url}demo/{name}">{name}</a>'})
        assert fetched(UV_DEFAULT_INDEX=main.url, UV_INDEX=f"our-own={ours.url}", **login)
    assert [[login for _, login in server.seen] for server in (ours, main)] == [["team:open@sesame"] * 2, [""]]


def test_pips_proxy_is_asked_in_place_of_the_index(index, fetched, tmp_path):
    with serving(index) as proxy, serving(tmp_path) as direct:
        assert fetched(PIP_INDEX_URL=direct.url, PIP_PROXY=proxy.url)
    assert (proxy.seen[0][0], direct.seen) == (f"{direct.url}demo/", [])


def test_pips_certificate_and_client_certificate_are_used(index, fetched, tmp_path):
    key, certificate, both = (tmp_path / f"{name}.pem" for name in ("key", "certificate", "both"))
    subject = ["-subj", "/CN=index", "-addext", "subjectAltName=IP:127.0.0.1"]
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
    run(need_linux("openssl"), "req", "-x509", *new_key, *subject, "-out", certificate)
    both.write_bytes(key.read_bytes() + certificate.read_bytes())
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(both)
    tls.verify_mode = ssl.CERT_REQUIRED
    with serving(index, tls=tls) as server:
        with pytest.raises(UsageError, match="certificate was not accepted"):
            fetched(PIP_INDEX_URL=server.url)
        with pytest.raises(UsageError, match="cannot be read"):
            fetched(PIP_CERT=certificate)
        assert fetched(PIP_CLIENT_CERT=both)


def test_a_folder_of_files_and_a_page_on_disk_need_no_index(index, fetched):
    assert fetched(PIP_NO_INDEX=1, PIP_FIND_LINKS=index / "demo")
    name = next((index / "demo").iterdir()).name
    write(index, {"index.html": f'<a href="demo/{name}">{name}</a>'})
    assert fetched(PIP_FIND_LINKS=index)
    write(index, {"index.html": f'<a href="demo/{name}#sha256={"0" * 64}">{name}</a>'})
    with pytest.raises(ShipwayError, match="other bytes than its page states"):
        fetched()
