"""Read the metadata of wheels, sdists and NuGet packages."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote
from zipfile import ZipInfo

from packaging.utils import InvalidWheelFilename

from shipway.inspect import binaries, irregularities, leaks
from shipway.inspect.archives import MAX_MEMBERS, MAX_RATIO, MAX_UNPACKED, RATIO_APPLIES_FROM, Archive
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Artifact, Leak, Metadata
from shipway.inspect.spool import pour
from shipway.pipeline.kinds import MERGED, kind_by_suffix
from shipway.pipeline.wheel_variants import MEMBER, parse_wheel_name

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

LARGEST_KEPT = 1 << 20
"""The gallery's limit on a file that a nuspec declares. Only so much of it is kept, and one byte more."""
MCP_FILE = ".mcp/server.json"
_WHEEL_FILE = r"[^/]+\.dist-info/WHEEL"
_METADATA_FILE = r"[^/]+\.dist-info/METADATA"
_NUSPEC = r"(?i)[^/]+\.nuspec"
# These read what email.parser does, which is slow to import. The headers end at the first line of another form.
_HEADERS = re.compile(r"\A(?:(?:From |[!-9;-~]*:|[\t ]).*\n?)*+")
_FIELD = re.compile(r"^([!-9;-~]+):(.*(?:\n[\t ].*)*+)", re.MULTILINE)


def kind_of(archive: Archive, name: str) -> str:
    """Return a zip archive's kind, such as "wheel" or "nuget", from its file name or else from its members."""
    if kind := kind_by_suffix(name):
        return kind.name
    if _read_matching_member(archive, _WHEEL_FILE):
        return "wheel"
    return "nuget" if _read_matching_member(archive, _NUSPEC) else "archive"


def _read_matching_member(archive: Archive, pattern: str) -> bytes | None:
    wanted = re.compile(pattern)
    return next((archive.read(member) for member in archive.members if wanted.fullmatch(member.filename)), None)


def _fields(content: bytes | None) -> dict[str, tuple[str, ...]]:
    """Parse a METADATA, WHEEL or PKG-INFO file into each field's values, by its name in lower case.

    Whitespace is collapsed, and None counts as an empty file.
    """
    text = re.sub(r"\r\n?", "\n", (content or b"").decode(errors="replace"))
    fields: dict[str, list[str]] = {}
    for name, value in _FIELD.findall(_HEADERS.findall(text)[0]):
        fields.setdefault(name.lower(), []).append(" ".join(value.split()))
    return {name: tuple(values) for name, values in fields.items()}


def _python_metadata(source: bytes, name: str = "", version: str = "") -> Metadata:
    """Parse a METADATA or PKG-INFO file. `name` and `version` stand in for those that it lacks."""
    core = _fields(source)
    stated = (core.get("name", [name])[0], core.get("version", [version])[0])
    return Metadata(*stated, requires=core.get("requires-dist", ()), core=core, source=source)


def of_wheel(archive: Archive, file_name: str) -> Metadata:
    source = _read_matching_member(archive, _METADATA_FILE) or b""
    wheel = _fields(_read_matching_member(archive, _WHEEL_FILE))
    try:
        _, number, _, parsed = parse_wheel_name(file_name)
        version = str(number)
        tags = {tag.platform for tag in parsed}
    except InvalidWheelFilename:
        version = ""
        tags = set()
    # A browser's "name (1).whl" spoils the last tag, and the WHEEL file still has it.
    if not tags or not all(re.fullmatch(r"\w+", tag) for tag in tags):
        tags = {part for tag in wheel.get("tag", ()) for part in tag.rpartition("-")[2].split(".")}
    files = {"entry_points.txt": _read_matching_member(archive, r"[^/]+\.dist-info/entry_points\.txt") or b""}
    files |= {name: _read_matching_member(archive, rf"[^/]+\.dist-info/{name}") or b"" for name in (MERGED, MEMBER)}
    described = _python_metadata(source, file_name.partition("-")[0], version)
    return replace(described, tags=tuple(sorted(tags)), wheel=wheel, files=files)


