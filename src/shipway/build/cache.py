"""The cache folder: finished cells, and the tools and environments that builds share."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from shipway import files
from shipway.build.processes import Log
from shipway.errors import UsageError

_READY = ".shipway-ready"


def root() -> Path:
    return Path(os.environ.get("SHIPWAY_CACHE_DIR") or user_cache_path("shipway", appauthor=False)).resolve()


def _work_root() -> Path:
    """Outside the cache, so that a build's paths do not depend on where the cache is."""
    temporary = Path(tempfile.gettempdir()).resolve()
    if sys.platform == "win32":
        folder = temporary / "shipway-work"
        folder.mkdir(exist_ok=True)
    else:
        folder = temporary / f"shipway-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.is_symlink() or folder.stat().st_uid != os.getuid():
            raise UsageError(f"{folder} belongs to another user. Remove it, or set TMPDIR")
    return folder


@contextmanager
def locked(name: str, log: Log, folder: Path | None = None) -> Iterator[None]:
    """Keeps other threads and other runs out. The system lifts the lock of a run that dies."""
    locks = (folder or root()) / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    lock, announced = FileLock(locks / f"{files.digest(name)[:24]}.lock"), False
    while True:
        try:
            lock.acquire(timeout=1)
            break
        except Timeout:
            if log.processes.stopped.is_set():
                raise CancelledError from None
            if not announced:
                log.step(f"waiting for {name}")
            announced = True
    try:
        yield
    finally:
        lock.release()


def is_prepared(name: str) -> bool:
    return (root() / "tools" / name / _READY).exists()


def prepared(name: str, log: Log, prepare: Callable[[Path], object]) -> Path:
    """A tool's folder, made once. One that was left half made is made again."""
    folder = root() / "tools" / name
    if not is_prepared(name):
        with locked(f"the set-up of {name}", log):
            if not is_prepared(name):
                files.remove_tree(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                prepare(folder)
                (folder / _READY).touch()
    return folder


@contextmanager
def workspace(name: str, log: Log) -> Iterator[Path]:
    """An empty folder. Its path is the same each time, since compilers let paths into their output."""
    folder = _work_root() / name
    with locked(f"another build of {name}", log, folder.parent):
        files.remove_tree(folder)
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            # On Windows a virus scanner or a dying process can still hold a file. The next build clears the rest.
            with suppress(OSError):
                files.remove_tree(folder)


@dataclass
class Product:
    """What building one cell gave."""

    folder: Path
    hashes: dict[str, str] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def find_product(key: str) -> Product | None:
    folder = root() / "cells" / key
    try:
        product = Product(folder, **json.loads((folder / _READY).read_bytes()))
        return product if all(files.sha256(folder / n) == value for n, value in product.hashes.items()) else None
    except (OSError, ValueError, TypeError):
        return None


def keep_product(folder: Path, made: list[Path], tools: dict[str, str], notes: list[str]) -> Product:
    files.remove_tree(folder)
    for file in made:
        files.copy(file, folder / file.name)
    product = Product(folder, {file.name: files.sha256(file) for file in made}, tools, notes)
    files.write_text(folder / _READY, json.dumps({k: v for k, v in asdict(product).items() if k != "folder"}))
    return product


def sizes() -> dict[str, int]:
    folders = (root() / name for name in ("cells", "smoke", "pythons", "tools"))
    return {f.name: sum(path.lstat().st_size for path in f.rglob("*") if not path.is_dir()) for f in folders}


def clean(tools: bool) -> None:
    """Only the folders that shipway makes are removed, whatever else SHIPWAY_CACHE_DIR holds."""
    for name in ("cells", "smoke", "pythons", *(["tools"] * tools)):
        files.remove_tree(root() / name)
    for environment in (root() / "tools").glob("build-*"):
        files.remove_tree(environment)
