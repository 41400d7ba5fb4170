"""One contract for every destination, with real clients as the witnesses.

A released file is never replaced or hidden, and "published" means that a client gets those bytes.
Each destination starts with version 0.9, which another tool has put there.
"""

import base64
import hashlib
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from clients import dotnet_restore, pip_download
from dotnet_projects import NO_SOURCES
from servers import DEVPI_LOGIN, devpi, devpi_index, index_server
from shipway.errors import PublishError, UsageError
from shipway.files import sha256
from shipway.host.package_source import fetch
from shipway.publish import listings
from shipway.publish.destination import Address, LeftToTheUserError, Upload
from shipway.publish.receipt import Receipt
from shipway.publish.routing import destination_at
from shipway.publish.uploading import Publication
from shipway.release.publishing.rehearsal import web_server
from support import dotnet, members, nupkg, run, wheel, write


@dataclass
class Place:
    ecosystem: str
    address: Address
    source: str
    """What a client is given."""
    add: Callable[[Path], object]
    """Publishes a file as another tool would."""
    folder: Path
    pip_options: tuple = ()
    packages: dict = field(default_factory=dict)

    def package(self, version, content="ours"):
        if (version, content) not in self.packages:
            folder, is_nuget = self.folder / "packages" / content, self.ecosystem == "nuget"
            if is_nuget:
                file = nupkg(folder, "Demo", {"content.txt": content}, version)
            else:
                file = wheel(folder, {"demo.py": content}, "any", version=version, python="py3-none")
            kind, name = ("nuget", "Demo") if is_nuget else ("wheel", "demo")
            self.packages[version, content] = Upload(file, kind, "cell", sha256(file), name, version)
        return self.packages[version, content]

    def destination(self):
        return destination_at(self.ecosystem, self.address)

    def publication(self, upload):
        return Publication(Receipt({upload: self.destination()}, self.folder), print)

    def publish(self, upload):
        publication = self.publication(upload)
        publication.run(5)
        return publication.receipt.states[upload]

    def serves(self, upload):
        if self.ecosystem == "nuget":
            return dotnet_restore(self.source, "Demo", f"[{upload.version}]")[1] == upload.file.read_bytes()
        return pip_download(self.source, f"demo=={upload.version}", *self.pip_options) == (
            upload.file.name,
            upload.file.read_bytes(),
        )


def on_a_server(tmp_path, monkeypatch, upload_url, index, login):
    monkeypatch.setenv("TWINE_USERNAME", login[0])
    monkeypatch.setenv("TWINE_PASSWORD", login[1])
    twine = [sys.executable, "-m", "twine", "upload", "--non-interactive", "--repository-url", upload_url]
    return Place("python", Address(upload_url), index, lambda file: run(*twine, file), tmp_path)


@pytest.fixture
def pypiserver(tmp_path, monkeypatch):
    with index_server(tmp_path / "index") as url:
        yield on_a_server(tmp_path, monkeypatch, url, f"{url}simple/", ("a", "b"))


@pytest.fixture(scope="module")
def devpi_server():
    with devpi() as url:
        yield url


@pytest.fixture
def volatile_devpi(devpi_server, tmp_path, monkeypatch):
    url = devpi_index(devpi_server, f"i{time.time_ns()}")
    return on_a_server(tmp_path, monkeypatch, url, f"{url}+simple/", DEVPI_LOGIN)


@pytest.fixture
def gitea_index(forge, tmp_path, monkeypatch):
    url = f"{forge.url}api/packages/{forge.new_owner()}/pypi"
    return on_a_server(tmp_path, monkeypatch, url, f"{url}/simple/", ("release", forge.token))


@pytest.fixture
def gitea_feed(forge, tmp_path, monkeypatch):
    url = f"{forge.url}api/packages/{forge.new_owner()}/nuget/index.json"
    monkeypatch.setenv("NUGET_API_KEY", forge.token)
    source = f'<add key="f" value="{url}" allowInsecureConnections="true" />'
    home = write(tmp_path / "pusher", {"nuget.config": NO_SOURCES.format(source)})
    return Place(
        "nuget",
        Address(url),
        url,
        lambda f: dotnet("nuget", "push", f, "-s", "f", "-k", forge.token, cwd=home),
        tmp_path,
    )


def static_index(kept_in, page=None, states_its_url=False):
    """Return a fixture for a folder in which another tool keeps files at `kept_in`, and links to them with `page`."""

    @pytest.fixture
    def fixture(tmp_path):
        site = tmp_path / "root" / "site"
        with web_server(tmp_path / "root") as url:

            def add(file):
                write(site / kept_in, {file.name: file.read_bytes()})
                listing = site / "demo" / "index.html"
                if page or listing.exists():
                    earlier = listing.read_bytes() if listing.exists() else b""
                    link = (page or f'<a href="../{kept_in}/{{name}}">{{name}}</a>').format(url=url, name=file.name)
                    write(site, {"demo/index.html": earlier + link.encode()})

            address = Address(str(site), f"{url}site" if states_its_url else None)
            options = ("--find-links", f"{url}site/") if kept_in == "." else ()
            yield Place("python", address, f"{url}site/", add, tmp_path, options)

    return fixture


files_without_pages = static_index("demo")
files_at_the_top = static_index(".")
links_from_the_servers_root = static_index("demo", '<a href="/site/demo/{name}">{name}</a>')
links_into_a_pool = static_index("../pool", '<a href="../../pool/{name}">{name}</a>')
links_with_a_base = static_index("files", '<base href="{url}site/files/"><a href="{name}">{name}</a>', True)


