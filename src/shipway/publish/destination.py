"""What every destination can do."""

import os
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import ClassVar, Protocol, Self

from shipway.errors import PublishError
from shipway.host.progress import Say


class DoubtfulReplyError(PublishError):
    """A reply that leaves open whether the destination has our bytes. The message has the server's words."""


class DuplicateError(DoubtfulReplyError):
    """It has a file of that name already, or has reserved the name."""


class Presence(Enum):
    ABSENT = "absent"
    SAME = "same"
    DIFFERENT = "different"


@dataclass(frozen=True)
class Upload:
    file: Path
    kind: str
    cell: str
    sha256: str
    name: str
    version: str
    requires: tuple[str, ...] = ()
    variant: str | None = None


@dataclass(frozen=True)
class Address:
    """Where a pipeline, a variable or the command line sends one ecosystem's packages."""

    upload: str
    index: str | None = None
    """Where they are listed, if that is elsewhere."""
    states_size_limit: bool = False
    """The pipeline's own limit then stands in for any that the destination is known to have."""
    files: str | None = None
    """Where a static index's files live, if not in its folder."""
    credentials: str = "TWINE"
    """How the variables begin that end in _USERNAME and _PASSWORD."""
    attestations: bool = True


def require_writable(folder: Path) -> None:
    nearest = next(parent for parent in (folder.resolve(), *folder.resolve().parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PublishError(f"{nearest} is not a folder that can be written to")


class Destination(Protocol):
    ecosystem: ClassVar[str]
    lists_promptly: ClassVar[bool]
    """If it lists none of a release's files in time, they did not arrive. A gallery first scans them for minutes."""
    address: str
    """As it is shown, without any secret."""

    @classmethod
    def at(cls, address: Address, say: Say) -> Self | None:
        """None if the address is not of this kind. Nothing is contacted yet."""

    @property
    def is_local(self) -> bool:
        """A folder, or a server on loopback."""

    def connect(self) -> None:
        """Raises PublishError if credentials are absent, or the destination is not what it should be."""

    def objections(self, pending: list[Upload]) -> list[str]:
        """Why these would be refused, given what is there already."""

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]: ...

    def fetch_previous(self, upload: Upload, folder: Path) -> None:
        """Download this project's newest release that is older than the upload, if there is one."""

    def count(self, name: str, version: str) -> int:
        """How many packages it lists under that name and version. It is asked before `connect`, without credentials."""

    def is_new(self, upload: Upload) -> bool:
        """Whether `presence` found that it has never had this project."""

    def lists(self, upload: Upload) -> bool:
        """Whether the file can ever be seen there."""

    def takes(self, upload: Upload) -> bool: ...

    def upload(self, upload: Upload) -> None:
        """Returns only for a reply that accepts the file."""
