"""The real clients, against an index and a feed in memory whose every reply a test chooses."""

import base64
import hashlib
import io
import json
import re
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st
from twine.auth import TrustedPublishingAuthenticator

import dotnet_projects
from pypi_server import ACCEPTED
from shipway.cli.publish import WAIT
from shipway.errors import PublishError
from shipway.files import sha256
from shipway.host import web
from shipway.publish import python_index
from shipway.publish.destination import Address, LeftToTheUserError, Upload
from shipway.publish.github_release import GitHubRelease
from shipway.publish.nuget_feed import NuGetServer
from shipway.publish.python_index import PythonServer
from shipway.publish.receipt import Receipt
from shipway.publish.uploading import Publication
from support import cli, cli_json, nupkg, pipeline, wheel, write

pytestmark = pytest.mark.quick
SIGN_IN = '<!doctype html><title>Sign in</title><form><input type="password"></form>'
URL = "http://127.0.0.1:9/"
ADDRESS = Address(URL, f"{URL}simple/")


class Index:
    """`replies` are for the next uploads. `lag` is how many reads a new file stays unlisted."""

    def __init__(self, replies=(), lag=0):
        self.replies, self.lag, self.held, self.unlisted = list(replies), lag, {}, {}
        self.requests, self.pages, self.said, self.pauses = [], {}, [], []
        self.links_are_dead = False

    def answer(self, request):
        self.requests.append(request)
        if request.method != "GET":
            return self.take(request)
        path = request.url.removeprefix(URL)
        if path in self.pages:
            return self.pages[path]
        if path.partition("#")[0] in (*self.held, "files/a.whl") and not self.links_are_dead:
            return 200, "", {}
        self.unlisted = {name: reads - 1 for name, reads in self.unlisted.items() if reads > 0}
        listed = (name for name in self.held if name not in self.unlisted)
        links = "".join(f'<a href="/{name}#sha256={self.held[name]}">{name}</a>' for name in listed)
        return (200, links, {}) if links and path.startswith("simple/") else (404, "", {})

    def take(self, request):
        body = request.body.read()
        name = re.search(rb'filename="([^"]+)"', body)[1].decode()
        found = re.search(rb'name="sha256_digest"\r\n\r\n(\w+)', body)
        reply = self.replies.pop(0) if self.replies else "success"
        if isinstance(reply, tuple):
            return reply
        if reply.startswith("rival"):
            self.store(name, "0" * 64)
        if reply.endswith("lost on the way"):
            raise requests.ConnectionError(request=request)
        stored = self.store(name, found[1].decode() if found else "")
        if reply == "lost":
            raise requests.ReadTimeout(request=request)
        if reply == "a page afterwards":
            return 200, "<html>Thank you. Sign in to see more</html>", {}
        if reply == "502 afterwards":
            return 502, "", {}
        return (200, ACCEPTED, {}) if stored else (409, "That file exists", {})

    def store(self, name, value):
        if name in self.held:
            return False
        self.held[name], self.unlisted[name] = value, self.lag
        return True

    def install(self, patch):
        def send(adapter, request, **options):
            response = requests.Response()
            response.status_code, body, headers = self.answer(request)
            response.url, response.request, response.reason = request.url, request, "-"
            response.raw = io.BytesIO(body.encode())
            response.headers.update({"content-type": "text/html"} | headers)
            return response

        patch.setattr(requests.adapters.HTTPAdapter, "send", send)
        patch.setattr("time.sleep", self.pauses.append)
        patch.setattr("time.monotonic", lambda: sum(self.pauses))
        patch.setenv("NUGET_API_KEY", "the-api-key")
        patch.setenv("TWINE_USERNAME", "name")
        patch.setenv("TWINE_PASSWORD", "open-sesame")
        return self

    def publish(self, folder, uploads, wait=3, destination=None):
        destination = destination or PythonServer(ADDRESS)
        publication = Publication(Receipt(dict.fromkeys(uploads, destination), folder), self.said.append)
        publication.run(wait)
        return [str(state) for state in publication.receipt.states.values()]


def wheels(folder, *tags, name="demo"):
    files = [wheel(folder, {"demo.py": ""}, tag, name) for tag in tags or ["any"]]
    return [Upload(file, "wheel", file.name, sha256(file), name, "1.0") for file in files]


