"""A folder as a Python index (PEP 503 and 658), for any web server to serve.

A page is only ever added to, in one step, and only once what it will list is in its place.
"""

import hashlib
import html
import re
import tempfile
import zipfile
from email.parser import BytesHeaderParser
from pathlib import Path
from typing import ClassVar, Self
from urllib.parse import quote

from packaging.utils import canonicalize_name
from packaging.version import Version

from shipway import files, secrets
from shipway.errors import PublishError
from shipway.host import cache
from shipway.host.processes import Log, Processes
from shipway.host.progress import Say
from shipway.inspect.metadata import read_sdist
from shipway.pipeline.indexes import folder_named, is_folder
from shipway.pipeline.versions import previous_python_version
from shipway.publish.destination import Address, Destination, DuplicateError, Presence, Upload, require_writable
from shipway.publish.simple_index import Listed, parse_page, wheels_by_version
from shipway.publish.web import download, is_loopback

_EMPTY_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0"><title>{}</title></head><body>
</body></html>
"""


def core_metadata(upload: Upload) -> bytes | None:
    """A wheel's METADATA, which installers can read without the wheel."""
    if upload.kind != "wheel":
        return None
    with zipfile.ZipFile(upload.file) as wheel:
        return wheel.read(next(name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)))


def _requires_python(upload: Upload) -> str:
    if metadata := core_metadata(upload):
        return str(BytesHeaderParser().parsebytes(metadata).get("Requires-Python", ""))
    described = read_sdist(upload.file).metadata
    return "".join(described.core.get("requires-python", ())) if described else ""


def _add_line(page: Path, line: str, title: str) -> None:
    content = page.read_bytes() if page.exists() else _EMPTY_PAGE.format(title).encode()
    end = found.start() if (found := re.search(rb"(?i)</body>", content)) else len(content)
    with files.replacing(page) as partial:
        partial.write_bytes(content[:end] + f"{line}<br>\n".encode() + content[end:])


class StaticIndex:
    ecosystem: ClassVar[str] = "python"
    lists_promptly: ClassVar[bool] = True

    @classmethod
    def at(cls, address: Address, say: Say) -> Self | None:
        return cls(address, say) if is_folder(address.upload) else None

    def __init__(self, address: Address, say: Say) -> None:
        self._folder, self._say, self._elsewhere = folder_named(address.upload), say, address.files
        self.address = self._folder.as_posix()
        self.is_local = all(map(is_loopback, filter(None, (address.index, address.files))))

    @property
    def links_elsewhere(self) -> bool:
        return self._elsewhere is not None

    def connect(self) -> None:
        require_writable(self._folder)

    def _home(self, name: str) -> Path:
        return self._folder / canonicalize_name(name)

    def _listing(self, name: str) -> dict[str, Listed]:
        page = self._home(name) / "index.html"
        return parse_page(page.read_bytes(), page.resolve().as_uri()) if page.is_file() else {}

    def _link(self, upload: Upload) -> str:
        base = (self._elsewhere or ".").replace("{version}", quote(upload.version.partition("+")[0]))
        return f"{base.rstrip('/')}/{quote(upload.file.name)}".removeprefix("./")

    def _hash_at(self, url: str) -> str | None:
        """None if nothing is there."""
        if is_folder(url):
            return files.sha256(folder_named(url)) if folder_named(url).is_file() else None
        with tempfile.TemporaryDirectory() as scratch:
            return files.sha256(Path(scratch, "file")) if download(url, Path(scratch, "file"), self._say) else None

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        return {upload: self._presence(upload) for upload in uploads}

    def _presence(self, upload: Upload) -> Presence:
        listed = self._listing(upload.name).get(upload.file.name.lower())
        stated = listed.digests.get("sha256") if listed else None
        if listed and stated and not is_folder(listed.url):
            held: str | None = stated
        else:
            held = self._hash_at(
                listed.url if listed else (self._home(upload.name) / upload.file.name).resolve().as_uri()
            )
        if {stated, held} - {None, upload.sha256}:
            return Presence.DIFFERENT
        return Presence.SAME if listed and held else Presence.ABSENT

    def objections(self, pending: list[Upload]) -> list[str]:
        return []

    def why_not_served(self, upload: Upload, may_come: bool) -> str | None:
        """For a file that lives elsewhere. `may_come` says that this release will yet put it there."""
        url = self._link(upload)
        held = self._hash_at(url)
        if held == upload.sha256 or (held is None and may_come):
            return None
        cause = "has other bytes" if held else "is not there yet. Put it there first"
        return f"{self.address} would list {secrets.shown_address(url)}, which {cause}"

    def upload(self, upload: Upload) -> None:
        home, link, metadata = self._home(upload.name), self._link(upload), core_metadata(upload)
        metadata_hash = hashlib.sha256(metadata).hexdigest() if metadata else None
        with cache.locked(f"another run in {self._folder.resolve()}", Log(Processes(), report=self._say)):
            if self._presence(upload) != Presence.ABSENT:
                raise DuplicateError(f"{self.address} has that file already")
            if not self.links_elsewhere:
                self._store(upload, metadata)
            elif fault := self.why_not_served(upload, may_come=False):
                raise PublishError(fault)
            elif metadata and self._hash_at(f"{link}.metadata") != metadata_hash:
                metadata_hash = None
            attributes = {"href": f"{link}#sha256={upload.sha256}", "data-requires-python": _requires_python(upload)}
            if metadata_hash:
                attributes |= dict.fromkeys(
                    ("data-core-metadata", "data-dist-info-metadata"), f"sha256={metadata_hash}"
                )
            stated = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
            # The project's page exists before the root links to it, and gets the file last, which ends the upload.
            if not (home / "index.html").exists():
                files.write_text(home / "index.html", _EMPTY_PAGE.format(f"Links for {home.name}"))
            root = self._folder / "index.html"
            if not (root.exists() and re.search(rf'href="(\./)?{home.name}/?"'.encode(), root.read_bytes())):
                _add_line(root, f'<a href="{home.name}/">{home.name}</a>', "Simple index")
            if upload.file.name.lower() not in self._listing(upload.name):
                _add_line(home / "index.html", f"<a {stated}>{html.escape(upload.file.name)}</a>", "")

    def _store(self, upload: Upload, metadata: bytes | None) -> None:
        target = self._home(upload.name) / upload.file.name
        if metadata:
            with files.replacing(target.with_name(f"{target.name}.metadata")) as partial:
                partial.write_bytes(metadata)
        files.copy(upload.file, target)

    def fetch_previous(self, upload: Upload, folder: Path) -> None:
        wheels = wheels_by_version(self._listing(upload.name))
        version = previous_python_version(upload.version, wheels)
        for name, listed in wheels[version].items() if version else ():
            if is_folder(listed.url):
                files.copy(folder_named(listed.url), folder / name)
            elif not download(listed.url, folder / name, self._say):
                raise PublishError(f"{self.address} lists {name}, of the previous release, which is not served")

    def count(self, name: str, version: str) -> int:
        return len(wheels_by_version(self._listing(name)).get(Version(version), ()))

    def is_new(self, upload: Upload) -> bool:
        return False

    def lists(self, upload: Upload) -> bool:
        return True

    def takes(self, upload: Upload) -> bool:
        return True


DESTINATION: type[Destination] = StaticIndex
