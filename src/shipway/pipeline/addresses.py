"""Tell what a destination's address means, without contacting it."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from shipway.errors import UsageError
from shipway.internals.twine import known_repositories

_WEB = ("http://", "https://")
# A scheme has two letters or more, so that a Windows drive is not taken for one.
_SCHEME = r"(?i)[a-z][a-z0-9+.-]+:|https?[/\\]"
# These are a mistyped URL, scp's user@host:path, and a variable or a home folder that nothing has expanded.
_NO_FOLDER = r".*://|\w+//|[^/\\]+@[^/\\]+:|\s|[$~]|%\w+%"
_HOST_NAME = r"(?i)(localhost|[a-z0-9-]+(\.[a-z0-9-]+)*\.[a-z]{2,}|\d+(\.\d+){3})(:\d+)?/"
_UPLOAD_PATHS_WITH_A_KNOWN_INDEX = (
    r"(.*/_packaging/[^/]+/pypi)/upload",  # Azure Artifacts
    r"(/pypi/[^/]+)",  # AWS CodeArtifact
    r"(.*/api/pypi/[^/]+)",  # Artifactory
    r"(.*/packages/(?:.+/)?pypi)",  # Gitea and GitLab
)


def is_pypi(repository: str) -> bool:
    """Return whether a repository's name or upload URL means PyPI or TestPyPI, going by twine's addresses."""
    if "://" not in repository:
        return repository in ("pypi", "testpypi")
    return urlsplit(repository).hostname in (urlsplit(url).hostname for url in known_repositories().values())


def is_web(address: str) -> bool:
    return address.lower().startswith(_WEB)


def is_folder(address: str) -> bool:
    """Return whether an address is a path or a file URL. A bare word is a name from .pypirc or nuget.config."""
    if "://" in address:
        return address.lower().startswith("file://")
    return address.startswith((".", "~")) or any(separator in address for separator in "/\\")


def folder_named(address: str) -> Path:
    """Return the path that a path or a file URL names. No shell has expanded a ~ in a pipeline."""
    if not address.lower().startswith("file:"):
        return Path(os.path.expanduser(address))  # noqa: PTH111 - Path.expanduser raises for an unknown user.
    from urllib.request import url2pathname

    parts = urlsplit(address)
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))


def check_address(address: str) -> None:
    """Raise UsageError for an address that is not clearly a web address, a folder or a name.

    A mistyped URL would otherwise become a local folder, and the release would seem to be published.
    """
    if is_web(address) and _has_a_host(address):
        return
    # Only Windows can open a file URL that names another machine.
    if re.match(r"(?i)file://(localhost)?/", address) or (os.name == "nt" and address.lower().startswith("file://")):
        return
    if re.match(_SCHEME, address) or re.match(_NO_FOLDER, os.path.expanduser(address)):  # noqa: PTH111
        raise UsageError(
            f'"{address}" is not an address that shipway can publish to. It takes a URL that starts with https://, '
            "http:// or file://, or a folder such as ./site"
        )
    if re.match(_HOST_NAME, address) and not folder_named(address).is_dir():
        raise UsageError(f'"{address}" could be a server or a folder. Write https://{address} or ./{address}')


def _has_a_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname) and urlsplit(url).port != 0
    except ValueError:
        return False


def known_index(upload_url: str) -> str | None:
    """Return the simple index that belongs to an upload URL, if the service's documentation fixes its place."""
    parts = urlsplit(upload_url)
    if is_pypi(upload_url):
        return parts._replace(netloc=parts.netloc.removeprefix("upload."), path="/simple/").geturl()
    for pattern in _UPLOAD_PATHS_WITH_A_KNOWN_INDEX:
        if found := re.fullmatch(pattern, parts.path.rstrip("/")):
            return parts._replace(path=f"{found[1]}/simple/").geturl()
    return None


def usual_index(upload_url: str) -> str:
    """Guess the URL of the simple index that belongs to an upload URL, from where most servers have it.

    Unless `known_index` gives it too, the server must confirm the guess.
    """
    parts = urlsplit(upload_url)
    path = f"{parts.path.rstrip('/').removesuffix('/legacy')}/simple/"
    return known_index(upload_url) or parts._replace(path=path).geturl()
