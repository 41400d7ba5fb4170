"""A Python index. twine finds the credentials and uploads; the simple API says what is there."""

import hashlib
import io
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import ClassVar, Self
from urllib.parse import urljoin, urlsplit

import requests
from packaging.utils import canonicalize_name
from twine import exceptions, settings
from twine.package import PackageFile

from shipway import secrets
from shipway.errors import PublishError, UsageError
from shipway.host.progress import Say
from shipway.pipeline.indexes import is_pypi
from shipway.publish.destination import Address, Destination, Presence, Upload
from shipway.publish.simple_index import ACCEPT, Listed, parse_listing
from shipway.publish.web import TIMEOUT, is_loopback, raise_for, same_server, with_retries

_CREDENTIALS = "TWINE_USERNAME and TWINE_PASSWORD, or .pypirc"
_DUPLICATE = re.compile(r"already exist|already been taken|updating asset|overwrite artifact|cannot be updated", re.I)
_OPEN_FOR_NEW_FILES = timedelta(days=14)


class PythonIndex:
    ecosystem: ClassVar[str] = "python"

    @classmethod
    def at(cls, address: Address, say: Say) -> Self:
        return cls(address.upload, address.index, say)

    def __init__(
        self,
        repository: str,
        index_url: str | None,
        say: Callable[[str], None],
        credentials: tuple[str, str] | None = None,
    ) -> None:
        """`repository` is a name that twine knows, or an upload URL."""
        username, password = credentials or (
            os.environ.get(f"TWINE_{part}") or None for part in ("USERNAME", "PASSWORD")
        )
        try:
            self._settings = settings.Settings(
                username=username,
                password=password,
                non_interactive=True,
                cacert=os.environ.get("TWINE_CERT"),
                repository_name=repository,
                repository_url=repository if "://" in repository else None,
                disable_progress_bar=not sys.stderr.isatty(),
            )
        except (exceptions.TwineException, KeyError) as error:
            raise UsageError(
                f'twine does not know the repository "{repository}": {str(error).splitlines()[0]}'
            ) from None
        logging.getLogger("twine").setLevel(logging.CRITICAL)
        self.address = str(self._settings.repository_config["repository"])
        self._index, self._index_is_guessed, self._say = (
            (index_url or self._usual_index()).rstrip("/") + "/",
            not index_url,
            say,
        )
        self._reader = requests.Session()
        self._listings: dict[str, dict[str, Listed]] = {}

    def _usual_index(self) -> str:
        base = self.address.rstrip("/").removesuffix("/legacy")
        return f"{base.replace('://upload.', '://') if is_pypi(self.address) else base}/simple/"

    @property
    def is_local(self) -> bool:
        return is_loopback(self.address)

    def connect(self) -> None:
        try:
            self._repository = self._settings.create_repository()
            if is_pypi(self.address):
                # This one renews the short-lived token of trusted publishing.
                self._repository.session.auth = self._settings.auth.authenticator
        except (exceptions.TwineException, requests.RequestException) as error:
            trusted = ", or set up trusted publishing" if is_pypi(self.address) else ""
            raise PublishError(f"no credentials for {self.address}: set {_CREDENTIALS}{trusted} ({error})") from None
        secrets.remember(self._settings.password)
        session = self._repository.session
        session.request = partial(session.request, timeout=TIMEOUT)  # type: ignore[method-assign]
        session.trust_env = self._reader.trust_env = not (self.is_local and self.address.startswith("http:"))
        self._reader.verify, self._reader.cert = session.verify, session.cert

    def _get(self, url: str, stream: bool = False) -> requests.Response:
        # Credentials go only to the server that they are for, and PyPI's pages need none.
        auth = self._repository.session.auth if same_server(url, self.address) and not is_pypi(self.address) else None
        headers = {"Accept": "*/*" if stream else ACCEPT, "Cache-Control": "max-age=0"}

        def get() -> requests.Response:
            response = self._reader.get(
                url, auth=auth, headers=headers, timeout=TIMEOUT, stream=stream, allow_redirects=stream
            )
            target = urljoin(url, response.headers.get("location", ""))
            if response.is_redirect and same_server(target, url):
                response = self._reader.get(target, auth=auth, headers=headers, timeout=TIMEOUT)
            # A redirect elsewhere is an index that falls back on another, for a project that it does not have.
            if response.status_code != 404 and not response.is_redirect:
                raise_for(response, _CREDENTIALS)
            return response

        return with_retries(get, self._say)

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        for project in dict.fromkeys(canonicalize_name(upload.name) for upload in uploads):
            response = self._get(f"{self._index}{project}/")
            self._listings[project] = parse_listing(response) if response.status_code == 200 else {}
        if self._index_is_guessed:
            self._confirm_guess()
        return {upload: self._presence(upload) for upload in uploads}

    def _confirm_guess(self) -> None:
        """At a wrong address every project would seem new, and a conflict would go unseen."""
        known_layout = is_pypi(self.address) or re.search(
            r"/packages/(.+/)?pypi$", urlsplit(self.address).path.rstrip("/")
        )
        if not (known_layout or any(self._listings.values()) or self._get(self._index).status_code == 200):
            raise PublishError(
                f'{self._index} is not the index of {self.address}. Give it with --index-url, or as "index"'
            )
        self._index_is_guessed = False

    def _presence(self, upload: Upload) -> Presence:
        if (listed := self._listings[canonicalize_name(upload.name)].get(upload.file.name.lower())) is None:
            return Presence.ABSENT
        return (
            Presence.SAME if (listed.sha256 or self._download_hash(listed.url)) == upload.sha256 else Presence.DIFFERENT
        )

    def _download_hash(self, url: str) -> str:
        result = hashlib.sha256()
        for chunk in self._get(url, stream=True).iter_content(1 << 20):
            result.update(chunk)
        return result.hexdigest()

    def objections(self, pending: list[Upload]) -> list[str]:
        if not is_pypi(self.address):
            return []
        found = []
        for upload in pending:
            version = re.compile(rf".*?-{re.escape(upload.version.lower())}(-.*\.whl|\.tar\.gz|\.zip)")
            release = {n: f for n, f in self._listings[canonicalize_name(upload.name)].items() if version.fullmatch(n)}
            if upload.kind == "sdist" and any(not name.endswith(".whl") for name in release):
                found.append(f"{upload.file.name}: the release has an sdist already, and PyPI takes only one")
            if any(f.uploaded and datetime.now(UTC) - f.uploaded > _OPEN_FOR_NEW_FILES for f in release.values()):
                found.append(f"{upload.file.name}: PyPI takes no new file for a release that is over 14 days old")
        return found

    def lists(self, upload: Upload) -> bool:
        return True

    def takes(self, upload: Upload) -> bool:
        return True

    def upload(self, upload: Upload) -> bool:
        package = described(upload)
        # twine prints to standard output, which is kept for the result.
        with redirect_stdout(sys.stderr if sys.stderr.isatty() else io.StringIO()):
            response = self._repository.upload(package, max_redirects=1)
        status = response.status_code
        if status == 409 or (status in (400, 403) and _DUPLICATE.search(f"{response.reason} {response.text}")):
            return False
        raise_for(response, _CREDENTIALS)
        return True


DESTINATION: type[Destination] = PythonIndex


def described(upload: Upload) -> PackageFile:
    """The file as twine sends it, with the attestations and the signature that lie beside it."""
    beside = [file for file in sorted(upload.file.parent.iterdir()) if file.name.startswith(f"{upload.file.name}.")]
    try:
        package = PackageFile.from_filename(str(upload.file), None)
        if attestations := [str(file) for file in beside if file.suffix == ".attestation"]:
            package.add_attestations(attestations)
        for signature in (file for file in beside if file.name == f"{upload.file.name}.asc"):
            package.add_gpg_signature(str(signature), signature.name)
    except exceptions.TwineException as error:
        raise PublishError(f"{upload.file.name}: twine refuses it: {error}") from None
    return package
