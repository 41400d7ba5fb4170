"""A Python index. twine finds the credentials and uploads; the simple API says what is there."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote, urljoin, urlsplit

import requests
from packaging.utils import canonicalize_name
from packaging.version import Version

from shipway import secrets
from shipway.errors import PublishError
from shipway.host.package_source import Listed
from shipway.host.simple_index import ACCEPT, Listing, distributions_of, parse_listing
from shipway.host.web import TIMEOUT, WebClient, describe_response, is_loopback, same_server, session_for
from shipway.internals.twine import Uploader
from shipway.pipeline.addresses import is_pypi, known_index, usual_index
from shipway.publish.destination import Address, Destination, DuplicateError, LeftToTheUserError, Presence, Upload
from shipway.publish.replies import raise_unless_accepted, refuse_to_replace
from shipway.terminal import say

_DUPLICATE = re.compile(r"already exist|already been taken|updating asset|overwrite artifact|cannot be updated", re.I)
_HASHES = ("sha256", "sha512", "sha384", "sha224", "sha1", "md5")
_OPEN_FOR_NEW_FILES = timedelta(days=14)


class PythonServer(Destination):
    ecosystem: ClassVar[str] = "python"

    def __init__(self, address: Address) -> None:
        """Set twine up for the address, which is a name that twine knows or an upload URL.

        The credentials come from the variables that the address names, or else from twine's own sources.
        """
        self._stated = address
        variables = address.credentials
        self._session: requests.Session | None = None
        self._credentials = f"{variables}_USERNAME and {variables}_PASSWORD, or .pypirc"
        username, password = (
            os.environ.get(f"{variables}_{part}", "").strip("\r\n") or None for part in ("USERNAME", "PASSWORD")
        )
        self._uploader = Uploader(address.upload, username, password)
        secrets.remember(self._uploader.stated_password)
        self.address = secrets.shown_address(self._uploader.stated_url)
        self._has_pypis_rules = is_pypi(self.address) if address.pypi_rules is None else address.pypi_rules
        self._url = url = self._uploader.url
        self._index_is_confirmed = bool(address.index or known_index(url))
        self._index = urlsplit(address.index or usual_index(url))
        secrets.shown_address(self._index.geturl())
        self._is_devpi = False
        self._unknown_projects: set[str] = set()
        self._client = WebClient(self._options_for, self._credentials)
        self._listings: dict[str, Listing] = {}

    def _page(self, project: str = "") -> str:
        return self._index._replace(path=f"{self._index.path.rstrip('/')}/{project}".rstrip("/") + "/").geturl()

    @property
    def is_local(self) -> bool:
        return is_loopback(self.address)

    @property
    def index_url(self) -> str | None:
        return secrets.hide_in_addresses(self._index.geturl())

    def connect(self) -> None:
        """Get credentials through twine, and open the upload session. Raise PublishError if there are none."""
        try:
            username, password = self._uploader.credentials()
        except LookupError as error:
            trusted = ", or set up trusted publishing" if is_pypi(self.address) else ""
            raise PublishError(
                f"no credentials for {self.address}: set {self._credentials}{trusted} ({error})"
            ) from None
        secrets.remember(password)
        secrets.check_sendable(username, f"{self._stated.credentials}_USERNAME, or the name in .pypirc,")
        secrets.check_sendable(password, f"{self._stated.credentials}_PASSWORD, or the password in .pypirc,")
        self._session = session = self._uploader.connect(is_pypi(self.address))
        session.request = partial(session.request, timeout=TIMEOUT)  # type: ignore[method-assign]
        session.trust_env = session_for(self._url).trust_env

    def wants_attestations(self) -> bool:
        return self._stated.attestations and self._uploader.is_trusted

    def _options_for(self, url: str) -> dict[str, Any]:
        if not (session := self._session):
            # Without any `auth`, requests would look into .netrc.
            return {} if self.may_log_in else {"auth": lambda request: request}
        # Credentials go only to the server that they are for, and PyPI's pages need none.
        is_ours = same_server(url, self._url) and not is_pypi(self.address)
        return {"auth": session.auth if is_ours else None, "verify": session.verify, "cert": session.cert}

    def _get(self, project: str = "") -> requests.Response:
        return self._client.page(self._page(project), ACCEPT, from_any_server=False)

    def _read_pages(self, projects: Iterable[str]) -> None:
        """Fetch and remember these projects' pages in the simple index.

        This also confirms the index's address, if it was not stated.
        """
        for project in dict.fromkeys(map(canonicalize_name, projects)):
            response = self._get(project)
            if "x-devpi-server-version" in response.headers and not self._is_devpi:
                self._is_devpi = True
                if not self._stated.index:
                    self._index = self._index._replace(path=f"{urlsplit(self._url).path.rstrip('/')}/+simple/")
                    response = self._get(project)
            if response.status_code != 200:
                self._unknown_projects.add(project)
            self._listings[project] = parse_listing(response)
        # At a wrong address every project would seem new, and a conflict would go unseen.
        if not (self._index_is_confirmed or any(self._listings.values()) or self._get().status_code == 200):
            raise PublishError(
                f"shipway cannot find the simple index of {self.address}: {self._page()} is not it. "
                'Give the URL from which pip installs, as "index" in the pipeline or with --index-url'
            )
        self._index_is_confirmed = True

    def _is_inherited(self, listed: Listed) -> bool:
        return self._is_devpi and f"{urlsplit(self._url).path.rstrip('/')}/+f/" not in unquote(listed.url)

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        self._read_pages(upload.name for upload in uploads)
        return super().presence(uploads)

    def _presence(self, upload: Upload) -> Presence:
        """Return whether the index has the upload, other bytes under its name, or nothing.

        This goes by the project's page as it was last read.
        """
        if (listed := self._listings[canonicalize_name(upload.name)].get(upload.file.name.lower())) is None:
            return Presence.ABSENT
        if (same := self._has_our_bytes(upload, listed)) is None:
            return Presence.ABSENT
        # Other bytes in a base index are a conflict too, because our file would hide them.
        if same and self._is_inherited(listed):
            return Presence.ABSENT
        if same and listed.yanked:
            say(f"warning: {upload.file.name} is there, but yanked: installers take it only if it is pinned")
        return Presence.SAME if same else Presence.DIFFERENT

    def _has_our_bytes(self, upload: Upload, listed: Listed) -> bool | None:
        if algorithm := next((name for name in _HASHES if name in listed.digests), None):
            if _hash_of(upload, algorithm) != listed.digests[algorithm]:
                return False
            return self._client.is_served(listed.url) or None
        theirs = self._client.sha256_at(listed.url)
        return theirs == upload.sha256 if theirs else None

    def published(self, project: str) -> list[Listed]:
        # A private index is read with its credentials, where they are at hand.
        with suppress(PublishError):
            if self.may_log_in and not (self._session or is_pypi(self.address)):
                self.connect()
        self._read_pages([project])
        own = (
            listed for listed in self._listings[canonicalize_name(project)].values() if not self._is_inherited(listed)
        )
        return distributions_of(project, own)

    def download(self, listed: Listed, file: Path) -> None:
        if not self._client.download(listed.url, file):
            raise PublishError(f"{self.address} lists {listed.name}, and does not serve it")

    def yank(self, project: str, packages: list[Listed], reason: str | None, dry_run: bool) -> None:
        """Raise LeftToTheUserError with what to do by hand, since a Python index has no API for yanking.

        Do nothing if the packages are in the wanted state already.
        """
        if all(package.yanked == (reason is not None) for package in packages):
            return
        action = "un-yank" if reason is None else "yank"
        if is_pypi(self.address):
            path = f"/manage/project/{canonicalize_name(project)}/release/{packages[0].version}/"
            raise LeftToTheUserError(
                f"PyPI has no API for this. Sign in and {action} it at {urljoin(self._page(), path)}"
            )
        raise LeftToTheUserError(
            f"a Python index has no API for this. See whether the server's own pages can {action} it"
        )

    def is_new(self, upload: Upload) -> bool:
        """Return whether the index had no page for the upload's project when its pages were read."""
        return canonicalize_name(upload.name) in self._unknown_projects

    def _too_many_new_projects(self, pending: list[Upload]) -> Iterator[str]:
        """Yield an objection if trusted publishing would have to create more than one new project on PyPI.

        Getting a token creates the one pending project, whose page is then there and empty.
        """
        names = {canonicalize_name(upload.name) for upload in pending}
        unreleased = sorted(name for name in names if not self._listings[name])
        if self._uploader.is_trusted and len(unreleased) > 1 and self._unknown_projects.intersection(unreleased):
            yield (
                f"this is the first release of {' and '.join(unreleased)}, and trusted publishing creates only one "
                "project for a workflow. Publish this release with an API token in TWINE_PASSWORD, then add the "
                "workflow as a trusted publisher of each project, and remove the token"
            )

    def objections(self, pending: list[Upload]) -> list[str]:
        """Return the reasons for which PyPI would refuse these uploads. An index without its rules gives none."""
        if not self._has_pypis_rules:
            return []
        found = list(self._too_many_new_projects(pending))
        for upload in pending:
            listed = self._listings[canonicalize_name(upload.name)].values()
            release = [file for file in listed if file.version == str(Version(upload.version))]
            if upload.kind == "sdist" and any(not file.name.endswith(".whl") for file in release):
                found.append(f"{upload.file.name}: the release has an sdist already, and PyPI takes only one")
            if reason := self.why_closed(release):
                found.append(f"{upload.file.name}: {reason}")
        return found

    def why_closed(self, packages: list[Listed]) -> str | None:
        ages = (datetime.now(UTC) - package.uploaded for package in packages if package.uploaded)
        if self._has_pypis_rules and any(age > _OPEN_FOR_NEW_FILES for age in ages):
            return "PyPI takes no new file for a release that is over 14 days old"
        return None

    def upload(self, upload: Upload) -> None:
        if not is_pypi(self.address):
            refuse_to_replace(self, upload)
        response = self._uploader.upload(upload.file)
        status = response.status_code
        if status == 409 or (status in (400, 403) and _DUPLICATE.search(f"{response.reason} {response.text}")):
            raise DuplicateError(describe_response(response))
        raise_unless_accepted(response, self._credentials)


def _hash_of(upload: Upload, algorithm: str) -> str:
    if algorithm == "sha256":
        return upload.sha256
    with upload.file.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest()
