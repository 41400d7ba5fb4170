"""Uploads to an index that answers as PyPI's server does, over a real connection."""

import json
import os
from unittest.mock import patch

import pytest

from clients import pip_download
from pypi_server import ACCEPTED, TOKEN, PyPI
from shipway.errors import PublishError
from shipway.files import sha256
from shipway.publish.destination import Address, Upload
from shipway.publish.python_index import PythonServer
from shipway.publish.receipt import Receipt
from shipway.publish.uploading import Publication
from support import cli, pipeline, pure_project, wheel


@pytest.fixture
def pypi():
    with PyPI() as server:
        yield server


def publish(pypi, folder, *tags, token=TOKEN, pypi_rules=None):
    files = [wheel(folder, {"demo.py": ""}, tag) for tag in tags]
    with patch.dict(os.environ, TWINE_USERNAME="__token__", TWINE_PASSWORD=token):
        index = PythonServer(Address(f"{pypi.url}legacy/", pypi_rules=pypi_rules))
    routes = {Upload(file, "wheel", file.name, sha256(file), "demo", "1.0"): index for file in files}
    publication = Publication(Receipt(routes, folder), print)
    publication.run(0)
    return [str(state) for state in publication.receipt.states.values()]


def test_every_file_goes_up_while_the_listing_lags_and_a_rerun_confirms_them(pypi, tmp_path):
    assert len(ACCEPTED) == 106
    pypi.lag = 3600
    for _ in range(2):
        assert publish(pypi, tmp_path, "win32", "win_amd64", "win_arm64") == ["accepted, not yet visible"] * 3
    assert len(pypi.files) == 3


def test_a_refusal_is_quoted_once_and_whole_with_advice_that_can_work(pypi, tmp_path):
    refusal = pypi.refusals["win32.whl"] = f"Invalid value for a field. {'See the help. ' * 40}The end."
    with pytest.raises(PublishError) as caught:
        publish(pypi, tmp_path, "win32", "win_amd64")
    message = str(caught.value)
    assert (message.count("Invalid value"), refusal in message, "same command again" in message) == (1, True, False)
    assert "release a new version" in message


def test_a_wrong_token_uploads_nothing_and_says_so(pypi, tmp_path):
    with pytest.raises(PublishError, match=r"(?s)403 Invalid or non-existent.*TWINE_PASSWORD.*Nothing was uploaded"):
        publish(pypi, tmp_path, "win32", token="another-token")
    assert not (tmp_path / "receipt.json").exists()


def test_pypis_rules_close_an_old_release_before_anything_is_sent(pypi, tmp_path):
    publish(pypi, tmp_path / "first", "win32")
    next(iter(pypi.files.values()))["time"] -= 15 * 24 * 3600
    with pytest.raises(PublishError, match=r"(?s)nothing was uploaded, because.*over 14 days old"):
        publish(pypi, tmp_path / "second", "win_amd64", pypi_rules=True)


def test_status_0_means_that_every_file_is_served(pypi, tmp_path):
    file = pipeline(pure_project(tmp_path), "abi: pure\ntrials: clean")
    pypi.lag = 3600
    late = cli("release", file, "--wait=1", "--format=json", cwd=tmp_path, env=pypi.variables, status=4)
    assert (json.loads(late.stdout)["ok"], len(pypi.files)) == (False, 2)
    assert "waiting for 2 files to be listed" in late.stderr
    assert (
        "accepted, not yet visible"
        in cli("publish", "dist", "--wait=0", cwd=tmp_path, env=pypi.variables, status=4).stdout
    )
    pypi.lag = 0
    cli("publish", "dist", cwd=tmp_path, env=pypi.variables)
    name, content = pip_download(f"{pypi.url}simple/", "demo==1.0")
    assert content == (tmp_path / "dist" / name).read_bytes()
