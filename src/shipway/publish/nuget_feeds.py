"""NuGet destinations: a v3 feed, or a folder."""

import hashlib
import os
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit
from urllib.request import url2pathname
from xml.etree import ElementTree

import requests
from requests_toolbelt import MultipartEncoder

from shipway import files
from shipway.errors import PublishError, UsageError, unknown_word
from shipway.pipeline.versions import normalize_nuget
from shipway.publish.destination import TIMEOUT, Presence, Upload, is_loopback, raise_for, same_server, with_retries

_CREDENTIALS = "NUGET_API_KEY"
_PUSH = {"nuget": "PackagePublish/2.0.0", "nuget-symbols": "SymbolPackagePublish/4.9.0"}
_CONTENT = "PackageBaseAddress/3.0.0"


def nuget_destination(source: str, say: Callable[[str], None]) -> "NuGetFeed | NuGetFolder":
    if "://" not in source and not any(separator in source for separator in "/\\"):
        named = dict(reversed(list(_configured_sources())))
        if source.lower() not in named and not Path(source).is_dir():
            raise UsageError(
                f"{unknown_word('NuGet source', source, named or ['./' + source])} (write a new folder as ./{source})"
            )
        source = named.get(source.lower(), source)
    return NuGetFeed(source, say) if source.startswith(("http://", "https://")) else NuGetFolder(_folder(source))


def _folder(source: str) -> Path:
    if not source.lower().startswith("file://"):
        return Path(source)
    address = urlsplit(source)
    share = "" if address.netloc in ("", "localhost") else f"//{address.netloc}"
    return Path(url2pathname(share + address.path))


def _configured_sources() -> Iterator[tuple[str, str]]:
    """From the nearest nuget.config outwards, as far as a <clear />."""
    personal = (
        Path(os.environ.get("APPDATA", ""), "NuGet") if sys.platform == "win32" else Path.home() / ".nuget" / "NuGet"
    )
    for folder in (Path.cwd(), *Path.cwd().parents, personal):
        for file in folder.glob("[Nn]u[Gg]et.[Cc]onfig"):
            try:
                root = ElementTree.parse(file)
            except ElementTree.ParseError as error:
                raise UsageError(f"{file}: cannot be read: {error}") from None
            for entry in root.iterfind("packageSources/add"):
                value = entry.get("value", "")
                yield entry.get("key", "").lower(), value if "://" in value else str(folder / value.replace("\\", "/"))
            if root.find("packageSources/clear") is not None:
                return


def _compare(upload: Upload, other: Path | IO[bytes]) -> Presence:
    """By content, because a gallery adds its own signature to a package."""

    def contents(package: Path | IO[bytes]) -> dict[str, bytes]:
        with zipfile.ZipFile(package) as archive:
            names = (name for name in archive.namelist() if name != ".signature.p7s")
            return {name: hashlib.sha256(archive.read(name)).digest() for name in names}

    try:
        return Presence.SAME if contents(upload.file) == contents(other) else Presence.DIFFERENT
    except zipfile.BadZipFile:
        return Presence.DIFFERENT


def _feed_path(upload: Upload) -> str:
    name, version = upload.name.lower(), normalize_nuget(upload.version)
    return f"{name}/{version}/{name}.{version}{upload.file.suffix}"


class NuGetFolder:
    is_local = True

    def __init__(self, folder: Path) -> None:
        self._folder, self.address = folder, str(folder)

    def connect(self) -> None:
        nearest = next(
            folder for folder in (self._folder.resolve(), *self._folder.resolve().parents) if folder.exists()
        )
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise PublishError(f"{nearest} is not a folder that can be written to")

    def objections(self, pending: list[Upload]) -> list[str]:
        return []

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        flat = {file.name.lower(): file for file in self._folder.glob("*")}
        places = {u: flat.get(u.file.name.lower(), self._folder / _feed_path(u)) for u in uploads}
        return {upload: _compare(upload, file) if file.exists() else Presence.ABSENT for upload, file in places.items()}

    def lists(self, upload: Upload) -> bool:
        return True

    def takes(self, upload: Upload) -> bool:
        return True

    def upload(self, upload: Upload) -> bool:
        if absent := self.presence([upload])[upload] == Presence.ABSENT:
            files.copy(upload.file, self._folder / upload.file.name)
        return absent


class NuGetFeed:
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        self.address, self._say, self.is_local = url, say, is_loopback(url)
        self._key = os.environ.get("NUGET_API_KEY", "").strip()
        self._session = requests.Session()
        self._session.trust_env = not (self.is_local and url.startswith("http:"))
        self._resources: dict[str, str] = {}

    def _auth(self, url: str) -> tuple[str, str] | None:
        """Private feeds want the key for reading too. It goes only to the server that it is for."""
        return (os.environ.get("NUGET_USERNAME") or "shipway", self._key) if same_server(url, self.address) else None

    def _get(self, url: str, into: IO[bytes] | None = None) -> requests.Response:
        def get() -> requests.Response:
            response = self._session.get(url, auth=self._auth(url), timeout=TIMEOUT, stream=into is not None)
            if response.status_code != 404 or into is None:
                raise_for(response, _CREDENTIALS)
            if into:
                into.seek(0)
                into.truncate()
                into.writelines(response.iter_content(1 << 20))
            return response

        return with_retries(get, self._say)

    def connect(self) -> None:
        if not self._key:
            raise PublishError(f"no credentials for {self.address}: set {_CREDENTIALS}")
        try:
            resources = self._get(self.address).json()["resources"]
            self._resources = {str(resource["@type"]): resource["@id"] for resource in reversed(resources)}
        except (ValueError, KeyError, TypeError):
            raise PublishError(f"{self.address} is not the service index of a NuGet v3 feed") from None
        if absent := next((kind for kind in (_PUSH["nuget"], _CONTENT) if kind not in self._resources), None):
            raise PublishError(f"{self.address} offers no {absent}, so it cannot be published to")

    def objections(self, pending: list[Upload]) -> list[str]:
        return []

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        found = {}
        for upload in uploads:
            with tempfile.TemporaryFile() as download:
                try:
                    there = self._get(f"{self._resources[_CONTENT].rstrip('/')}/{_feed_path(upload)}", download).ok
                except PublishError:
                    if self.lists(upload):
                        raise
                    there = False
                found[upload] = _compare(upload, download) if there else Presence.ABSENT
        return found

    def lists(self, upload: Upload) -> bool:
        # The protocol has no way to ask for a symbol package, though some feeds serve it.
        return upload.kind == "nuget"

    def takes(self, upload: Upload) -> bool:
        return _PUSH[upload.kind] in self._resources

    def upload(self, upload: Upload) -> bool:
        url = self._resources[_PUSH[upload.kind]]
        with upload.file.open("rb") as stream:
            body = MultipartEncoder({"package": (upload.file.name, stream, "application/octet-stream")})
            headers = {
                "X-NuGet-ApiKey": self._key,
                "X-NuGet-Protocol-Version": "4.1.0",
                "Content-Type": body.content_type,
            }
            response = self._session.put(
                url, body, headers=headers, auth=self._auth(url), timeout=TIMEOUT, allow_redirects=False
            )
        if response.status_code == 409:
            return False
        raise_for(response, _CREDENTIALS)
        return True
