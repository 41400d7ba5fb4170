"""Read and check a wheel's RECORD, which lists the hash and size that each member should have."""

import base64
import csv
import hashlib
import io
import re
from typing import Any, NamedTuple

from shipway.inspect.archives import Archive
from shipway.inspect.facts import RecordCheck

_RECORD = re.compile(r"[^/]+\.dist-info/RECORD")
_SIGNATURES = (".jws", ".p7s")
_STRONG_HASHES = {"sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"}
_LARGEST = 64 << 20


class Entry(NamedTuple):
    """The hash and size that RECORD lists for one member."""

    algorithm: str | None
    """The hash algorithm, or None if the entry has no hash that the format allows."""
    digest: str
    size: str


class Record(NamedTuple):
    """A parsed RECORD file: its entries by path, or the reason why it cannot be parsed."""

    path: str
    entries: dict[str, Entry]
    damage: str | None = None
    has_blank_lines: bool = False


def read(archive: Archive) -> Record | None:
    member = next((member for member in archive.members if _RECORD.fullmatch(member.filename)), None)
    if member is None:
        return None
    entries = {}
    try:
        text = archive.read(member, _LARGEST).decode()
        for row in filter(None, csv.reader(io.StringIO(text, newline=""))):
            if len(row) != 3:
                return Record(member.filename, {}, f'its line for "{row[0]}" does not have three fields')
            algorithm, _, digest = row[1].partition("=")
            strong = algorithm if algorithm in _STRONG_HASHES else None
            entries[row[0].replace("\\", "/")] = Entry(strong, digest.rstrip("="), row[2])
    except (UnicodeDecodeError, csv.Error) as error:
        return Record(member.filename, {}, f"it is not CSV in UTF-8 ({error})")
    return Record(member.filename, entries, has_blank_lines="" in text.splitlines())


def new_hash(entry: Entry | None) -> Any:
    """Return a new hashlib object for a RECORD entry's algorithm, or None if there is no usable hash to check."""
    return hashlib.new(entry.algorithm) if entry and entry.algorithm else None


def agrees(entry: Entry, digest: bytes, size: int) -> bool:
    """Return whether a member's digest and size match its RECORD entry. An entry may leave out the size."""
    return entry.digest == base64.urlsafe_b64encode(digest).decode().rstrip("=") and entry.size in ("", str(size))


def compare(record: Record, members: set[str], altered: list[str]) -> RecordCheck:
    """Return the paths on which a wheel's RECORD and its members disagree: unlisted, absent, altered or unhashed."""
    if record.damage:
        return RecordCheck(damage=record.damage)
    exempt = {record.path, *(record.path + suffix for suffix in _SIGNATURES)}
    files = {path: entry for path, entry in record.entries.items() if path not in exempt and not path.endswith("/")}
    return RecordCheck(
        unlisted=tuple(sorted(members - record.entries.keys() - exempt)),
        absent=tuple(sorted(files.keys() - members)),
        altered=tuple(sorted(altered)),
        unhashed=tuple(sorted(path for path, entry in files.items() if not entry.algorithm and path in members)),
        has_blank_lines=record.has_blank_lines,
    )
