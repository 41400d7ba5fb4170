"""Write, copy and hash files. An interruption never leaves a half-written file."""

import errno
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def digest(value: Any) -> str:
    """Return the SHA-256, in hex, of a value's JSON form with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@contextmanager
def with_path_in_errors(place: Path | str) -> Iterator[None]:
    """Add the path to any OSError that lacks one. A failed write, as on a full disk, names no file by itself."""
    try:
        yield
    except OSError as error:
        if error.filename is None or error.errno == errno.ENOSPC:
            error.filename = str(place)
        raise


def describe_os_error(error: OSError) -> str:
    """Return a one-line message for an OSError, with its file name or, for a full disk, the places to check."""
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    if error.errno == errno.ENOSPC:
        return (
            f"{error.strerror}: look at standard output, the output folder, shipway's cache and {tempfile.gettempdir()}"
        )
    return str(error)


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """Yield a temporary path to write to, which atomically replaces `file` if the block succeeds."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with with_path_in_errors(file):
            yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    """Write a text file atomically, in UTF-8 with LF line endings."""
    with replacing(file) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def copy(source: Path, target: Path) -> None:
    """Copy a file's content atomically, creating the target's folder if needed."""
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def remove_tree(folder: Path) -> None:
    """Delete a folder and all that it holds, read-only files included. A missing folder is not an error."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Git, and some build tools, leave read-only files.
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


def matching(folder: Path, pattern: str) -> list[Path]:
    """Return the files in `folder` that match a glob pattern. A matching folder stands for all the files in it."""
    return sorted({file for path in folder.glob(pattern) for file in (path, *path.rglob("*")) if file.is_file()})
