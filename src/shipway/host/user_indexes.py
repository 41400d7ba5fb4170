"""List and download a project's files from the indexes that the user has configured. None of their code is run."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from pypi_simple import PYPI_SIMPLE_ENDPOINT
from requests.utils import get_netrc_auth

from shipway import files
from shipway.errors import PublishError, UsageError
from shipway.host import package_index
from shipway.host.package_source import Listed, PackageSource
from shipway.host.simple_index import ACCEPT, as_listed, distributions_of, parse_listing, parse_page
from shipway.host.web import WebClient, same_server


class UserIndexes(PackageSource):
    """The indexes and find-links places of pip and uv, as one source. What cannot be read raises UsageError."""

    address = "the index"

    def __init__(self) -> None:
        main, further, self._find_links = package_index.addresses()
        self._indexes = [main or PYPI_SIMPLE_ENDPOINT, *further] if package_index.uses_indexes() else []
        self._client = WebClient(self._options_for, "the index's address and login in pip's or uv's settings")

    def _options_for(self, url: str) -> dict[str, Any]:
        # A page can link to its own server by a whole URL, which lacks the index's login.
        known = (url, *(other for other in (*self._indexes, *self._find_links) if same_server(other, url)))
        login = next(filter(any, map(_login_in, known)), None)
        variables = package_index.uv_variables()
        return {
            "auth": login or get_netrc_auth(url),
            "proxies": dict.fromkeys(("http", "https"), variables["ALL_PROXY"]) if "ALL_PROXY" in variables else None,
            "verify": variables.get("SSL_CERT_FILE", True),
            "cert": variables.get("SSL_CLIENT_CERT") or os.environ.get("SSL_CLIENT_CERT"),
        }

    def published(self, project: str) -> list[Listed]:
        pages = (f"{index.rstrip('/')}/{canonicalize_name(project)}/" for index in self._indexes)
        try:
            return distributions_of(project, (file for page in (*self._find_links, *pages) for file in self._at(page)))
        except PublishError as error:
            raise UsageError(f"the index cannot be read: {error}") from None

    def _at(self, address: str) -> Iterable[Listed]:
        """Return the files on a page, or in a folder that has no page."""
        if (path := package_index.local_path(address)) is None:
            return parse_listing(self._client.page(address, ACCEPT, from_any_server=True)).values()
        if (page := path if path.suffix == ".html" else path / "index.html").is_file():
            return parse_page(page.read_bytes(), page.as_uri(), str(page)).values()
        return as_listed(sorted(path.glob("*")))

    def download(self, listed: Listed, file: Path) -> None:
        try:
            if path := package_index.local_path(listed.url):
                files.copy(path, file)
            elif not self._client.download(listed.url, file):
                raise UsageError(f"the index lists {listed.name}, and does not serve it")
        except PublishError as error:
            raise UsageError(f"{listed.name} could not be fetched: {error}") from None


def _login_in(url: str) -> tuple[str, str]:
    """Return the user and the password in a URL. A token can stand alone in the user's place."""
    return unquote(urlsplit(url).username or ""), unquote(urlsplit(url).password or "")
