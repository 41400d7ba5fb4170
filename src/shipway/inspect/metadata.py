"""What a package says about itself."""

import gzip
import re
import tarfile
import zlib
from email.parser import BytesHeaderParser
from pathlib import Path
from xml.etree import ElementTree

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from shipway.inspect.archives import MAX_MEMBERS, MAX_UNPACKED, Archive
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Metadata
from shipway.pipeline.kinds import kind_by_suffix

_WHEEL_FILE, _METADATA_FILE, _NUSPEC = r"[^/]+\.dist-info/WHEEL", r"[^/]+\.dist-info/METADATA", r"[^/]+\.nuspec"


def kind_of(archive: Archive, name: str) -> str:
    if kind := kind_by_suffix(name):
        return kind.name
    if _member(archive, _WHEEL_FILE):
        return "wheel"
    return "nuget" if _member(archive, _NUSPEC) else "archive"


def _member(archive: Archive, pattern: str) -> bytes | None:
    wanted = re.compile(pattern)
    return next((archive.read(member) for member in archive.members if wanted.fullmatch(member.filename)), None)


def of_wheel(archive: Archive, file_name: str) -> Metadata:
    core, wheel = (BytesHeaderParser().parsebytes(_member(archive, p) or b"") for p in (_METADATA_FILE, _WHEEL_FILE))
    try:
        _, version, _, parsed = parse_wheel_filename(file_name)
        fallback, tags = (file_name.partition("-")[0], str(version)), {tag.platform for tag in parsed}
    except InvalidWheelFilename:
        fallback, tags = (file_name.partition("-")[0], ""), set()
    # A browser's "name (1).whl" spoils the last tag, and the WHEEL file still has it.
    if not tags or not all(re.fullmatch(r"\w+", tag) for tag in tags):
        tags = {part for tag in wheel.get_all("Tag", []) for part in str(tag).strip().rpartition("-")[2].split(".")}
    return Metadata(
        name=str(core.get("Name", fallback[0])).strip(),
        version=str(core.get("Version", fallback[1])).strip(),
        tags=tuple(sorted(tags)),
        requires=tuple(map(str, core.get_all("Requires-Dist", []))),
        generator=str(wheel.get("Generator", "")) or None,
    )


def of_nuget(archive: Archive) -> Metadata | None:
    if (nuspec := _member(archive, _NUSPEC)) is None:
        return None
    try:
        root = ElementTree.fromstring(nuspec)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"damaged: its nuspec is not valid XML ({error})") from error
    dependencies = ((e.get("id", ""), e.get("version", "")) for e in root.iterfind(".//{*}dependency"))
    name, version = (root.findtext(f"{{*}}metadata/{{*}}{key}", "").strip() for key in ("id", "version"))
    return Metadata(name, version, dependencies=tuple(dict.fromkeys(dependencies)))


def of_sdist(file: Path) -> Metadata | None:
    """Reads to the end, so that a cut download is noticed."""
    metadata = None
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for count, member in enumerate(archive):
                if count > MAX_MEMBERS or member.offset_data + member.size > MAX_UNPACKED:
                    raise MalformedError(f"it is past the limit of {MAX_MEMBERS:,} members or {MAX_UNPACKED:,} bytes")
                if re.fullmatch(r"[^/]+/PKG-INFO", member.name) and member.isfile():
                    content = archive.extractfile(member)
                    core = BytesHeaderParser().parsebytes(content.read(16 << 20) if content else b"")
                    requires = tuple(map(str, core.get_all("Requires-Dist", [])))
                    metadata = Metadata(str(core.get("Name", "")), str(core.get("Version", "")), requires=requires)
            stream.read(1 << 20)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise MalformedError(f"cut short or damaged: not a valid .tar.gz ({error})") from error
    return metadata
