"""Zip archives that are the same bytes each time."""

import io
import shutil
import time
import zipfile
from collections.abc import Iterable
from pathlib import Path

from shipway.child_environment import Role, child_environment


def write_zip(file: Path, members: Iterable[tuple[str, Path | bytes]]) -> None:
    """Write a zip archive with fixed timestamps and modes, so that the same members give the same bytes."""
    epoch = max(int(child_environment(Role.BUILD)["SOURCE_DATE_EPOCH"] or 0), 315532800)
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members:
            entry = zipfile.ZipInfo(name, time.gmtime(epoch)[:6])
            executable = isinstance(content, Path) and content.stat().st_mode & 0o100
            entry.compress_type = zipfile.ZIP_DEFLATED
            entry.create_system = 3
            entry.external_attr = (0o100755 if executable else 0o100644) << 16
            entry.file_size = content.stat().st_size if isinstance(content, Path) else len(content)
            with (
                content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source,
                archive.open(entry, "w") as target,
            ):
                shutil.copyfileobj(source, target, 1 << 20)


def unpack_zip(file: Path, folder: Path) -> None:
    """Extract a zip archive into `folder`, keeping each file's executable bit."""
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            path = Path(archive.extract(member, folder))
            if not member.is_dir():
                path.chmod(0o755 if member.external_attr >> 16 & 0o100 else 0o644)


def files_in(folder: Path) -> dict[str, Path]:
    """Return every file under `folder`, by its relative POSIX path, in sorted order."""
    return dict(sorted((path.relative_to(folder).as_posix(), path) for path in folder.rglob("*") if path.is_file()))
