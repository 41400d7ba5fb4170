"""A folder as a NuGet feed, in the flat layout or in the hierarchical one that `nuget add` writes."""

import base64
import hashlib
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from shipway import files
from shipway.errors import UsageError
from shipway.host.package_source import Listed
from shipway.pipeline.addresses import folder_named
from shipway.pipeline.versions import NUGET_VERSION, normalize_nuget, nuget_feed_path
from shipway.publish.contents import compare_nuget
from shipway.publish.destination import (
    Address,
    Destination,
    DuplicateError,
    LeftToTheUserError,
    Presence,
    Upload,
    require_writable,
)
from shipway.publish.nuget_config import resolve_source
from shipway.publish.static_index import locked


class NuGetFolder(Destination):
    ecosystem: ClassVar[str] = "nuget"
    shows_yanks: ClassVar[bool] = False

    def __init__(self, address: Address) -> None:
        self._folder = folder_named(resolve_source(address.upload))
        if self._folder.name == "index.json":
            raise UsageError(f'"{address.upload}" looks like the service index of a feed. Write its whole URL')
        self.address = str(self._folder)

    @property
    def is_local(self) -> bool:
        return True

    def connect(self) -> None:
        require_writable(self._folder)

    def _files_of(self, package_id: str, suffix: str) -> Iterator[tuple[str, Path]]:
        """Yield the version and path of each of a package's files, in either layout."""
        named = re.compile(rf"{re.escape(package_id)}\.(?=\d+\.\d)({NUGET_VERSION}){re.escape(suffix)}", re.IGNORECASE)
        for pattern in ("*", "*/*", f"{package_id.lower()}/*/*"):
            for file in self._folder.glob(pattern):
                if found := named.fullmatch(file.name):
                    yield found[1], file

    def published(self, project: str) -> list[Listed]:
        return [
            Listed(f"{project}.{version}.nupkg", version, file.resolve().as_uri())
            for version, file in self._files_of(project, ".nupkg")
        ]

    def download(self, listed: Listed, file: Path) -> None:
        files.copy(folder_named(listed.url), file)

    def _presence(self, upload: Upload) -> Presence:
        held = self._files_of(upload.name, upload.file.suffix)
        wanted = normalize_nuget(upload.version)
        found = {compare_nuget(upload, file) for version, file in held if normalize_nuget(version) == wanted}
        return Presence.DIFFERENT if Presence.DIFFERENT in found else Presence.SAME if found else Presence.ABSENT

    def _is_hierarchical(self) -> bool:
        """Return whether NuGet reads the folder as hierarchical. One package at its top would hide all the others."""
        is_flat = any(self._folder.glob("*.nupkg")) or any(self._folder.glob("*/*.nupkg"))
        return not is_flat and any(self._folder.glob("*/*/*.nupkg"))

    def upload(self, upload: Upload) -> None:
        """Copy a package into the folder, in the layout that it has. Raise DuplicateError if that version is there."""
        with locked(self._folder):
            if self._presence(upload) != Presence.ABSENT:
                raise DuplicateError(f"{self._folder} has that package already")
            target = self._folder / upload.file.name
            if self._is_hierarchical():
                target = self._folder / nuget_feed_path(upload.name, upload.version, upload.file.suffix)
                if upload.kind == "nuget":
                    _write_hash_and_nuspec(upload, target)
            files.copy(upload.file, target)

    def yank(self, project: str, packages: list[Listed], reason: str | None, dry_run: bool) -> None:
        """Raise LeftToTheUserError, since a folder cannot unlist a package. Undoing a yank does nothing."""
        if reason is not None:
            raise LeftToTheUserError(
                "a folder cannot unlist a package. To withdraw it, move the file out of the folder"
            )


def _write_hash_and_nuspec(upload: Upload, target: Path) -> None:
    """Write the two files without which NuGet overlooks a package in the hierarchical layout."""
    with upload.file.open("rb") as stream:
        digest = base64.b64encode(hashlib.file_digest(stream, "sha512").digest()).decode()
    files.write_text(target.with_name(f"{target.name}.sha512"), digest)
    with (
        zipfile.ZipFile(upload.file) as package,
        files.replacing(target.with_name(f"{upload.name.lower()}.nuspec")) as partial,
    ):
        partial.write_bytes(package.read(next(n for n in package.namelist() if re.fullmatch(r"(?i)[^/]+\.nuspec", n))))
