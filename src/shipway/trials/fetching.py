"""Fetch the file that an installer would take for NAME==VERSION from the user's indexes. None of its code is run."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import platform_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import PYPI_SIMPLE_ENDPOINT, RepositoryPage, UnsupportedRepoVersionError

from shipway import files
from shipway.errors import UsageError
from shipway.host import package_index
from shipway.pipeline.pythons import release_of
from shipway.secrets import shown_address
from shipway.smoke.wheels import tag_admits

_PATIENCE = 60


@dataclass(frozen=True)
class Link:
    name: str
    version: Version
    url: str
    sha256: str | None = None
    requires_python: str | None = None
    is_yanked: bool = False


def fetch_for_this_machine(wanted: Requirement, pythons: Sequence[str], folder: Path) -> Path:
    """Fetch the wheel for the first of `pythons`, or else the sdist, or else a wheel for a later entry."""
    links = list(links_of(wanted.name))
    is_exact = any(part.operator in ("==", "===") for part in wanted.specifier)
    versions = wanted.specifier.filter(
        {link.version for link in links if is_exact or (not link.is_yanked and _supports(link, pythons[0]))}
    )
    if (version := max(versions, default=None)) is None:
        known = ", ".join(map(str, sorted({link.version for link in links})[-3:]))
        raise UsageError(f"the index has no {wanted}" + (f". Its latest versions are {known}" if known else ""))
    links, platforms = [link for link in links if link.version == version], [*platform_tags(), "any"]
    for python in pythons:
        usable = [link for link in links if _supports(link, python)]
        wheels = {
            (platforms.index(tag.platform), tag.abi in ("abi3", "none"), link.name): link
            for link in usable
            if link.name.endswith(".whl")
            for tag in parse_wheel_filename(link.name)[3]
            if tag.platform in platforms and tag_admits(tag, python)
        }
        sdist = next((link for link in usable if link.name.endswith(".tar.gz")), None)
        if chosen := wheels[min(wheels)] if wheels else sdist:
            return download(chosen, folder)
    raise UsageError(f"{wanted.name} {version} has no sdist, and no wheel for this machine and Python {pythons[0]}")


def _supports(link: Link, python: str) -> bool:
    with suppress(InvalidSpecifier):
        return f"3.{release_of(python)[1]}.99" in SpecifierSet(link.requires_python or "")
    return True


def links_of(project: str) -> Iterator[Link]:
    """Yield a project's wheels and sdists on all of the user's indexes."""
    name = canonicalize_name(project)
    indexes, folders = package_index.addresses(PYPI_SIMPLE_ENDPOINT)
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
    """A missing page is an answer. Any other failure raises UsageError."""
    shown, variables = shown_address(address), package_index.uv_variables()
    try:
        trusted = variables.get("SSL_CERT_FILE", True)
        response = requests.get(address, headers=headers, timeout=_PATIENCE, stream=True, verify=trusted)
    except requests.RequestException as error:
        raise UsageError(f"{shown} could not be read: {error}") from error
    if not response.ok and response.status_code != 404:
        raise UsageError(f"{shown} answered {response.status_code} {response.reason}")
    return response
