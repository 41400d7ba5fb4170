"""A folder as a Python index (PEP 503, 592 and 658), for any web server to serve.

A page changes in one step, and lists a file only once that file is in its place.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar
from urllib.parse import quote, unquote, urljoin, urlsplit

from packaging.utils import canonicalize_name

from shipway import files
from shipway.errors import PublishError
from shipway.host import cache
from shipway.host.package_source import Listed
from shipway.host.processes import Log
from shipway.host.simple_index import Listing, as_listed, distributions_of, parse_page, project_and_version
from shipway.host.web import WebClient, is_loopback
from shipway.pipeline import wheel_variants
from shipway.pipeline.addresses import folder_named, is_folder, is_web
from shipway.pipeline.kinds import FOLDER_LOCK
from shipway.publish import static_pages
from shipway.publish.destination import (
    Address,
    Destination,
    DuplicateError,
    LeftToTheUserError,
    Part,
    Presence,
    Upload,
    require_writable,
)
from shipway.publish.listings import why_not_served
from shipway.publish.static_pages import PAGE
from shipway.terminal import say

# A page on disk is read as if it were served from below this address. A relative link then keeps the whole prefix,
# and one that starts with "/" keeps only the server.
_SERVER = "http://static-index.invalid"
_ON_DISK = f"{_SERVER}/on-disk/"
_OTHER_PAGE_FORMATS = ("index.json", "index.v1_json", "index.v1_html", "index.htm")


def locked(folder: Path) -> AbstractContextManager[None]:
    """Return a context manager that keeps other runs out of a destination's folder.

    The lock file is in the folder, so that other machines see it too.
    """
    return cache.holding(folder / FOLDER_LOCK, f"another run in {folder}", Log())


class StaticIndex(Destination):
    ecosystem: ClassVar[str] = "python"
    part: ClassVar[Part] = Part.STATIC_INDEXES

    @classmethod
    def accepts(cls, address: str) -> bool:
        return is_folder(address)

    def __init__(self, address: Address) -> None:
        self._folder = folder_named(address.upload)
        self._client = WebClient()
        self._address = address
        self._served_at = f"{address.index.rstrip('/')}/" if address.index and is_web(address.index) else None
        self.address = self._folder.as_posix()

    @property
    def is_local(self) -> bool:
        """Return whether the index has no public address: any `index` or `files` URL is on loopback."""
        return all(map(is_loopback, filter(None, (self._served_at, self._address.files))))

    @property
    def index_url(self) -> str | None:
        return self._address.index

    def connect(self) -> None:
        require_writable(self._folder)

    def _page(self, project: str) -> Path:
        return self._folder / canonicalize_name(project) / PAGE

    def _listing(self, project: str) -> Listing:
        if not (page := self._page(project)).is_file():
            return {}
        url = _ON_DISK + page.resolve().as_uri().removeprefix("file://")
        return parse_page(page.read_bytes(), url, str(page))

    def _loose_files(self, project: str | None = None) -> Iterator[Path]:
        """Yield the wheels and sdists in the folder and its subfolders, whether or not a page lists them."""
        for file in sorted((*self._folder.glob("*"), *self._folder.glob("*/*"))):
            owner, _ = project_and_version(file.name) or (None, None)
            # A subfolder of another name is an index of its own, such as a variant's.
            is_ours = file.parent == self._folder or canonicalize_name(file.parent.name) == owner
            if owner and is_ours and (project is None or owner == canonicalize_name(project)):
                yield file

    def _locate(self, url: str) -> Path | str | None:
        """Return the file on disk or the URL that a page's link leads to, or None if that cannot be told."""
        path = urlsplit(url).path
        if url.startswith(_ON_DISK):
            return folder_named("file://" + url.removeprefix(_ON_DISK).partition("#")[0])
        if url.startswith(_SERVER) and not self._served_at:
            # The link starts at the server's root, which can be above the folder, or have a prefix that it lacks.
            parts = unquote(path).strip("/").split("/")
            roots = (self._folder, *self._folder.resolve().parents[:2])
            places = (root.joinpath(*parts[start:]) for start in range(max(len(parts) - 1, 1)) for root in roots)
            return next(filter(Path.is_file, places), None)
        url = urljoin(self._served_at, path) if self._served_at and url.startswith(_SERVER) else url
        if self._served_at and url.startswith(self._served_at):
            return self._folder / unquote(urlsplit(url.removeprefix(self._served_at)).path)
        return folder_named(url) if is_folder(url) else url

    def _hash_at(self, place: Path | str) -> str | None:
        if isinstance(place, Path):
            return files.sha256(place) if place.is_file() else None
        return self._client.sha256_at(place)

    def published(self, project: str) -> list[Listed]:
        """Return the wheels and sdists that a project's page lists or, if it has no page, those in the folder."""
        if self._page(project).is_file():
            return distributions_of(project, self._listing(project).values())
        return as_listed(self._loose_files(project))

    def download(self, listed: Listed, file: Path) -> None:
        place = self._locate(listed.url)
        if isinstance(place, Path) and place.is_file():
            files.copy(place, file)
        elif not (isinstance(place, str) and self._client.download(place, file)):
            raise PublishError(f"{self.address} lists {listed.name}, and its link leads to no file")

    def presence(self, uploads: list[Upload]) -> dict[Upload, Presence]:
        for upload in uploads:
            if (listed := self._listing(upload.name).get(upload.file.name.lower())) and listed.yanked:
                say(f"warning: {listed.name} is there, but yanked: installers take it only if it is pinned")
        return super().presence(uploads)

    def _presence(self, upload: Upload) -> Presence:
        """Return whether the index serves the upload, has other bytes under its name, or does not serve it yet."""
        name = upload.file.name.lower()
        hashes = {files.sha256(file) for file in self._loose_files(upload.name) if file.name.lower() == name}
        served = None
        if listed := self._listing(upload.name).get(name):
            stated = listed.digests.get("sha256")
            place = self._locate(listed.url)
            if stated and isinstance(place, str):
                served = stated if self._client.is_served(place) else None
            elif place:
                served = self._hash_at(place)
            # A link that shows neither a hash nor a file may still have been released with other bytes.
            hashes |= {stated or served or "unknown", *filter(None, [served])}
        if hashes - {upload.sha256}:
            return Presence.DIFFERENT
        return Presence.SAME if served else Presence.ABSENT

    def objections(self, pending: list[Upload]) -> list[str]:
        found = [objection for upload in pending for objection in self._objections(upload)]
        try:
            self._variants_files(pending)
        except (ValueError, LookupError) as error:
            found.append(f"{self.address} cannot describe these wheel variants: {error}")
        return found

    def _variants_files(self, uploads: list[Upload]) -> dict[Path, bytes]:
        """Return the files that describe each version's wheel variants, as they are once these uploads are added."""
        documents: dict[Path, list[bytes]] = {}
        for upload in (upload for upload in uploads if upload.variant_document):
            file = self._page(upload.name).with_name(wheel_variants.index_file_of(upload.file.name))
            documents.setdefault(file, [file.read_bytes()] if file.exists() else []).append(upload.variant_document)
        return {file: wheel_variants.merged(own) for file, own in documents.items()}

    def _objections(self, upload: Upload) -> Iterator[str]:
        page = self._page(upload.name)
        if other := self._other_page(upload.name):
            yield (
                f"{other} was written by another tool. shipway adds only to {PAGE}, so installers "
                "that read the other page would miss this release. Remove that page, or publish with that tool"
            )
        if listed := self._listing(upload.name).get(upload.file.name.lower()):
            if not (self._address.files or isinstance(self._locate(listed.url), Path)):
                yield f'{page} lists {listed.name}, and shipway finds no file at that link. Set "index" to its URL'
        elif static_pages.has_base(page) and not (self._served_at or self._address.files):
            yield f'{page} has a <base href>, so a new link needs a whole URL. Set "index" to the URL of the folder'

    def link_elsewhere(self, upload: Upload) -> str | None:
        if not self._address.files:
            return None
        base = self._address.files.replace("{version}", quote(upload.version.partition("+")[0]))
        return f"{base.rstrip('/')}/{quote(upload.file.name)}"

    def _link_to(self, upload: Upload) -> str:
        """Return the URL, without its hash, under which the project's page will list a file."""
        return self.link_elsewhere(upload) or self._link_beside(self._page(upload.name), upload.file.name)

    def _link_beside(self, page: Path, name: str) -> str:
        return (f"{self._served_at}{page.parent.name}/" if static_pages.has_base(page) else "") + quote(name)

    def upload(self, upload: Upload) -> None:
        """Store a file and link to it from its project's page.

        Raise DuplicateError if the index has that name already.
        """
        if fault := why_not_served(self, upload):
            raise PublishError(fault)
        with locked(self._folder):
            if self._presence(upload) != Presence.ABSENT:
                raise DuplicateError(f"{self.address} has that file already")
            listed = self._listing(upload.name).get(upload.file.name.lower())
            self._create_pages(upload.name, leaving_out=upload.file.name)
            metadata_hash = self._store(upload, listed)
            for file, content in self._variants_files([upload]).items():
                files.write_text(file, content.decode())
                # This link has no hash, as the file grows with each variant that is added.
                if file.name.lower() not in self._listing(upload.name):
                    href = self._link_beside(page := self._page(upload.name), file.name)
                    static_pages.add_links(page, [static_pages.link(file.name, {"href": href})])
            # The link comes last, so that an interrupted run leaves no link to a missing file.
            if not listed:
                attributes = {
                    "href": f"{self._link_to(upload)}#sha256={upload.sha256}",
                    "data-requires-python": upload.requires_python,
                    **dict.fromkeys(("data-core-metadata", "data-dist-info-metadata"), metadata_hash),
                }
                static_pages.add_links(self._page(upload.name), [static_pages.link(upload.file.name, attributes)])

    def _store(self, upload: Upload, listed: Listed | None) -> str:
        """Put a file and its metadata where its link leads, and return the metadata's hash as a page states it.

        If the files live on another server, nothing is written, and the hash is empty unless that server has the
        metadata.
        """
        metadata = upload.core_metadata
        digest = hashlib.sha256(metadata).hexdigest() if metadata else None
        if self._address.files:
            return f"sha256={digest}" if digest and self._hash_at(f"{self._link_to(upload)}.metadata") == digest else ""
        linked = self._locate(listed.url) if listed else None
        target = linked if isinstance(linked, Path) else self._page(upload.name).with_name(upload.file.name)
        if metadata:
            with files.replacing(target.with_name(f"{target.name}.metadata")) as partial:
                partial.write_bytes(metadata)
        files.copy(upload.file, target)
        return f"sha256={digest}" if digest else ""

    def _create_pages(self, project: str, leaving_out: str = "") -> None:
        """Create the project's page and the root page if they are missing, and link the project from the root.

        A new page lists the files that are there already, as a server's own listing of the folder did.
        """
        page = self._page(project)
        root = self._folder / PAGE
        if not page.exists():
            found = (file for file in self._loose_files(project) if file.name != leaving_out)
            static_pages.add_links(page, _links_to(found, page), f"Links for {page.parent.name}")
        if not root.exists():
            folders = sorted(path.name for path in self._folder.glob("[!.]*") if path.is_dir())
            links = [static_pages.link(name, {"href": f"{quote(name)}/"}) for name in folders]
            beside = (file for file in self._loose_files() if file.parent == self._folder)
            static_pages.add_links(root, [*links, *_links_to(beside, root)], "Simple index")
        elif not re.search(rf"""href=["']([^"']*/)?{page.parent.name}(/|/{PAGE})?["']""".encode(), root.read_bytes()):
            static_pages.add_links(root, [static_pages.link(page.parent.name, {"href": f"{page.parent.name}/"})])

    def yank(self, project: str, packages: list[Listed], reason: str | None, dry_run: bool) -> None:
        """Mark these files as yanked on the project's page, or remove the mark if `reason` is None."""
        self.connect()
        if not dry_run:
            with locked(self._folder):
                self._create_pages(project)
                # In a flat folder of wheels, the root page lists the files too.
                for page in (self._page(project), self._folder / PAGE):
                    static_pages.set_yanked(page, [package.name for package in packages], reason)
        if other := self._other_page(project):
            raise LeftToTheUserError(f"shipway marks only {PAGE}. Change {other} with the tool that wrote it")

    def _other_page(self, project: str) -> Path | None:
        """Return a project page in another format than shipway writes, if another tool has left one."""
        return next(filter(Path.exists, map(self._page(project).with_name, _OTHER_PAGE_FORMATS)), None)


def _links_to(found: Iterator[Path], page: Path) -> Iterator[str]:
    """Yield an HTML link to each file, relative to `page` and with the file's SHA-256."""
    for file in found:
        relative = Path(os.path.relpath(file, page.parent)).as_posix()
        yield static_pages.link(file.name, {"href": f"{quote(relative)}#sha256={files.sha256(file)}"})
