"""Fetching from conda-forge, through a mirror on loopback."""

import json
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import rattler

from shipway.errors import MissingToolError
from shipway.host import conda_forge
from shipway.host.processes import Log
from support import need_linux, write


@pytest.mark.quick
def test_nothing_is_fetched_if_the_user_forbids_it(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIPWAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("SHIPWAY_NO_DOWNLOAD", "1")
    assert not conda_forge.is_available(["zlib"])
    with pytest.raises(MissingToolError, match=r"zlib is missing.*SHIPWAY_NO_DOWNLOAD"):
        conda_forge.from_conda_forge(["zlib"], Log())


def test_the_users_mirror_is_asked_and_its_lack_of_a_package_is_a_clear_error(tmp_path, monkeypatch):
    need_linux()
    empty = json.dumps({"packages": {}})
    write(tmp_path, {f"mirror/{subdir}/repodata.json": empty for subdir in ("noarch", "win-64")})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        mirror = f'"{rattler.Channel("conda-forge").base_url}" = ["http://127.0.0.1:{server.server_port}/mirror/"]'
        write(tmp_path, {"rattler/config.toml": f"[mirrors]\n{mirror}\n"})
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        monkeypatch.setenv("SHIPWAY_CACHE_DIR", str(tmp_path / "cache"))
        with pytest.raises(MissingToolError, match="conda-forge has no zlib for win-64"):
            conda_forge.from_conda_forge(["zlib"], Log(), "win-64")
        server.shutdown()
