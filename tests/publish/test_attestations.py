"""Sigstore cannot be reached from a test, so a stand-in signs. The real tool is only asked how it is called."""

import sys

import pytest
from twine.auth import TrustedPublishingAuthenticator

from servers import index_server
from shipway.cli.progress import TaskProgress
from shipway.errors import PublishError
from shipway.host.processes import Log
from shipway.publish import attestations
from shipway.publish.python_index import PythonServer
from shipway.publish.routing import Overrides
from shipway.release.publishing.publish_command import publish_folder
from shipway.release.publishing.sending import PublishOptions
from support import cli, need_linux, pipeline, pure_project, run

SIGNER = """
import json, os, sys
assert sys.argv[1] == "sign" and "TWINE_PASSWORD" not in os.environ
for file in sys.argv[2:]:
    json.dump({"by": os.environ["ACTIONS_ID_TOKEN_REQUEST_TOKEN"][:2]}, open(file + ".publish.attestation", "x"))
"""


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """As if the index on loopback had trusted the job. Returns the attestations that each upload carried."""
    monkeypatch.setattr(attestations, "program", lambda log: [sys.executable, "-c", SIGNER])
    monkeypatch.setattr(TrustedPublishingAuthenticator, "__call__", lambda self, request: request)
    sent, connect = [], PythonServer.connect

    def trusting(self):
        connect(self)
        repository = self._uploader._repository
        repository.session.auth, upload = TrustedPublishingAuthenticator(None), repository.upload
        repository.upload = lambda file, **options: sent.append(file.attestations) or upload(file, **options)

    monkeypatch.setattr(PythonServer, "connect", trusting)
    for name in ("TWINE_USERNAME", "TWINE_PASSWORD"):
        monkeypatch.setenv(name, "unused")

    def publish(more=""):
        with index_server(tmp_path / "index") as url:
            text = f"abi: pure\ntrials: []\npublish: {{pypi: {{repository: '{url}', {more}}}}}"
            cli("build", pipeline(pure_project(tmp_path / "p"), text), "-o", tmp_path / "dist")
            publish_folder(tmp_path / "dist", PublishOptions(Overrides(), wait=5), None, TaskProgress())
        return sent

    return publish


@pytest.mark.parametrize(("more", "expected"), [("", [{"by": "id"}]), ("attestations: false", None)])
def test_trusted_publishing_attests_every_file_by_default(publish, monkeypatch, more, expected):
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "identity-token")
    assert publish(more) == [expected] * 2


def test_nothing_goes_up_if_attesting_fails(publish, tmp_path):
    with pytest.raises(PublishError, match="could not be attested"):
        publish()
    assert not any((tmp_path / "index").iterdir())
    assert not (tmp_path / "dist" / "receipt.json").exists()


def test_the_real_tool_installs_and_takes_files_to_sign():
    need_linux()
    assert "FILE [FILE ...]" in run(*attestations.program(Log()), "sign", "--help")
