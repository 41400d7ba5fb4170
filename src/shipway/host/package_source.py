"""Something that lists a project's files and downloads them: the user's indexes, or a destination."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Protocol

from shipway import files
from shipway.errors import PublishError


@dataclass(frozen=True)
class Listed:
    name: str
    version: str
    url: str
    digests: dict[str, str] = field(default_factory=dict, hash=False)
    """The hashes that the index states, by algorithm, in lower case."""
    uploaded: datetime | None = None
    yanked: bool = False
    requires_python: str | None = None


class PackageSource(Protocol):
    address: str
    """The address as it is shown, without any secret."""

    def published(self, project: str) -> list[Listed]:
        """Return a project's packages, of every version. A public source needs no credentials for this."""

    def download(self, listed: Listed, file: Path) -> None:
        """Save a published package as `file`. Raise PublishError if it is not served."""


def fetch(source: PackageSource, package: Listed, folder: Path) -> Path:
    """Download a published package into a folder, check it against the stated hash, and return its path."""
    file = folder / package.name
    folder.mkdir(parents=True, exist_ok=True)
    source.download(package, file)
    if package.digests.get("sha256") not in (None, files.sha256(file)):
        raise PublishError(f"{source.address} serves {package.name} with other bytes than its page states")
    return file
