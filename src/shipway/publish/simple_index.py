"""Read what a Python index has for a project, from its simple API."""

from dataclasses import dataclass
from datetime import datetime
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

import requests

from shipway.errors import PublishError

ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.5"


@dataclass(frozen=True)
class Listed:
    url: str
    sha256: str | None
    uploaded: datetime | None = None


def parse_listing(response: requests.Response) -> dict[str, Listed]:
    """By file name, in lower case."""
    if "json" not in response.headers.get("content-type", ""):
        parser = _Links()
        parser.feed(response.text)
        links = (urldefrag(urljoin(response.url, target)) for target in parser.targets)
        return {
            _name(url): Listed(url, parse_qs(fragment).get("sha256", [""])[0].lower() or None)
            for url, fragment in links
        }
    try:
        return {
            entry["filename"].lower(): Listed(
                urljoin(response.url, entry["url"]),
                entry["hashes"].get("sha256"),
                datetime.fromisoformat(entry["upload-time"]) if entry.get("upload-time") else None,
            )
            for entry in response.json()["files"]
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise PublishError(f"{response.url} is not a page of a simple index") from None


def _name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2]).lower()


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)