REPLIES = st.sampled_from(
    [
        *(
            "success",
            "lost",
            "lost on the way",
            "502 afterwards",
            "a page afterwards",
            "rival",
            "rival, and ours is lost on the way",
        ),
        *((500, "", {}), (503, "", {}), (429, "", {"retry-after": "2"}), (200, SIGN_IN, {}), (403, "no", {})),
        *((200, "<html>Welcome to the proxy</html>", {}), (409, "reserved", {})),
    ]
)


@given(st.lists(REPLIES, max_size=12), st.sampled_from([0, 1, 3, 8, 1000]), st.integers(1, 4))
def test_under_any_replies_the_receipt_claims_only_what_the_index_holds(replies, lag, runs):
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        index, folder = Index(replies, lag).install(patch), Path(name)
        uploads = wheels(folder, "win32", "win_amd64", "win_arm64")
        for _ in range(runs):
            passed = False
            with suppress(PublishError):
                passed = bool(index.publish(folder, uploads))
            file = folder / "receipt.json"
            receipt = json.loads(file.read_bytes()) if file.exists() else {"complete": False, "files": []}
            ours = {row["file"] for row in receipt["files"] if index.held.get(row["file"]) == row["sha256"]}
            for row in receipt["files"]:
                assert row["file"] in ours or row["state"] not in ("published", "already there")
            assert len(ours) == 3 or not receipt["complete"]
            arrived = {upload.file.name for upload in uploads if index.held.get(upload.file.name) == upload.sha256}
            assert arrived <= {row["file"] for row in receipt["files"] if row["state"] != "not uploaded"}
            # After a lost reply, a duplicate that the index does not list cannot be told from our own.
            unlisted = lag or "reserved" in str(replies)
            doubt = any("proxy" in str(r) or (unlisted and ("lost" in str(r) or r[0] in (500, "5"))) for r in replies)
            if not doubt:
                assert all(row["file"] in ours for row in receipt["files"] if row["state"].startswith("accepted"))
                assert len(ours) == 3 or not passed
        if not any(value == "0" * 64 for value in index.held.values()):
            index.replies, index.lag, index.unlisted = [], 0, {}
            assert set(index.publish(folder, uploads)) <= {"published", "already there"}


@pytest.mark.parametrize(
    ("page", "cause"), [(SIGN_IN, "a sign-in page"), ("<html><p>Welcome &amp; bye", '"Welcome & bye". That is a web')]
)
def test_a_page_in_place_of_a_reply(tmp_path, monkeypatch, page, cause):
    with pytest.raises(PublishError, match=cause):
        Index([(200, page, {})]).install(monkeypatch).publish(tmp_path, wheels(tmp_path))
    # Behind any page but a form for a password, the file may have arrived.
    assert (tmp_path / "receipt.json").exists() == (page != SIGN_IN)


@pytest.mark.parametrize(("replies", "waits"), [([], 1), (["a page afterwards"] * 3, 2)])
def test_the_default_wait_outlasts_a_slow_cdn_and_uploads_do_not_wait_for_each_other(
    tmp_path, monkeypatch, replies, waits
):
    # After its first polls, shipway asks every 15 s, so this listing is a quarter of an hour late.
    index = Index(replies, lag=64).install(monkeypatch)
    wait = WAIT.settings["default"]
    assert index.publish(tmp_path, wheels(tmp_path, "win32", "win_amd64", "win_arm64"), wait) == ["published"] * 3
    assert round(sum(index.pauses) / 900) == waits
    assert "to be listed, for up to" in index.said[-1]


def test_a_server_that_asks_for_a_pause_gets_it_within_reason(tmp_path, monkeypatch):
    index = Index([(429, "", {"retry-after": "20"})]).install(monkeypatch)
    assert (index.publish(tmp_path, wheels(tmp_path)), index.pauses) == (["published"], [20])
    index.replies = [(503, "", {"retry-after": "3600"})]
    with pytest.raises(PublishError, match="asks for a pause of 3600 s"):
        index.publish(tmp_path, wheels(tmp_path, "win32"))


def test_a_request_that_hangs_is_reported(monkeypatch):
    monkeypatch.setattr(web, "_HEARTBEAT", 0.01)
    said, heard = [], threading.Event()
    monkeypatch.setattr(web, "say", lambda text: (said.append(text), heard.set()))
    web.with_retries(lambda: heard.wait(30), "uploading a.whl")
    assert said[0].startswith("still uploading a.whl after")


