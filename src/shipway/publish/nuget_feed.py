"""A NuGet v3 feed."""

import io
import os
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import requests
from requests_toolbelt import MultipartEncoder

from shipway import secrets
from shipway.errors import PublishError
from shipway.host.package_source import Listed
from shipway.host.web import TIMEOUT, WebClient, describe_response, is_loopback, same_server, session_for, with_retries
from shipway.pipeline.addresses import is_web
from shipway.pipeline.versions import nuget_feed_path
from shipway.publish.contents import compare_nuget
from shipway.publish.destination import Address, Destination, DuplicateError, LeftToTheUserError, Presence, Upload
from shipway.publish.listings import packages_of
from shipway.publish.nuget_config import credentials_for, resolve_source
from shipway.publish.replies import raise_unless_accepted, refuse_to_replace

_CREDENTIALS = "NUGET_API_KEY, or NUGET_USERNAME and NUGET_PASSWORD"
_PUSH = {"nuget": "PackagePublish/2.0.0", "nuget-symbols": "SymbolPackagePublish/4.9.0"}
_CONTENT = "PackageBaseAddress/3.0.0"
# The public gallery signs every package and keeps a catalog, which other feeds do not.
_SIGNS_OF_THE_GALLERY = ("RepositorySignatures/", "Catalog/")


