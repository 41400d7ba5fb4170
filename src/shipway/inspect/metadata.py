"""What a package says about itself."""

import re
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from shipway.inspect import lfs
from shipway.inspect.archives import MAX_MEMBERS, MAX_RATIO, MAX_UNPACKED, RATIO_APPLIES_FROM, Archive
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Artifact, Metadata
from shipway.pipeline.kinds import kind_by_suffix

_WHEEL_FILE, _METADATA_FILE, _NUSPEC = r"[^/]+\.dist-info/WHEEL", r"[^/]+\.dist-info/METADATA", r"(?i)[^/]+\.nuspec"


def kind_of(archive: Archive, name: str) -> str:
    if kind := kind_by_suffix(name):
        return kind.name
    if _member(archive, _WHEEL_FILE):
        return "wheel"
    return "nuget" if _member(archive, _NUSPEC) else "archive"


def _member(archive: Archive, pattern: str) -> bytes | None:
    wanted = re.compile(pattern)
    return next((archive.read(member) for member in archive.members if wanted.fullmatch(member.filename)), None)


def _fields(core: Message) -> dict[str, tuple[str, ...]]:
    fields: dict[str, list[str]] = {}
    for name, value in core.items():
        fields.setdefault(name.lower(), []).append(" ".join(str(value).split()))
    return {name: tuple(values) for name, values in fields.items()}


def _headers(content: bytes | None) -> Message:
    return HeaderParser().parsestr((content or b"").decode(errors="replace"))


def of_wheel(archive: Archive, file_name: str) -> Metadata:
    core, wheel = (_headers(_member(archive, p)) for p in (_METADATA_FILE, _WHEEL_FILE))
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
        core=_fields(core),
        wheel=_fields(wheel),
    )


def of_nuget(archive: Archive) -> Metadata | None:
    if (nuspec := _member(archive, _NUSPEC)) is None:
        return None
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(nuspec)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise MalformedError(f"damaged: its nuspec is not valid XML ({error})") from error
    dependencies = ((e.get("id", ""), e.get("version", "")) for e in root.iterfind(".//{*}dependency"))
    name, version = (root.findtext(f"{{*}}metadata/{{*}}{key}", "").strip() for key in ("id", "version"))
    core: dict[str, tuple[str, ...]] = {
        e.tag.rpartition("}")[2].lower(): ((e.text or "").strip(),) for e in root.iterfind("{*}metadata/*")
    }
    if root.find("{*}metadata/{*}license[@type='file']") is not None:
        core["license-file"] = core["license"]
    return Metadata(name, version, dependencies=tuple(dict.fromkeys(dependencies)), core=core)


def read_sdist(file: Path) -> Artifact:
    """Reads to the end, so that a cut download is noticed."""
    import gzip
    import tarfile
    import zlib

    metadata, members, unpacked, size = None, [], 0, file.stat().st_size
    pointers = []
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
                if re.fullmatch(r"[^/]+/PKG-INFO", member.name) and (
                    content := member.isfile() and archive.extractfile(member)
                ):
                    core = _headers(content.read(16 << 20))
                    requires = tuple(map(str, core.get_all("Requires-Dist", [])))
                    name, version = str(core.get("Name", "")), str(core.get("Version", ""))
                    metadata = Metadata(name, version, requires=requires, core=_fields(core))
                elif member.isfile() and member.size <= lfs.LARGEST_POINTER and (small := archive.extractfile(member)):
                    pointers += [member.name] if lfs.is_pointer(small.read()) else []
            stream.read(1 << 20)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise MalformedError(f"cut short or damaged: not a valid .tar.gz ({error})") from error
    return Artifact(file, "sdist", size, metadata, tuple(members), unpacked_size=unpacked, lfs_pointers=tuple(pointers))