def json_page(upload, **fields):
    file = {"filename": upload.file.name, "url": "/files/a.whl", "hashes": {}} | fields
    document = {"meta": {"api-version": "1.0"}, "name": "demo", "files": [file]}
    return 200, json.dumps(document), {"content-type": "application/vnd.pypi.simple.v1+json"}


def test_a_yanked_file_is_a_warning(tmp_path, monkeypatch, capsys):
    index, (upload,) = Index().install(monkeypatch), wheels(tmp_path)
    index.pages["simple/demo/"] = json_page(upload, hashes={"sha256": upload.sha256.upper()}, yanked="broken")
    assert index.publish(tmp_path, [upload]) == ["already there"]
    assert "is there, but yanked" in capsys.readouterr().err


def test_another_hash_or_a_download_settles_what_has_no_sha256(tmp_path, monkeypatch):
    index, (upload,) = Index().install(monkeypatch), wheels(tmp_path)
    index.pages["simple/demo/"] = json_page(upload, hashes={"md5": hashlib.md5(upload.file.read_bytes()).hexdigest()})
    assert index.publish(tmp_path, [upload]) == ["already there"]
    index.pages["simple/demo/"] = (200, f'<base href="/files/"><a href="{upload.file.name}">{upload.file.name}</a>', {})
    index.pages[f"files/{upload.file.name}"] = (200, "other bytes", {"content-type": "application/zip"})
    with pytest.raises(PublishError, match="conflict"):
        index.publish(tmp_path, [upload])


def test_a_dead_link_is_no_conflict_and_no_proof(tmp_path, monkeypatch):
    index, (upload,) = Index([(409, "That file exists", {})]).install(monkeypatch), wheels(tmp_path)
    index.pages["simple/demo/"], index.links_are_dead = json_page(upload), True
    with pytest.raises(PublishError, match="That file exists") as caught:
        index.publish(tmp_path, [upload])
    assert "conflict" not in str(caught.value)


def test_a_malformed_link_is_named(tmp_path, monkeypatch):
    index = Index().install(monkeypatch)
    index.pages["simple/demo/"] = (200, '<a href="http://[bad/demo-1.0.tar.gz">demo-1.0.tar.gz</a>', {})
    with pytest.raises(PublishError, match="is not a valid page of a simple index"):
        index.publish(tmp_path, wheels(tmp_path))


@pytest.mark.parametrize(
    ("first_page", "refused"), [((200, "", {}), True), ((200, '<a href="/x">demo-0.1.tar.gz</a>', {}), False)]
)
def test_trusted_publishing_creates_one_project_only(tmp_path, monkeypatch, first_page, refused):
    index = Index().install(monkeypatch)
    index.pages["simple/demo/"] = first_page
    monkeypatch.setattr(python_index, "is_pypi", lambda address: True)
    destination = PythonServer(ADDRESS)
    destination.connect()
    destination._session.auth = TrustedPublishingAuthenticator(None)
    uploads = [*wheels(tmp_path), *wheels(tmp_path, name="demo-gpu")]
    destination.presence(uploads)
    assert ["with an API token" in text for text in destination.objections(uploads)] == [True] * refused


@pytest.fixture
def feed(tmp_path, monkeypatch):
    def feed(replies=(), further=()):
        index, file = Index(replies).install(monkeypatch), nupkg(tmp_path, "Demo", {})
        kinds = ("PackagePublish/2.0.0", "PackageBaseAddress/3.0.0", *further)
        resources = [{"@type": kind, "@id": f"{URL}packages"} for kind in kinds]
        index.pages["index.json"] = (200, json.dumps({"resources": resources}), {"content-type": "application/json"})
        upload = Upload(file, "nuget", "cell", sha256(file), "Demo", "1.0.0")
        return index, upload, NuGetServer(Address(f"{URL}index.json"))

    return feed


def test_a_reserved_nuget_id_stops_with_the_servers_words(feed, tmp_path):
    index, upload, destination = feed([(409, "This package ID has been reserved", {})])
    with pytest.raises(PublishError, match="This package ID has been reserved"):
        index.publish(tmp_path, [upload], destination=destination)


def test_a_rehearsal_gives_a_feed_no_login_even_if_it_asks(feed):
    index, _, destination = feed()
    index.pages["index.json"] = (401, "", {})
    destination.may_log_in = False
    with pytest.raises(PublishError, match="401"):
        destination.published("Demo")
    assert ["Authorization" in request.headers for request in index.requests] == [False]