@pytest.fixture
def flat_feed(tmp_path):
    (feed := tmp_path / "feed").mkdir()
    return Place("nuget", Address(str(feed)), str(feed), lambda file: shutil.copy(file, feed), tmp_path)


@pytest.fixture
def hierarchical_feed(tmp_path):
    def add(file):
        name, data = file.name.lower(), file.read_bytes()
        held = {name: data, f"{name}.sha512": base64.b64encode(hashlib.sha512(data).digest())}
        write(
            tmp_path / "feed" / "demo" / file.stem.removeprefix("Demo."),
            held | {"demo.nuspec": members(file)["Demo.nuspec"]},
        )

    return Place("nuget", Address(str(tmp_path / "feed")), str(tmp_path / "feed"), add, tmp_path)


@pytest.fixture(
    params=[
        *("pypiserver", "volatile_devpi", "gitea_index", "gitea_feed", "flat_feed", "hierarchical_feed"),
        *("files_without_pages", "files_at_the_top", "links_from_the_servers_root", "links_into_a_pool"),
        "links_with_a_base",
    ]
)
def place(request):
    place = request.getfixturevalue(request.param)
    place.add(place.package("0.9.0", "theirs").file)
    return place


def test_a_release_survives_a_kill_and_a_yank_and_hides_nothing(place, tmp_path):
    ours, killed = place.package("1.0.0"), place.publication(place.package("1.0.0"))
    (destination,) = killed.receipt.routes.values()
    upload = destination.upload

    def upload_and_die(file):
        upload(file)
        raise KeyboardInterrupt

    destination.upload = upload_and_die
    with pytest.raises(KeyboardInterrupt):
        killed.run(0)
    assert place.publish(ours) == "already there"
    assert place.publish(place.package("1.1.0")) == "published"

    destination = place.destination()
    assert sorted(package.version for package in destination.published("demo")) == ["0.9.0", "1.0.0", "1.1.0"]
    (listed,) = listings.packages_of(destination, ours.name, "1.0")
    assert fetch(destination, listed, tmp_path / "fetched").read_bytes() == ours.file.read_bytes()
    with suppress(LeftToTheUserError):
        destination.yank(ours.name, [listed], "broken", dry_run=False)
    assert place.serves(ours)
    assert place.serves(place.package("0.9.0", "theirs"))


def test_a_feed_that_deletes_does_so_only_when_it_is_told_to(gitea_feed):
    gitea_feed.publish(ours := gitea_feed.package("1.0.0"))
    feed = gitea_feed.destination()
    with pytest.raises(LeftToTheUserError, match="--allow-deletion"):
        feed.yank(ours.name, feed.published(ours.name), "broken", dry_run=False)
    assert len(feed.published(ours.name)) == 1
    feed.may_delete = True
    feed.yank(ours.name, feed.published(ours.name), "broken", dry_run=False)
    assert feed.published(ours.name) == []


def test_a_file_whose_link_is_forbidden_is_not_published(gitea_index, forge):
    forge.on_read = lambda path: 403 if "/files/" in path else None
    with pytest.raises(PublishError, match="403"):
        gitea_index.publish(gitea_index.package("1.0.0"))


def test_neither_a_released_file_nor_a_rivals_is_replaced(place):
    with pytest.raises(PublishError, match="conflict"):
        place.publish(place.package("0.9.0"))
    publication, rival = place.publication(place.package("1.0.0")), place.package("1.0.0", "theirs")
    pending = publication.preflight()
    place.add(rival.file)
    with pytest.raises(PublishError, match="conflict"):
        publication.send(pending, 0)
    assert not publication.receipt.complete
    assert place.serves(rival)


def test_a_file_that_devpi_inherits_is_not_ours_and_is_not_hidden(devpi_server, tmp_path, monkeypatch):
    name = f"i{time.time_ns()}"
    urls = [devpi_index(devpi_server, name), devpi_index(devpi_server, f"{name}-dev", [f"team/{name}"])]
    base, derived = (on_a_server(tmp_path, monkeypatch, url, f"{url}+simple/", DEVPI_LOGIN) for url in urls)
    base.add(base.package("1.0").file)
    assert derived.destination().published("demo") == []
    with pytest.raises(PublishError, match="conflict"):
        derived.publish(derived.package("1.0", "other"))
    assert [derived.publish(base.package("1.0")) for _ in range(2)] == ["published", "already there"]


@pytest.mark.quick
@pytest.mark.parametrize("ecosystem", ["python", "nuget"])
@pytest.mark.parametrize(
    "address",
    [
        *("htps://feed.example.invalid/index.json", "s3://bucket/feed", "s3:bucket/feed", "ftp://host/feed"),
        *("https:/feed.example.invalid/", "https//feed.example.invalid/", "https://", "http://host:port/"),
        *("feed.example.invalid/v3/index.json", "localhost:8080/simple"),
        *("deploy@host:/srv/feed", "htps//feed.example.invalid/", "$INDEX/legacy/", "%INDEX%/legacy/", "s3_x://b/k"),
        " https://feed.example.invalid/",
        *(("~no-such-user/site", "file://site") if sys.platform != "win32" else ()),
    ],
)
def test_an_address_that_is_not_understood_is_refused(ecosystem, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError, match=r"https://"):
        destination_at(ecosystem, Address(address))


@pytest.mark.quick
@pytest.mark.parametrize("ecosystem", ["python", "nuget"])
def test_a_tilde_is_the_home_folder(ecosystem):
    assert Path(destination_at(ecosystem, Address("~/site")).address) == Path.home() / "site"
