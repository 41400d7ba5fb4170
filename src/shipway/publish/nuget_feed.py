"""A NuGet v3 feed."""

import os
import tempfile
from collections.abc import Callable
from typing import IO, ClassVar, Self

import requests
from requests_toolbelt import MultipartEncoder

from shipway.errors import PublishError
from shipway.host.progress import Say
from shipway.publish.destination import Address, Destination, Presence, Upload
from shipway.publish.nuget_sources import compare, feed_path, resolve_source
from shipway.publish.web import TIMEOUT, is_loopback, raise_for, same_server, with_retries

_CREDENTIALS = "NUGET_API_KEY"
_PUSH = {"nuget": "PackagePublish/2.0.0", "nuget-symbols": "SymbolPackagePublish/4.9.0"}
_CONTENT = "PackageBaseAddress/3.0.0"


class NuGetFeed:
    ecosystem: ClassVar[str] = "nuget"

    @classmethod
    def at(cls, address: Address, say: Say) -> Self | None:
        source = resolve_source(address.upload)
        return cls(source, say) if source.startswith(("http://", "https://")) else None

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


DESTINATION: type[Destination] = NuGetFeed