def test_a_public_feed_is_read_without_the_key(feed, tmp_path):
    index, upload, destination = feed()
    index.publish(tmp_path, [upload], destination=destination)
    with_key = {
        r.method for r in index.requests if {"authorization", "x-nuget-apikey"} & set(map(str.lower, r.headers))
    }
    assert with_key == {"PUT"}


@pytest.mark.parametrize(
    ("further", "expected"),
    [(["RepositorySignatures/5.0.0", "Catalog/3.0.0"], True), (["Catalog/3.0.0"], False), ([], False)],
)
def test_the_gallery_is_known_by_its_resources(feed, further, expected):
    _, _, destination = feed(further=further)
    assert destination.has_gallery_rules() == expected


@pytest.mark.parametrize(
    ("token", "cause"), [("\ufeffpypi-abcdef", "byte order mark"), ("pypi-abc\u200bdef", "U+200B")]
)
def test_a_token_with_an_invisible_character_is_not_printed(feed, monkeypatch, token, cause):
    feed()
    monkeypatch.setenv("NUGET_API_KEY", token)
    monkeypatch.setenv("TWINE_PASSWORD", token)
    for destination in (PythonServer(ADDRESS), NuGetServer(Address(URL))):
        with pytest.raises(PublishError, match=re.escape(cause)) as caught:
            destination.connect()
        assert "abc" not in str(caught.value)


def test_a_listed_hash_with_a_dead_link_is_not_called_published(tmp_path, monkeypatch):
    index = Index().install(monkeypatch)
    index.links_are_dead = True
    assert index.publish(tmp_path, wheels(tmp_path)) == ["accepted, not yet visible"]


@pytest.mark.parametrize(
    ("upload", "simple"),
    [
        ("org/project/_packaging/feed/pypi/upload/", "org/project/_packaging/feed/pypi/simple/"),
        ("pypi/repository/", "pypi/repository/simple/"),
        ("artifactory/api/pypi/local", "artifactory/api/pypi/local/simple/"),
        ("api/v4/projects/7/packages/pypi", "api/v4/projects/7/packages/pypi/simple/"),
    ],
)
def test_the_index_of_a_documented_service_needs_no_page_at_its_root(monkeypatch, upload, simple):
    index = Index().install(monkeypatch)
    assert PythonServer(Address(URL + upload)).published("demo") == []
    assert [request.url for request in index.requests] == [f"{URL}{simple}demo/"]


def test_an_index_that_cannot_be_found_is_asked_for_before_the_build(tmp_path, monkeypatch):
    Index().install(monkeypatch)
    file = pipeline(tmp_path, f"abi: pure\npublish: {{pypi: {{repository: '{URL}project/repository/'}}}}")
    assert "Give the URL from which pip installs" in cli("release", file, cwd=tmp_path, status=1).stderr
    assert not (tmp_path / "dist").exists()


def basic_logins(index):
    sent = (request.headers.get("authorization") for request in index.requests if request.method == "PUT")
    return [header and base64.b64decode(header.split()[1]).decode() for header in sent]


SOURCE = f'<packageSources><clear/><add key="Our Feed" value="{URL}index.json"/></packageSources>'
LOGIN = '<add key="Username" value="anna"/><add key="ClearTextPassword" value="%FEED_TOKEN%"/>'


@pytest.mark.parametrize(
    ("variables", "config", "login"),
    [
        ({}, "", ":the-api-key"),
        ({"NUGET_USERNAME": "anna"}, "", "anna:the-api-key"),
        ({"NUGET_USERNAME": "anna", "NUGET_PASSWORD": "open;sesame"}, "", "anna:open;sesame"),
        ({"NuGetPackageSourceCredentials_Our Feed": "Username=anna;Password=open;sesame"}, SOURCE, "anna:open;sesame"),
        (
            {"FEED_TOKEN": "open;sesame"},
            f"{SOURCE}<packageSourceCredentials><Our_x0020_Feed>{LOGIN}</Our_x0020_Feed></packageSourceCredentials>",
            "anna:open;sesame",
        ),
    ],
)
def test_a_push_has_a_password_only_once_the_feed_asks_for_one(feed, tmp_path, monkeypatch, variables, config, login):
    monkeypatch.chdir(write(tmp_path, {"nuget.config": f"<configuration>{config}</configuration>"}))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    index, upload, destination = feed([(401, "", {})])
    index.publish(tmp_path, [upload], wait=0, destination=destination)
    assert basic_logins(index) == [None, login]


