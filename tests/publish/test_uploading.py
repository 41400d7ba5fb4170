"""Publishing, against a destination in memory."""

import json

import pytest

from fakes import FakeDestination, upload
from shipway.errors import PublishError, UsageError
from shipway.publish.receipt import Receipt, upload_state
from shipway.publish.routing import Destinations, in_order
from shipway.publish.uploading import Publication
from shipway.publish.web import TransientError

pytestmark = pytest.mark.quick
NAMES = ["a.whl", "b.whl", "c.whl"]


@pytest.fixture
def publish(tmp_path, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)

    def publish(destination):
        routes = {upload(tmp_path, name): destination for name in NAMES}
        Publication(Receipt(routes, tmp_path), lambda text: None).run(wait=0)
        return [row["state"] for row in json.loads((tmp_path / "receipt.json").read_bytes())["files"]]

    return publish


def test_each_file_goes_up_once(publish, tmp_path):
    destination = FakeDestination()
    assert (publish(destination), upload_state(tmp_path)) == (["published"] * 3, "complete")
    assert publish(destination) == ["already there"] * 3
    assert destination.sent == NAMES


def test_a_conflict_stops_everything_before_the_first_byte(publish, tmp_path):
    destination = FakeDestination({"c.whl": "other"})
    with pytest.raises(PublishError, match=r"already has c\.whl, with other bytes"):
        publish(destination)
    assert (destination.sent, upload_state(tmp_path)) == ([], None)


def test_a_passing_fault_is_retried(publish):
    assert publish(FakeDestination(replies=[TransientError("503")] * 4)) == ["published"] * 3


def test_a_refusal_of_the_first_file_leaves_no_receipt(publish, tmp_path):
    with pytest.raises(PublishError, match="Nothing was uploaded"):
        publish(FakeDestination(replies=[PublishError("403")]))
    assert upload_state(tmp_path) is None


def test_a_refusal_midway_is_finished_by_running_again(publish, tmp_path):
    destination = FakeDestination(replies=[None, PublishError("403")])
    with pytest.raises(PublishError, match="1 of 3 files are done"):
        publish(destination)
    assert upload_state(tmp_path) == "begun"
    assert publish(destination) == ["already there", "published", "published"]


def test_a_file_that_lags_is_not_called_published(publish):
    destination = FakeDestination()
    destination.hidden = {"b.whl"}
    assert publish(destination) == ["published", "accepted, not yet visible", "published"]


def test_packages_follow_what_they_need_and_the_sdist_comes_last(tmp_path):
    uploads = [
        upload(tmp_path, "core.tar.gz", "sdist", "core"),
        upload(tmp_path, "plugin.whl", "wheel", "plugin", ["Core"]),
        upload(tmp_path, "core.whl", "wheel", "core"),
        upload(tmp_path, "x.snupkg", "nuget-symbols", "X"),
        upload(tmp_path, "x.nupkg", "nuget", "X"),
    ]
    assert [u.file.name for u in in_order(uploads)] == ["x.nupkg", "x.snupkg", "core.whl", "plugin.whl", "core.tar.gz"]


@pytest.mark.parametrize("kind", ["conda", "signature", "nuget"])
def test_a_kind_without_a_destination_never_goes_to_the_python_index(kind):
    with pytest.raises(UsageError):
        Destinations({"python": FakeDestination()}, {}).for_kind(kind)
