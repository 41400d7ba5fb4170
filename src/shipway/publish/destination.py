"""The contract that every destination keeps. tests/publish/test_contract.py holds each one to it.

A released file is never replaced or hidden, and a file counts as present only if a client can download it.
"""

import os
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from pathlib import Path
from typing import ClassVar, Protocol

from shipway.errors import PublishError
from shipway.host.package_source import Listed, PackageSource


class Part(StrEnum):
    UPLOADS = "uploads"
    STATIC_INDEXES = "static-indexes"
    GITHUB_RELEASE = "github-release"


class DoubtfulReplyError(PublishError):
    """A server's reply that leaves open whether it has our file. The message quotes the server."""


class DuplicateError(DoubtfulReplyError):
    """The destination already has a file of this name, or has reserved the name."""


class LeftToTheUserError(PublishError):
    """The destination offers no safe way to yank a version. The message says what to do by hand."""


class Presence(Enum):
    """What a destination holds under the name of one of our files."""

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
    requires_python: str = ""
    core_metadata: bytes = field(default=b"", repr=False)
    """A wheel's METADATA, which installers can fetch without the wheel (PEP 658)."""
    variant_document: bytes = field(default=b"", repr=False)
    """The description that a wheel with a label holds."""


@dataclass(frozen=True)
class Address:
    """Where a pipeline, a variable or the command line sends one ecosystem's packages."""

    upload: str
    index: str | None = None
    """The URL of the simple index that installers read."""
    files: str | None = None
    """The URL under which a static index's files live, if they are not in its folder."""
    credentials: str = "TWINE"
    """The prefix of the two variables that end in _USERNAME and _PASSWORD."""
    attestations: bool = True
    pypi_rules: bool | None = None
    """Whether the index refuses what PyPI refuses, if the pipeline says."""


def require_writable(folder: Path) -> None:
    """Raise PublishError unless the folder can be written to, or can be created."""
    nearest = next(parent for parent in (folder.resolve(), *folder.resolve().parents) if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PublishError(f"{nearest} is not a folder that can be written to")


class Destination(PackageSource, Protocol):
    """A place to which packages are published: a Python index or a NuGet feed, on a server or in a folder."""

    ecosystem: ClassVar[str]
    may_log_in: bool = True
    """Whether credentials may be sent to read from it."""
    may_delete: bool = False
    """Whether the user has allowed `yank` to withdraw packages in a way that may delete them."""
    part: ClassVar[Part] = Part.UPLOADS
    """The part of a publication in which files go here."""
    shows_yanks: ClassVar[bool] = True
    """Whether `published` tells which files are yanked."""

    def __init__(self, address: Address) -> None:
        """Set the destination up. Nothing is contacted."""

    @classmethod
    def accepts(cls, address: str) -> bool:
        """Return whether an upload address is of this kind, given that no kind before it in the registry took it."""
        return True

    @property
    def is_local(self) -> bool:
        """Return whether only this machine can install from the destination."""

    @property
    def index_url(self) -> str | None:
        """Return the URL that users give to pip, if it is known."""
        return None

    def connect(self) -> None:
        """Prepare to upload. Raise PublishError if credentials are missing or the destination is unusable."""

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        """Return, for each upload, whether the destination has those bytes, other bytes, or nothing of that name."""
        return {upload: self._presence(upload) for upload in uploads}

    def _presence(self, upload: Upload) -> Presence: ...

    def upload(self, upload: Upload) -> None:
        """Add a file, and return only if it was accepted. Raise DuplicateError rather than replace one."""

    def yank(self, project: str, packages: list[Listed], reason: str | None, dry_run: bool) -> None:
        """Mark published packages as withdrawn, or unmark them if `reason` is None. Nothing is deleted unasked."""

    def may_only_delete(self) -> bool:
        return False

    def objections(self, pending: list[Upload]) -> list[str]:
        """Return the reasons for which the destination is known to refuse these uploads."""
        return []

    def has_gallery_rules(self) -> bool:
        return False

    def wants_attestations(self) -> bool:
        """Return whether uploads get PEP 740 attestations. This is asked after `connect`."""
        return False

    def link_elsewhere(self, upload: Upload) -> str | None:
        """Return the URL on another server that has to serve the file, if the destination will only link to it."""
        return None

    def why_closed(self, packages: list[Listed]) -> str | None:
        """Return why the version that has these packages takes no further files, or None if it does."""
        return None

    def is_new(self, upload: Upload) -> bool:
        """Return whether `presence` found that the destination has never had the upload's project."""
        return False

    def lists(self, upload: Upload) -> bool:
        """Return whether the file can be looked up after its upload. A NuGet symbol package often cannot."""
        return True

    def takes(self, upload: Upload) -> bool:
        return True
