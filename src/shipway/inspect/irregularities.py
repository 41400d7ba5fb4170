"""Find what is irregular in an archive's bytes, though installers accept it. The public indexes do not."""

import re
import struct
import time
import zipfile
from collections.abc import Iterator
from dataclasses import replace

from shipway.inspect.archives import Archive
from shipway.inspect.blob import Blob
from shipway.inspect.facts import Artifact

_LOCAL_HEADER = struct.Struct("<6xH10xIIHH")
_END_SIZE = 22
_SIZES_FOLLOW = 8
_IN_ZIP64 = 0xFFFFFFFF
_ZIP64_FIELD = 0x0001
_UNICODE_NAME_FIELD = 0x7075
_UNPRINTABLE = re.compile(rb"[\0-\x1f\x7f]")
# Written out in full, these marks would keep shipway itself off PyPI.
_ENCRYPTED = re.compile(rb"__pyarmor_(?:_\(__name__, __file__,|(?:enter|exit|assert|bcc)__)")
_ENCRYPTED_FILE = [b"---%s PYE FILE---" % word for word in (b"BEGIN", b"END")]
_LARGEST_SCANNED = 5 << 20


def added_to(artifact: Artifact, archive: Archive) -> Artifact:
    """Return a package's facts with its encrypted code, and with its first irregularity, as repacking mends all."""
    if archive.directory and artifact.kind == "wheel":
        code = (member for member in archive.members if is_scanned(member.filename, member.file_size))
        encrypted = tuple(member.filename for member in code if is_encrypted(archive.read(member)))
        irregularity = next(_of_wheel(archive.blob, archive.directory), None)
        return replace(artifact, irregularity=irregularity, encrypted_code=encrypted)
    if archive.directory and artifact.kind in ("nuget", "nuget-symbols"):
        return replace(artifact, irregularity=next(_of_nuget(archive.directory), None))
    return artifact


def _of_wheel(blob: Blob, directory: zipfile.ZipFile) -> Iterator[str]:
    """Yield each way in which a zip archive, read as a stream, could differ from what its directory says."""
    at = 0
    for info in sorted(directory.infolist(), key=lambda info: info.header_offset):
        name = info.orig_filename.encode()
        header = blob.peek(info.header_offset, _LOCAL_HEADER.size + len(name)).ljust(_LOCAL_HEADER.size)
        flags, packed, size, name_size, extra_size = _LOCAL_HEADER.unpack_from(header)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield f"{info.filename} is neither stored nor deflated"
        if flags & _SIZES_FOLLOW:
            yield f"{info.filename} has a data descriptor, as in an archive that was written to a pipe"
        elif packed not in (info.compress_size, _IN_ZIP64) or size not in (info.file_size, _IN_ZIP64):
            yield f"the header of {info.filename} disagrees with the zip directory"
        if header[_LOCAL_HEADER.size :] != name or name_size != len(name) or _UNPRINTABLE.search(name):
            yield f"the name {info.orig_filename!r} is not stored as printable UTF-8"
        if extra_size and not _is_sound(blob.peek(info.header_offset + len(header), extra_size), info):
            yield f"the header of {info.filename} has a malformed or repeated extra field"
        if info.comment:
            yield f"{info.filename} has a comment in the zip directory"
        if info.header_offset != at:
            yield f"stray bytes lie before {info.filename}"
        at = info.header_offset + _LOCAL_HEADER.size + name_size + extra_size + info.compress_size
    if at != directory.start_dir or blob.peek(blob.size - _END_SIZE - len(directory.comment), 4) != b"PK\5\6":
        yield "stray bytes follow its last member or its zip directory"


def _is_sound(extra: bytes, info: zipfile.ZipInfo) -> bool:
    """Return whether a header's extra fields fill their space, with at most one Zip64 field and one printable name."""
    fields: dict[int, bytes] = {}
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        if len(extra) < 4 + size or (kind in fields and kind in (_ZIP64_FIELD, _UNICODE_NAME_FIELD)):
            return False
        fields[kind] = extra[4 : 4 + size]
        extra = extra[4 + size :]
    sizes = fields.get(_ZIP64_FIELD, b"")
    agrees = len(sizes) in (0, 8, 16, 24, 28) and struct.pack("<QQ", info.file_size, info.compress_size).startswith(
        sizes[:16]
    )
    # The name follows a version and a checksum.
    return agrees and not extra and not _UNPRINTABLE.search(fields.get(_UNICODE_NAME_FIELD, b"")[5:])


def _of_nuget(directory: zipfile.ZipFile) -> Iterator[str]:
    """Yield a cause for each member that is dated over a day ahead, or has two backslashes in a row in its name."""
    tomorrow = time.gmtime(time.time() + 24 * 3600)[:6]
    for info in directory.infolist():
        if info.date_time > tomorrow:
            yield f"{info.filename} is dated in the future"
        if "\\\\" in info.orig_filename:
            yield f"the name {info.orig_filename} has two backslashes in a row"


def is_scanned(path: str, size: int) -> bool:
    return path.lower().endswith((".py", ".pye")) and size <= _LARGEST_SCANNED


def is_encrypted(code: bytes) -> bool:
    return _ENCRYPTED.search(code) is not None or all(mark in code for mark in _ENCRYPTED_FILE)
