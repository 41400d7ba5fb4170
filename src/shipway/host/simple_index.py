"""Read a project's page of a Python index (the simple API), from a server or from disk."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import canonicalize_name, parse_sdist_filename
from pypi_simple import DistributionPackage, ProjectPage, UnsupportedRepoVersionError

from shipway.errors import PublishError
from shipway.host.package_source import Listed
from shipway.pipeline.kinds import kind_by_suffix
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.secrets import shown_address

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.5"
Listing = dict[str, Listed]
"""A page's files, by their names in lower case."""


def parse_listing(response: requests.Response) -> Listing:
    """Return the files on a page that a server sent, as HTML or as JSON. An absent page lists none."""
    if response.status_code != 200:
        return {}
    # Indexes label their pages loosely, and pypi-simple takes only the standard's own content types.
    if "json" not in response.headers.get("content-type", ""):
        return parse_page(response.content, response.url, response.url)
    return _listing(lambda: ProjectPage.from_json_data(response.json(), response.url), response.url)


def parse_page(page: bytes, url: str, shown_as: str) -> Listing:
    """Return the files on an HTML page. Its links are resolved against `url`, and errors name it `shown_as`."""
    return _listing(lambda: ProjectPage.from_html("", page, url), shown_as)


def project_and_version(file_name: str) -> tuple[str, str] | None:
    """Return the normalized project and version of a wheel's or sdist's file name, or None for any other name."""
    # The name comes from a server, and will be used as a path.
    if not re.fullmatch(r"[\w.+!-]+", file_name):
        return None
    try:
        project, version, *_ = (parse_wheel_name if file_name.endswith(".whl") else parse_sdist_filename)(file_name)
    except ValueError:
        return None
    return project, str(version)


def distributions_of(project: str, listed: Iterable[Listed]) -> list[Listed]:
    """Return those of a page's files that are wheels or sdists of the project."""
    return [file for file in listed if project_and_version(file.name) == (canonicalize_name(project), file.version)]


def as_listed(files: Iterable[Path]) -> list[Listed]:
    """Return an entry for each of these files on disk that is a wheel or an sdist."""
    named = ((file, project_and_version(file.name)) for file in files)
    return [Listed(file.name, found[1], file.resolve().as_uri()) for file, found in named if found]


def _listing(parse: Callable[[], ProjectPage], place: str) -> Listing:
    """Parse the page from `place`, and return its files. Raise PublishError if it is not valid."""
    try:
        return {file.name.lower(): file for file in map(_listed, parse().packages)}
    except (ValueError, UnsupportedRepoVersionError) as error:
        cause = str(error).splitlines()[0]
        raise PublishError(f"{shown_address(place)} is not a valid page of a simple index: {cause}") from None


def _listed(file: DistributionPackage) -> Listed:
    # The standard wants the name as the link's text, and some indexes have it only in the URL.
    in_url = unquote(urlsplit(file.url).path.rpartition("/")[2])
    name = file.filename if kind_by_suffix(file.filename) and "/" not in file.filename else in_url
    digests = {algorithm.lower(): value.lower() for algorithm, value in file.digests.items() if value}
    _, version = project_and_version(name) or ("", "")
    return Listed(name, version, file.url, digests, file.upload_time, file.is_yanked, file.requires_python)
