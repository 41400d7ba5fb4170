"""Where shipway's checksums and report go. A user's file of the usual name stays, and shipway's gets a prefix."""

import json
from collections.abc import Iterable
from pathlib import Path

from shipway import files
from shipway.pipeline.kinds import CHECKSUMS, MANIFEST, REPORT

_PREFIX = "shipway-"
_REPORT_MARK = b"<title>shipway: "


def report_file(folder: Path) -> Path:
    """Return the path for shipway's HTML report. Its name gets a prefix if a user's file has the usual one."""
    usual = folder / REPORT
    if not usual.exists():
        return usual
    with usual.open("rb") as stream:
        return usual if _REPORT_MARK in stream.read(1024) else folder / f"{_PREFIX}{REPORT}"


def write_checksums(folder: Path, hashes: Iterable[tuple[str, str]]) -> None:
    """Write the checksum file from pairs of hash and file name.

    Its name gets a prefix if a user's file has the usual one. Call this before the manifest is replaced, since the old
    manifest shows whether an existing file is shipway's.
    """
    usual = folder / CHECKSUMS
    listing = _listing(hashes)
    is_ours = not usual.exists() or usual.read_bytes().decode(errors="replace") in (listing, _earlier_listing(folder))
    files.write_text(usual if is_ours else folder / f"{_PREFIX}{CHECKSUMS}", listing)


def _listing(hashes: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{value}  {name}\n" for value, name in hashes)


def _earlier_listing(folder: Path) -> str | None:
    if not (folder / MANIFEST).exists():
        return None
    return _listing((row["sha256"], row["name"]) for row in json.loads((folder / MANIFEST).read_bytes())["files"])
