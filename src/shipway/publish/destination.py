"""What every destination can do."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import ClassVar, Protocol, Self

from shipway.host.progress import Say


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


@dataclass(frozen=True)
class Address:
    """Where a pipeline, a variable or the command line sends one ecosystem's packages."""

    upload: str
    index: str | None = None
    """Where they are listed, if that is elsewhere."""


class Destination(Protocol):
    ecosystem: ClassVar[str]
    address: str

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

    def lists(self, upload: Upload) -> bool:
        """Whether the file can ever be seen there."""

    def takes(self, upload: Upload) -> bool: ...

    def upload(self, upload: Upload) -> bool:
        """Returns False for a reply that the file exists already."""
