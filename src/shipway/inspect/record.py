"""Read and check a wheel's RECORD, which lists the hash and size that each member should have."""

import base64
import csv
import io
import re
from typing import NamedTuple

from shipway.inspect.archives import Archive
from shipway.inspect.facts import RecordCheck

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_SIGNATURES = (".jws", ".p7s")
_STRONG_HASHES = {"sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"}
_LARGEST = 64 << 20


class Entry(NamedTuple):
    algorithm: str | None
    """The hash algorithm, or None if the entry has no hash that the format allows."""
    digest: str
    size: str


def read(archive: Archive, members: set[str]) -> tuple[dict[str, Entry], RecordCheck]:
    """Return RECORD's entries by path, and the paths on which it disagrees with the wheel's list of members."""
    record = next((member for member in archive.members if _RECORD.fullmatch(member.filename)), None)
    if record is None:
        return {}, RecordCheck()
    entries = {}
    try:
        text = archive.read(record, _LARGEST).decode()
        for row in filter(None, csv.reader(io.StringIO(text, newline=""))):
            if len(row) != 3:
                return {}, RecordCheck(damage=f'its line for "{row[0]}" does not have three fields')
            algorithm, _, digest = row[1].partition("=")
            strong = algorithm if algorithm in _STRONG_HASHES else None
            entries[row[0].replace("\\", "/")] = Entry(strong, digest.rstrip("="), row[2])
    except (UnicodeDecodeError, csv.Error) as error:
        return {}, RecordCheck(damage=f"it is not CSV in UTF-8 ({error})")
    exempt = {record.filename, *(record.filename + suffix for suffix in _SIGNATURES)}
    files = {path: entry for path, entry in entries.items() if path not in exempt and not path.endswith("/")}
    return entries, RecordCheck(
        unlisted=tuple(sorted(members - entries.keys() - exempt)),
        absent=tuple(sorted(files.keys() - members)),
        unhashed=tuple(sorted(path for path, entry in files.items() if not entry.algorithm and path in members)),
        has_blank_lines="" in text.splitlines(),
    )


def agrees(entry: Entry, digest: bytes, size: int) -> bool:
    """Return whether a member's digest and size match its RECORD entry. An entry may leave out the size."""
    return entry.digest == base64.urlsafe_b64encode(digest).decode().rstrip("=") and entry.size in ("", str(size))