class NuGetServer(Destination):
    ecosystem: ClassVar[str] = "nuget"
    shows_yanks: ClassVar[bool] = False

    @classmethod
    def accepts(cls, address: str) -> bool:
        return is_web(resolve_source(address))

    def __init__(self, address: Address) -> None:
        """Read the API key and any password for the feed from the environment and the user's NuGet.Config."""
        self._url = url = resolve_source(address.upload)
        self.address = secrets.shown_address(url)
        self._key = os.environ.get("NUGET_API_KEY", "").strip()
        self._user, self._password = credentials_for(url)
        secrets.remember(self._password)
        self._was_challenged = False
        self._client = WebClient(self._options_for, _CREDENTIALS, self._is_a_challenge)
        self._resources: dict[str, str] = {}

    @property
    def is_local(self) -> bool:
        return is_loopback(self._url)

    def _options_for(self, url: str) -> dict[str, Any]:
        """Return the login for a URL. As under dotnet, it is sent only once the feed has asked for it."""
        # Feeds that ask take their token as the password, under any name.
        login = (self._user, self._password or self._key)
        return {"auth": login} if self._was_challenged and same_server(url, self._url) else {}

    def _is_a_challenge(self, response: requests.Response) -> bool:
        asks = response.status_code in (401, 403) and same_server(response.url, self._url)
        is_first = bool(asks and self.may_log_in and (self._password or self._key) and not self._was_challenged)
        self._was_challenged |= is_first
        return is_first

    def _change(self, method: str, url: str, package: Path | None = None) -> requests.Response:
        """Send a request that needs the API key, with a package as its body if one is given."""
        # A feed that takes only a password still wants the header, with any value.
        headers = {"X-NuGet-ApiKey": self._key or "none", "X-NuGet-Protocol-Version": "4.1.0"}
        with package.open("rb") if package else io.BytesIO() as stream:
            body = None
            if package:
                body = MultipartEncoder({"package": (package.name, stream, "application/octet-stream")})
                headers["Content-Type"] = body.content_type
            response = session_for(url).request(
                method,
                url,
                data=body,
                headers=headers,
                timeout=TIMEOUT,
                allow_redirects=False,
                **self._options_for(url),
            )
        return self._change(method, url, package) if self._is_a_challenge(response) else response

    def connect(self) -> None:
        if not (self._key or self._password):
            raise PublishError(f"no credentials for {self.address}: set {_CREDENTIALS}")
        self._read_service_index()

    def _read_service_index(self) -> None:
        """Read the URLs of the feed's resources, once. Raise PublishError if it is no v3 feed that takes uploads."""
        if self._resources:
            return
        secrets.check_sendable(self._key, "NUGET_API_KEY")
        secrets.check_sendable(self._user, "NUGET_USERNAME, or the name in nuget.config,")
        secrets.check_sendable(self._password, "NUGET_PASSWORD, or the password in nuget.config,")
        try:
            listed = self._client.page(self._url, "*/*", from_any_server=True).json()["resources"]
            resources = {str(resource["@type"]): str(resource["@id"]) for resource in reversed(listed)}
        except (ValueError, KeyError, TypeError):
            raise PublishError(f"{self.address} is not the service index of a NuGet v3 feed") from None
        if absent := next((kind for kind in (_PUSH["nuget"], _CONTENT) if kind not in resources), None):
            raise PublishError(f"{self.address} offers no {absent}, so it cannot be published to")
        self._resources = resources

    def _url_in(self, resource: str, path: str) -> str:
        return f"{self._resources[resource].rstrip('/')}/{path}"

    @property
    def _is_gallery(self) -> bool:
        return all(any(name.startswith(sign) for name in self._resources) for sign in _SIGNS_OF_THE_GALLERY)

    def has_gallery_rules(self) -> bool:
        self.connect()
        return self._is_gallery

    def published(self, project: str) -> list[Listed]:
        self._read_service_index()
        listing = self._client.page(
            self._url_in(_CONTENT, f"{project.lower()}/index.json"), "*/*", from_any_server=True
        )
        if not listing.ok:
            return []
        try:
            versions = [text for text in listing.json()["versions"] if re.fullmatch(r"[\w.+-]+", text)]
        except (ValueError, KeyError, TypeError):
            raise PublishError(f"{self.address} has no valid list of the versions of {project}") from None
        return [
            Listed(f"{project}.{version}.nupkg", version, self._url_in(_CONTENT, nuget_feed_path(project, version)))
            for version in versions
        ]

    def download(self, listed: Listed, file: Path) -> None:
        if not self._client.download(listed.url, file):
            raise PublishError(f"{self.address} lists {listed.name}, and does not serve it")

    def _presence(self, upload: Upload) -> Presence:
        url = self._url_in(_CONTENT, nuget_feed_path(upload.name, upload.version, upload.file.suffix))
        with tempfile.TemporaryDirectory() as scratch:
            download = Path(scratch, upload.file.name)
            try:
                is_there = self._client.download(url, download)
            except PublishError:
                if self.lists(upload):
                    raise
                is_there = False
            presence = compare_nuget(upload, download) if is_there else Presence.ABSENT
        # `dotnet restore` downloads only a version that the feed lists.
        if presence == Presence.SAME and self.lists(upload) and not packages_of(self, upload.name, upload.version):
            return Presence.ABSENT
        return presence

    def lists(self, upload: Upload) -> bool:
        """Return whether the file can be looked up after its upload, which a symbol package cannot."""
        # The protocol has no way to ask for a symbol package, though some feeds serve it.
        return upload.kind == "nuget"

    def takes(self, upload: Upload) -> bool:
        """Return whether the feed accepts uploads of this kind of file. Some take no symbol packages."""
        return _PUSH[upload.kind] in self._resources

    def upload(self, upload: Upload) -> None:
        if not self._is_gallery:
            refuse_to_replace(self, upload)
        response = self._change("PUT", self._resources[_PUSH[upload.kind]], upload.file)
        if response.status_code == 409:
            raise DuplicateError(describe_response(response))
        raise_unless_accepted(response, _CREDENTIALS)

    def yank(self, project: str, packages: list[Listed], reason: str | None, dry_run: bool) -> None:
        """Unlist these packages, or list them again if `reason` is None."""
        self.connect()
        if reason is not None and self.may_only_delete() and not self.may_delete:
            raise LeftToTheUserError(
                "this feed may delete a package that it is asked to unlist. Unlist it on the feed's own pages, "
                "or give --allow-deletion"
            )

        def ask(url: str) -> None:
            response = self._change("POST" if reason is None else "DELETE", url)
            if response.status_code in (400, 404, 405, 501):
                raise LeftToTheUserError(f"this feed answers {response.status_code} to that. Look at its own pages")
            raise_unless_accepted(response, _CREDENTIALS)

        for package in () if dry_run else packages:
            url = self._url_in(_PUSH["nuget"], f"{project}/{package.version}")
            with_retries(partial(ask, url), f"changing {url}")

    def may_only_delete(self) -> bool:
        """Return whether the feed is not known to unlist. The protocol has one request for unlisting and deleting."""
        self._read_service_index()
        # The gallery and Azure Artifacts are documented to unlist.
        return not (self._is_gallery or "/_packaging/" in self._url)