@pytest.mark.parametrize(
    ("is_gallery", "options", "sent", "state", "status"),
    [
        (True, [], ["DELETE"], "yanked", 0),
        (True, ["--allow-deletion"], ["DELETE"], "yanked", 0),
        (False, [], [], "left to do by hand", 4),
        (False, ["--dry-run"], [], "left to do by hand", 4),
        (False, ["--allow-deletion"], ["DELETE"], "deleted or unlisted", 0),
        (False, ["--allow-deletion", "--dry-run"], [], "would be deleted or unlisted", 0),
        (False, ["--allow-deletion", "--undo"], ["POST"], "restored", 0),
    ],
)
def test_a_yank_may_delete_only_if_the_user_allows_it(feed, tmp_path, is_gallery, options, sent, state, status):
    index, _, _ = feed(further=["RepositorySignatures/5.0.0", "Catalog/3.0.0"] * is_gallery)
    index.pages["packages/tally/index.json"] = (200, '{"versions": ["1.0.0"]}', {})
    index.take = lambda request: (204, "", {})
    settings = (
        f"dotnet: {{project: cs/Tally/Tally.csproj, cmake: .}}\npublish: {{nuget: {{source: '{URL}index.json'}}}}"
    )
    file = dotnet_projects.project(tmp_path / "project", settings)
    result = cli_json("yank", file, "1.0.0", "--reason", "broken", "--yes", *options, status=status)
    assert ([row["state"] for row in result["packages"]], result["ok"]) == ([state], status == 0)
    assert [request.method for request in index.requests if request.method != "GET"] == sent


def test_pypi_has_no_api_for_a_yank_so_its_page_is_named(tmp_path, monkeypatch):
    index, (upload,) = Index().install(monkeypatch), wheels(tmp_path)
    index.pages["simple/demo/"] = json_page(upload, **{"upload-time": "2020-01-02T03:04:05Z"})
    monkeypatch.setattr(python_index, "is_pypi", lambda address: True)
    destination = PythonServer(ADDRESS)
    with pytest.raises(LeftToTheUserError, match=f"{URL}manage/project/demo/release/1.0/"):
        destination.yank("demo", destination.published("demo"), "broken", dry_run=False)
    assert "over 14 days old" in destination.why_closed(destination.published("demo"))


class GitHub(Index):
    """Has one release, or none."""

    def __init__(self, release=None, has_tag=True, replies=()):
        super().__init__(replies)
        self.release, self.has_tag = release, has_tag

    def answer(self, request):
        self.requests.append(request)
        if self.replies:
            return self.replies.pop(0)
        if "/git/refs/" in request.url:
            return (200, '{"ref": "refs/tags/v1.0"}', {}) if self.has_tag else (404, "", {})
        if request.method != "GET":
            self.release = (self.release or {"id": 1, "html_url": "page"}) | json.loads(request.body)
            return 200, json.dumps(self.release), {}
        return 200, json.dumps([self.release] if self.release and "/assets" not in request.url else []), {}

    def client(self, monkeypatch):
        self.install(monkeypatch)
        for name, value in {"GITHUB_API_URL": URL, "GITHUB_REPOSITORY": "a/b", "GH_TOKEN": "a-token"}.items():
            monkeypatch.setenv(name, value)
        return GitHubRelease("v1.0")


@pytest.mark.parametrize("has_tag", [True, False])
def test_github_is_told_a_commit_only_for_a_new_tag_and_its_rate_limit_is_waited_for(monkeypatch, has_tag):
    github = GitHub(has_tag=has_tag, replies=[(403, "secondary rate limit", {"retry-after": "60"})])
    assert github.client(monkeypatch).complete({}, [], {"target_commitish": "abc"}) == "page"
    assert (github.pauses, "target_commitish" in github.release, github.release["draft"]) == ([60], not has_tag, False)


def test_an_immutable_release_is_not_sent_assets(tmp_path, monkeypatch, capsys):
    github = GitHub({"id": 1, "tag_name": "v1.0", "draft": False, "immutable": True, "html_url": "page"})
    assert github.client(monkeypatch).complete({"a.whl": tmp_path / "a.whl"}, [], {}) == "page"
    assert {request.method for request in github.requests} == {"GET"}
    assert capsys.readouterr().err == "warning: the release v1.0 is immutable, so it does not get a.whl\n"
