"""Read what a Python index has for a project, from its simple API."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage, ProjectPage, UnsupportedRepoVersionError

from shipway.errors import PublishError
from shipway.pipeline.kinds import kind_by_suffix

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.5"


@dataclass(frozen=True)
class Listed:
    url: str
    digests: dict[str, str]
    """By algorithm, in lower case."""
    uploaded: datetime | None = None
    yanked: bool = False


def parse_listing(response: requests.Response) -> dict[str, Listed]:
    """By file name, in lower case."""
    try:
        # Indexes label their pages loosely, and pypi-simple takes only the standard's own types.
        if "json" in response.headers.get("content-type", ""):
            page = ProjectPage.from_json_data(response.json(), response.url)
        else:
            page = ProjectPage.from_html("", response.content, response.url)
        return {_name(file.url, file.filename): _listed(file) for file in page.packages}
    except (ValueError, UnsupportedRepoVersionError) as error:
        cause = str(error).splitlines()[0]
        raise PublishError(f"{response.url} is not a valid page of a simple index: {cause}") from None


def parse_page(page: bytes, url: str) -> dict[str, Listed]:
    """The same for a page on disk."""
    try:
        return {_name(file.url, file.filename): _listed(file) for file in ProjectPage.from_html("", page, url).packages}
    except (ValueError, UnsupportedRepoVersionError) as error:
        raise PublishError(f"{url} is not a valid page of a simple index: {str(error).splitlines()[0]}") from None


def wheels_by_version(listing: dict[str, Listed]) -> dict[Version, dict[str, Listed]]:
    """Those that an installer would take. Each name is safe as a file's."""
    found: dict[Version, dict[str, Listed]] = {}
    for name, listed in listing.items():
        with suppress(InvalidWheelFilename):
            if not listed.yanked and re.fullmatch(r"[\w.+!-]+", name):
                found.setdefault(parse_wheel_filename(name)[1], {})[name] = listed
    return found


def _listed(file: DistributionPackage) -> Listed:
    digests = {name.lower(): value.lower() for name, value in file.digests.items() if value}
    return Listed(file.url, digests, file.upload_time, file.is_yanked)


def _name(url: str, label: str) -> str:
    """The standard wants the name as a link's text, and some indexes have it only in the address."""
    return (label if kind_by_suffix(label) else unquote(urlsplit(url).path.rpartition("/")[2])).lower()
