"""A folder as a NuGet feed."""

import re
from pathlib import Path
from typing import ClassVar, Self

from shipway import files
from shipway.host.progress import Say
from shipway.pipeline.indexes import folder_named
from shipway.pipeline.versions import normalize_nuget, previous_nuget_version
from shipway.publish.destination import Address, Destination, DuplicateError, Presence, Upload, require_writable
from shipway.publish.nuget_sources import compare, feed_path, resolve_source


class NuGetFolder:
    ecosystem: ClassVar[str] = "nuget"
    lists_promptly: ClassVar[bool] = True
    is_local = True

    @classmethod
    def at(cls, address: Address, say: Say) -> Self:
        return cls(folder_named(resolve_source(address.upload)))

    def __init__(self, folder: Path) -> None:
        self._folder, self.address = folder, str(folder)

    def connect(self) -> None:
        require_writable(self._folder)

    def objections(self, pending: list[Upload]) -> list[str]:
        return []

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        flat = {file.name.lower(): file for file in self._folder.glob("*")}
        places = {u: flat.get(u.file.name.lower(), self._folder / feed_path(u)) for u in uploads}
        return {upload: compare(upload, file) if file.exists() else Presence.ABSENT for upload, file in places.items()}

    def fetch_previous(self, upload: Upload, folder: Path) -> None:
        named = re.compile(rf"{re.escape(upload.name)}\.(\d+\.\d+\.\d.*)\.nupkg", re.IGNORECASE)
        candidates = (*self._folder.glob("*"), *self._folder.glob(f"{upload.name.lower()}/*/*"))
        packages = {found[1]: file for file in candidates if (found := named.fullmatch(file.name))}
        if version := previous_nuget_version(upload.version, packages):
            files.copy(packages[version], folder / packages[version].name)

    def count(self, name: str, version: str) -> int:
        stem = f"{name}.{normalize_nuget(version)}.nupkg".lower()
        return int(any(file.name.lower() == stem for file in (*self._folder.glob("*"), *self._folder.glob("*/*/*"))))

    def is_new(self, upload: Upload) -> bool:
        return False

    def lists(self, upload: Upload) -> bool:
        return True

    def takes(self, upload: Upload) -> bool:
        return True

    def upload(self, upload: Upload) -> None:
        if self.presence([upload])[upload] != Presence.ABSENT:
            raise DuplicateError(f"{self._folder} has that package already")
        files.copy(upload.file, self._folder / upload.file.name)


DESTINATION: type[Destination] = NuGetFolder