def nuspec_metadata(nuspec: bytes) -> "Element":
    """Return a nuspec's <metadata> element without namespaces, or an empty one. Raise MalformedError for bad XML."""
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(nuspec)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"damaged: its nuspec is not valid XML ({error})") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return next(root.iterfind("metadata"), ElementTree.Element("metadata"))


def declared_path(element: "Element") -> str | None:
    """Return the member that a nuspec's element declares as the icon, the readme or the licence file, or None."""
    if element.tag in ("icon", "readme") or (element.tag, element.get("type", "").lower()) == ("license", "file"):
        text = element.text or ""
        return re.sub(r"^(\./)?/*", "", (text.strip() if element.tag == "license" else text).replace("\\", "/"))
    return None


def _start_of(archive: Archive, member: ZipInfo) -> bytes:
    content = b""
    for chunk in archive.chunks(member):
        if len(content := content + chunk) > LARGEST_KEPT:
            break
    return content[: LARGEST_KEPT + 1]


def of_nuget(archive: Archive) -> Metadata | None:
    if (nuspec := _read_matching_member(archive, _NUSPEC)) is None:
        return None
    root = nuspec_metadata(nuspec)
    dependencies = dict.fromkeys((e.get("id", ""), e.get("version", "")) for e in root.iter("dependency"))
    name, version = (root.findtext(key, "").strip() for key in ("id", "version"))
    core: dict[str, tuple[str, ...]] = {e.tag.lower(): ((e.text or "").strip(),) for e in root}
    if root.find("license[@type='file']") is not None:
        core["license-file"] = core["license"]
    members = {unquote(member.filename).replace("\\", "/"): member for member in archive.members}
    # The first of each is enough, so that a nuspec cannot have every member kept in memory.
    declared = [declared_path(e) for tag in ("icon", "readme", "license") for e in root.findall(tag)[:1]]
    files = {path: _start_of(archive, members[path]) for path in (*declared, MCP_FILE) if path and path in members}
    return Metadata(name, version, dependencies=tuple(dependencies), core=core, source=nuspec, files=files)


def read_sdist(file: Path, sought: Mapping[bytes, str] | None = None) -> Artifact:
    """Return the facts about an sdist: its metadata, members, Git LFS pointers, and the `sought` secrets that it holds.

    The file is read to its end, so that a truncated download is noticed. Raise MalformedError if it is damaged or past
    a limit.
    """
    import gzip
    import tarfile
    import zlib

    metadata = None
    members = []
    unpacked = 0
    size = file.stat().st_size
    pointers = []
    encrypted = []
    leaked: set[Leak] = set()
    irregularity = None
    limit = min(MAX_UNPACKED, max(RATIO_APPLIES_FROM, size * MAX_RATIO))
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                members.append(member.name)
                unpacked = member.offset_data + member.size
                if len(members) > MAX_MEMBERS:
                    raise MalformedError(f"it is past the limit of {MAX_MEMBERS:,} members")
                if unpacked > limit:
                    raise MalformedError(
                        f"{size:,} bytes unpack to over {limit:,}, past the limit on size or ratio ({MAX_RATIO}:1)"
                    )
                if member.issparse():
                    irregularity = f"{member.name} is stored as a sparse file"
                if not (content := archive.extractfile(member) if member.isfile() else None):
                    continue
                if re.fullmatch(r"[^/]+/PKG-INFO", member.name):
                    metadata = _python_metadata(start := content.read(16 << 20))
                else:
                    is_code = not member.issparse() and irregularities.is_scanned(member.name, member.size)
                    start = content.read() if is_code or member.size <= binaries.LARGEST_POINTER else b""
                    pointers += [member.name] if binaries.is_pointer(start) else []
                    encrypted += [member.name] if is_code and irregularities.is_encrypted(start) else []
                if sought:
                    chunks = chain([start], iter(partial(content.read, 1 << 20), b""))
                    pour(leaks.watching(chunks, member.name, sought, leaked), None, None)
            stream.read(1 << 20)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise MalformedError(f"cut short or damaged: not a valid .tar.gz ({error})") from error
    facts = Artifact(file, "sdist", size, metadata, tuple(members), unpacked_size=unpacked, irregularity=irregularity)
    return replace(facts, lfs_pointers=tuple(pointers), encrypted_code=tuple(encrypted), leaks=tuple(sorted(leaked)))
