"""Publishing, against a destination in memory."""

import json

import pytest

from fakes import FakeDestination, upload
from shipway.errors import PublishError, UsageError
from shipway.host.web import TransientError
from shipway.publish.order import in_order
from shipway.publish.receipt import Receipt, read_receipt
from shipway.publish.routing import Destinations
from shipway.publish.uploading import Publication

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
    assert (publish(destination), read_receipt(tmp_path).complete) == (["published"] * 3, True)
    assert publish(destination) == ["already there"] * 3
    assert destination.sent == NAMES


def test_a_conflict_stops_everything_before_the_first_byte(publish, tmp_path):
    destination = FakeDestination({"c.whl": "other"})
    with pytest.raises(PublishError, match=r"already has c\.whl, with other bytes"):
        publish(destination)
    assert (destination.sent, read_receipt(tmp_path).files) == ([], [])


def test_a_passing_fault_is_retried(publish):
    assert publish(FakeDestination(replies=[TransientError("503")] * 4)) == ["published"] * 3


def test_a_refusal_of_the_first_file_leaves_no_receipt(publish, tmp_path):
    with pytest.raises(PublishError, match="Nothing was uploaded"):
        publish(FakeDestination(replies=[PublishError("403")]))
    assert not (tmp_path / "receipt.json").exists()


def test_a_refusal_midway_is_finished_by_running_again(publish, tmp_path):
    destination = FakeDestination(replies=[None, PublishError("403")])
    with pytest.raises(PublishError, match="1 of 3 files are done"):
        publish(destination)
    assert "not uploaded" in read_receipt(tmp_path).open_states
    assert publish(destination) == ["already there", "published", "published"]


def test_a_file_that_lags_is_not_called_published(publish, tmp_path):
    destination = FakeDestination()
    destination.hidden = {"b.whl"}
    assert publish(destination) == ["published", "accepted, not yet visible", "published"]
    assert json.loads((tmp_path / "receipt.json").read_bytes())["complete"] is False
    assert publish(destination) == ["already there", "accepted, not yet visible", "already there"]


def test_an_index_that_confirms_nothing_leaves_the_release_unconfirmed(publish, tmp_path):
    destination = FakeDestination()
    destination.hidden = set(NAMES)
    assert publish(destination) == ["accepted, not yet visible"] * 3
    assert read_receipt(tmp_path).open_states == {"accepted, not yet visible"}


def test_a_duplicate_that_nothing_explains_stops_the_release_each_time(publish):
    destination = FakeDestination({"b.whl": "a rival's"})
    destination.hidden = {"b.whl"}
    for _ in range(2):
        with pytest.raises(PublishError, match="409 it exists"):
            publish(destination)
    assert "c.whl" not in destination.sent


@pytest.mark.parametrize("arrived", [True, False])
def test_a_duplicate_after_a_lost_reply_is_ours_only_once_it_is_listed(publish, arrived):
    destination = FakeDestination({"b.whl": "hash of b.whl"}, [None, TransientError("x", may_have_arrived=arrived)])
    destination.hidden = {"b.whl"}
    with pytest.raises(PublishError, match="may yet have arrived" if arrived else "no earlier attempt"):
        publish(destination)
    assert "c.whl" not in destination.sent
    destination.hidden = set()
    assert publish(destination) == ["already there", "already there", "published"]


def test_another_destinations_receipt_explains_nothing(publish):
    publish(FakeDestination())
    other = FakeDestination({"a.whl": "a rival's"})
    other.address, other.hidden = "other", {"a.whl"}
    with pytest.raises(PublishError, match="409 it exists"):
        publish(other)


def test_a_users_own_receipt_is_not_replaced(publish, tmp_path):
    (tmp_path / "receipt.json").write_text('{"coffee": 3}')
    with pytest.raises(UsageError, match="is not shipway's"):
        publish(FakeDestination())
    assert (tmp_path / "receipt.json").read_text() == '{"coffee": 3}'


def test_each_credential_name_and_size_is_tried_as_early_as_can_be(tmp_path):
    uploads = [
        upload(tmp_path, "X.nupkg", "nuget", "X", ["X.Managed"], size=9),
        upload(tmp_path, "X.Managed.nupkg", "nuget", "X.Managed"),
        upload(tmp_path, "old-small.whl", "wheel", "old", size=5),
        upload(tmp_path, "old-large.whl", "wheel", "old", size=8),
        upload(tmp_path, "new-small.whl", "wheel", "new", size=2),
        upload(tmp_path, "new-large.whl", "wheel", "new", size=3),
    ]
    names = [u.file.stem for u in in_order(uploads, new=uploads[4:])]
    assert names == ["X.Managed", "new-large", "X", "old-large", "new-small", "old-small"]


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
