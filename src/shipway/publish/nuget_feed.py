"""A NuGet v3 feed."""

import io
import json
import os
import re
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, ClassVar, Self

import requests
from requests_toolbelt import MultipartEncoder

from shipway import secrets
from shipway.errors import PublishError
from shipway.host.progress import Say
from shipway.pipeline.versions import normalize_nuget, previous_nuget_version
from shipway.publish.destination import Address, Destination, DuplicateError, Presence, Upload
from shipway.publish.nuget_sources import compare, feed_path, resolve_source
from shipway.publish.web import (
    TIMEOUT,
    is_loopback,
    own_words,
    raise_for,
    raise_unless_accepted,
    same_server,
    with_retries,
)
from shipway.sizes import format_size

_CREDENTIALS = "NUGET_API_KEY"
_PUSH = {"nuget": "PackagePublish/2.0.0", "nuget-symbols": "SymbolPackagePublish/4.9.0"}
_CONTENT = "PackageBaseAddress/3.0.0"
# The public gallery signs every package and keeps a catalog, which other feeds do not.
_SIGNS_OF_THE_GALLERY = ("RepositorySignatures/", "Catalog/")
_GALLERY_FILE_SIZE = 250 << 20


class NuGetFeed:
    ecosystem: ClassVar[str] = "nuget"
    lists_promptly: ClassVar[bool] = False

    @classmethod
    def at(cls, address: Address, say: Say) -> Self | None:
        source = resolve_source(address.upload)
        return cls(source, say, address.states_size_limit) if source.startswith(("http://", "https://")) else None

    def __init__(self, url: str, say: Callable[[str], None], states_size_limit: bool = False) -> None:
        self.address, self._url, self._say, self.is_local = secrets.shown_address(url), url, say, is_loopback(url)
        self._key, self._states_size_limit = os.environ.get("NUGET_API_KEY", "").strip(), states_size_limit
        self._is_private = False
        self._session = requests.Session()
        self._session.trust_env = not (self.is_local and url.startswith("http:"))
        self._resources: dict[str, str] = {}

    def _auth(self, url: str) -> tuple[str, str] | None:
        """The key goes only to the server that it is for."""
        return (os.environ.get("NUGET_USERNAME") or "shipway", self._key) if same_server(url, self._url) else None

    def _get(self, url: str, into: IO[bytes] | None = None) -> requests.Response:
        def get() -> requests.Response:
            request = partial(self._session.get, url, timeout=TIMEOUT, stream=into is not None)
            response = request(auth=self._auth(url) if self._is_private else None)
            # A private feed wants the key for reading too, and says so.
            if response.status_code in (401, 403) and self._auth(url) and not self._is_private:
                self._is_private = True
                response = request(auth=self._auth(url))
            if response.status_code != 404 or into is None:
                raise_for(response, _CREDENTIALS)
            if into:
                into.seek(0)
                into.truncate()
                into.writelines(response.iter_content(1 << 20))
            return response

        return with_retries(get, f"reading {url}", self._say)

    def connect(self) -> None:
        if not self._key:
            raise PublishError(f"no credentials for {self.address}: set {_CREDENTIALS}")
        secrets.check_sendable(self._key, _CREDENTIALS)
        secrets.check_sendable(os.environ.get("NUGET_USERNAME", ""), "NUGET_USERNAME")
        self._read_service_index()

    def _read_service_index(self) -> None:
        try:
            resources = self._get(self._url).json()["resources"]
            self._resources = {str(resource["@type"]): resource["@id"] for resource in reversed(resources)}
        except (ValueError, KeyError, TypeError):
            raise PublishError(f"{self.address} is not the service index of a NuGet v3 feed") from None
        if absent := next((kind for kind in (_PUSH["nuget"], _CONTENT) if kind not in self._resources), None):
            raise PublishError(f"{self.address} offers no {absent}, so it cannot be published to")

    def objections(self, pending: list[Upload]) -> list[str]:
        is_gallery = all(any(name.startswith(sign) for name in self._resources) for sign in _SIGNS_OF_THE_GALLERY)
        if not is_gallery or self._states_size_limit:
            return []
        return [
            f"{upload.file.name} is {format_size(size)}, and the public gallery takes 250 MiB. Split the package, "
            'or state this feed\'s limit as "max-file-size"'
            for upload in pending
            if (size := upload.file.stat().st_size) > _GALLERY_FILE_SIZE
        ]

    def _versions(self, name: str) -> list[str]:
        listing = io.BytesIO()
        if not self._get(f"{self._resources[_CONTENT].rstrip('/')}/{name.lower()}/index.json", listing).ok:
            return []
        try:
            return [text for text in json.loads(listing.getvalue())["versions"] if re.fullmatch(r"[\w.+-]+", text)]
        except (ValueError, KeyError, TypeError):
            raise PublishError(f"{self.address} has no valid list of the versions of {name}") from None

    def count(self, name: str, version: str) -> int:
        if not self._resources:
            secrets.check_sendable(self._key, _CREDENTIALS)
            self._read_service_index()
        return int(normalize_nuget(version) in map(normalize_nuget, self._versions(name)))

    def fetch_previous(self, upload: Upload, folder: Path) -> None:
        base, versions = self._resources[_CONTENT].rstrip("/"), self._versions(upload.name)
        if version := previous_nuget_version(upload.version, versions):
            with (folder / f"{upload.name}.{version}.nupkg").open("wb") as stream:
                if not self._get(f"{base}/{feed_path(replace(upload, version=version))}", stream).ok:
                    raise PublishError(f"{self.address} lists {upload.name} {version}, and does not serve it")

    def is_new(self, upload: Upload) -> bool:
        return False

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        found = {}
        for upload in uploads:
            with tempfile.TemporaryFile() as download:
                try:
                    there = self._get(f"{self._resources[_CONTENT].rstrip('/')}/{feed_path(upload)}", download).ok
                except PublishError:
                    if self.lists(upload):
                        raise
                    there = False
                found[upload] = compare(upload, download) if there else Presence.ABSENT
        return found

    def lists(self, upload: Upload) -> bool:
        # The protocol has no way to ask for a symbol package, though some feeds serve it.
        return upload.kind == "nuget"

    def takes(self, upload: Upload) -> bool:
        return _PUSH[upload.kind] in self._resources

    def upload(self, upload: Upload) -> None:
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
            raise DuplicateError(own_words(response))
        raise_unless_accepted(response, _CREDENTIALS)


DESTINATION: type[Destination] = NuGetFeed
