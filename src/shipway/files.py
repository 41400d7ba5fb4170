"""Writing and hashing files so that an interruption never leaves half of one."""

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
    """The hash of plain data."""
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
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    if error.errno == errno.ENOSPC:
        return (
            f"{error.strerror}: look at standard output, the output folder, shipway's cache and {tempfile.gettempdir()}"
        )
    return str(error)


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A temporary path that becomes `file` in one step, if all goes well."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".{file.name}.{os.getpid()}.partial")
    try:
        with with_path_in_errors(file):
            yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    with replacing(file) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def copy(source: Path, target: Path) -> None:
    with replacing(target) as partial:
        shutil.copyfile(source, partial)


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        # Git, and some build tools, leave read-only files.
        for path in (folder, *folder.rglob("*")):
            if not path.is_symlink():
                path.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)


def matching(folder: Path, pattern: str) -> list[Path]:
    """Return the files that a pattern names. A folder stands for all the files in it."""
    return sorted({file for path in folder.glob(pattern) for file in (path, *path.rglob("*")) if file.is_file()})
