"""Read the metadata of wheels, sdists and NuGet packages."""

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

_WHEEL_FILE = r"[^/]+\.dist-info/WHEEL"
_METADATA_FILE = r"[^/]+\.dist-info/METADATA"
_NUSPEC = r"(?i)[^/]+\.nuspec"


def kind_of(archive: Archive, name: str) -> str:
    """Return a zip archive's kind, such as "wheel" or "nuget", from its file name or else from its members."""
    if kind := kind_by_suffix(name):
        return kind.name
    if _read_matching_member(archive, _WHEEL_FILE):
        return "wheel"
    return "nuget" if _read_matching_member(archive, _NUSPEC) else "archive"


def _read_matching_member(archive: Archive, pattern: str) -> bytes | None:
    """Return the content of the first member whose whole path matches the regular expression, or None."""
    wanted = re.compile(pattern)
    return next((archive.read(member) for member in archive.members if wanted.fullmatch(member.filename)), None)


def _fields(core: Message) -> dict[str, tuple[str, ...]]:
    """Return the values of each metadata field, by its name in lower case, with whitespace collapsed."""
    fields: dict[str, list[str]] = {}
    for name, value in core.items():
        fields.setdefault(name.lower(), []).append(" ".join(str(value).split()))
    return {name: tuple(values) for name, values in fields.items()}


def _headers(content: bytes | None) -> Message:
    """Parse the email-style headers of a METADATA, WHEEL or PKG-INFO file. None counts as an empty file."""
    return HeaderParser().parsestr((content or b"").decode(errors="replace"))


def of_wheel(archive: Archive, file_name: str) -> Metadata:
    """Return a wheel's metadata, from its METADATA and WHEEL files and its file name."""
    core, wheel = (_headers(_read_matching_member(archive, p)) for p in (_METADATA_FILE, _WHEEL_FILE))
    try:
        _, version, _, parsed = parse_wheel_filename(file_name)
        fallback = (file_name.partition("-")[0], str(version))
        tags = {tag.platform for tag in parsed}
    except InvalidWheelFilename:
        fallback = (file_name.partition("-")[0], "")
        tags = set()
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
    """Return the metadata in a NuGet package's nuspec, or None if it has no nuspec."""
    if (nuspec := _read_matching_member(archive, _NUSPEC)) is None:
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
    """Return the facts about an sdist: its metadata, members and Git LFS pointers.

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
                    name = str(core.get("Name", ""))
                    version = str(core.get("Version", ""))
                    metadata = Metadata(name, version, requires=requires, core=_fields(core))
                elif member.isfile() and member.size <= lfs.LARGEST_POINTER and (small := archive.extractfile(member)):
                    pointers += [member.name] if lfs.is_pointer(small.read()) else []
            stream.read(1 << 20)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise MalformedError(f"cut short or damaged: not a valid .tar.gz ({error})") from error
    return Artifact(file, "sdist", size, metadata, tuple(members), unpacked_size=unpacked, lfs_pointers=tuple(pointers))
