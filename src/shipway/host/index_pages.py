"""List and download a project's files from the user's indexes. None of their code is run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, RepositoryPage, UnsupportedRepoVersionError

from shipway import files
from shipway.errors import UsageError
from shipway.host import package_index
from shipway.secrets import shown_address

_TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Link:
    """A wheel or an sdist that an index page lists."""

    name: str
    version: Version
    url: str
    sha256: str | None = None
    requires_python: str | None = None
    is_yanked: bool = False


def links_of(project: str) -> Iterator[Link]:
    """Yield a project's wheels and sdists on all of the user's indexes."""
    name = canonicalize_name(project)
    main, further, folders = package_index.addresses()
    indexes = [main or PYPI_SIMPLE_ENDPOINT, *further] if package_index.uses_indexes() else []
    for address in (*folders, *(f"{index.rstrip('/')}/{name}/" for index in indexes)):
        for url, attributes in _listed_at(address):
            file = unquote(urlsplit(url).path.rpartition("/")[2])
            with suppress(ValueError):
                owner, version, *_ = (parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename)(file)
                if owner == name and re.fullmatch(r"[\w.+!-]+", file):
                    digest = url.partition("#sha256=")[2] or None
                    python = attributes.get("data-requires-python")
                    yield Link(file, version, url, digest, str(python or ""), "data-yanked" in attributes)


def _listed_at(address: str) -> list[tuple[str, dict[str, str | list[str]]]]:
    """Return the URL and the HTML attributes of each link on an index page, or of each file in a local folder."""
    if (path := package_index.local_path(address)) is None:
        response = _get(address, {"Accept": "text/html"})
        page, address = response.content if response.ok else b"", response.url
    elif (path / "index.html").is_file() or path.suffix == ".html":
        page = (path if path.is_file() else path / "index.html").read_bytes()
    else:
        return [(file.as_uri(), {}) for file in sorted(path.glob("*"))]
    try:
        return [(link.url, link.attrs) for link in RepositoryPage.from_html(page, address).links]
    except (ValueError, UnsupportedRepoVersionError) as error:
        raise UsageError(f"{shown_address(address)} is not a valid page of a simple index: {error}") from None


def download(link: Link, folder: Path) -> Path:
    """Download or copy a linked file into `folder`, check its hash if the index states one, and return its path."""
    file = folder / link.name
    if path := package_index.local_path(link.url):
        files.copy(path, file)
    else:
        with _get(link.url, {"Accept-Encoding": "identity"}) as response, files.replacing(file) as partial:
            try:
                response.raise_for_status()
                with partial.open("wb") as stream:
                    stream.writelines(response.iter_content(1 << 20))
            except requests.RequestException as error:
                raise UsageError(f"{link.name} could not be fetched: {error}") from error
    if link.sha256 and files.sha256(file) != link.sha256.lower():
        raise UsageError(f"{link.name} does not have the hash that its index states")
    return file


def _get(address: str, headers: dict[str, str]) -> requests.Response:
    """Send a GET request and return the response, even a 404. Any other failure raises UsageError."""
    shown = shown_address(address)
    variables = package_index.uv_variables()
    try:
        trusted = variables.get("SSL_CERT_FILE", True)
        response = requests.get(address, headers=headers, timeout=_TIMEOUT_SECONDS, stream=True, verify=trusted)
    except requests.RequestException as error:
        raise UsageError(f"{shown} could not be read: {error}") from error
    if not response.ok and response.status_code != 404:
        raise UsageError(f"{shown} answered {response.status_code} {response.reason}")
    return response
