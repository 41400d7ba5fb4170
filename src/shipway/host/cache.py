"""The cache folder, with finished cells and shared tools, and the locks that keep other runs out of a folder."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

import shipway
from shipway import files
from shipway.errors import BuildError, UsageError
from shipway.host.processes import Log, check_stopping
from shipway.host.virtual_environments import contents_digest, python_in

_READY_MARKER = ".shipway-ready"
_KEPT_MARKER = ".shipway-kept"


def root() -> Path:
    return Path(os.environ.get("SHIPWAY_CACHE_DIR") or user_cache_path("shipway", appauthor=False)).resolve()


@cache
def own_code() -> str:
    """Return a digest of shipway's own installed files.

    It is part of every cache key, because shipway can change without a new version when it is installed from git or run
    from a checkout.
    """
    package = Path(shipway.__file__).parent
    own = sorted(file for file in package.rglob("*") if file.is_file() and "__pycache__" not in file.parts)
    return files.digest({file.relative_to(package).as_posix(): files.sha256(file) for file in own})


def work_root() -> Path:
    """Create and return the temporary folder that holds all workspaces.

    It is outside the cache, so that a build's paths do not depend on where the cache is.
    """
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


def locked(name: str, log: Log, folder: Path | None = None, title: str = "") -> AbstractContextManager[None]:
    """Return a context manager that holds the file lock of this name, in `folder` or else in the cache.

    A task that waits for the lock shows `title`, or else the name.
    """
    return holding((folder or root()) / "locks" / f"{files.digest(name)[:24]}.lock", title or name, log)


def is_prepared(name: str) -> bool:
    return (root() / "tools" / name / _READY_MARKER).exists()


def prepared(name: str, log: Log, prepare: Callable[[Path], object], title: str = "") -> Path:
    """Return a tool's folder in the cache, calling `prepare` to fill it the first time or if it was left half made.

    A task that has to wait for another one to prepare it says that it waits for `title`.
    """
    folder = root() / "tools" / name
    if not is_prepared(name):
        with locked(f"the set-up of {name}", log, title=title):
            if not is_prepared(name):
                files.remove_tree(folder)
                folder.parent.mkdir(parents=True, exist_ok=True)
                prepare(folder)
                (folder / _READY_MARKER).touch()
    return folder


def resolved(name: str, log: Log, install: Callable[[Path], object], since: float, title: str = "") -> Path:
    """Return a cached folder of packages whose versions were resolved after the time `since`.

    If there is none, `install` fills a new folder, which is then named after what it holds. So an unchanged result
    keeps its path, and a changed one leaves the folder alone that another run may be using.
    """
    pointer = root() / "tools" / f"{name}.json"
    new = pointer.with_name(f"{name}.new")

    def keep(folder: Path) -> None:
        new.rename(folder)
        # As pip does, since a user can forbid Python to write the bytecode later. Not every file need compile.
        if (folder / "pyvenv.cfg").exists():
            with suppress(BuildError):
                log.run([python_in(folder), "-m", "compileall", "-qq", *folder.glob("[Ll]ib/**/site-packages")])

    with locked(f"the set-up of {name}", log, title=title):
        with suppress(FileNotFoundError):
            current, moment = json.loads(pointer.read_bytes())
            if moment >= since and is_prepared(current):
                return pointer.with_name(current)
        files.remove_tree(new)
        new.mkdir(parents=True)
        install(new)
        current = f"{name}-{contents_digest(new)[:8]}"
        prepared(current, log, keep)
        files.remove_tree(new)
        files.write_text(pointer, json.dumps([current, time.time()]))
        return pointer.with_name(current)


@contextmanager
def workspace(folder: Path, log: Log, kept_for: str | None = None) -> Iterator[bool]:
    """Lock and empty a build's work folder, and delete it afterwards unless `keep_workspace` marked it.

    A folder that was kept for the cache key `kept_for` is not emptied. The yielded value says whether that is so.
    """
    mark = folder / _KEPT_MARKER
    with locked(f"another build of {folder.name}", log, folder.parent):
        is_kept = mark.is_file() and mark.read_text(encoding="utf-8") == kept_for
        if not is_kept:
            files.remove_tree(folder)
            folder.mkdir(parents=True)
        try:
            yield is_kept
        finally:
            # On Windows a virus scanner or a dying process can still hold a file. The next build clears the rest.
            with suppress(OSError):
                if not mark.exists():
                    files.remove_tree(folder)


def keep_workspace(folder: Path, key: str) -> None:
    """Mark a workspace, with its cache key, to be left in place until its cell is built again."""
    (folder / _KEPT_MARKER).write_text(key, encoding="utf-8")


def sizes() -> dict[str, int]:
    folders = (root() / name for name in ("cells", "compiled", "trials", "uploads", "downloads", "pythons", "tools"))
    return {f.name: sum(path.lstat().st_size for path in f.rglob("*") if not path.is_dir()) for f in folders}


def clean(tools: bool) -> None:
    """Delete the cache's contents, but keep the downloaded tools unless `tools` is true.

    Build environments always go. Only the folders that shipway makes are removed, whatever else SHIPWAY_CACHE_DIR
    holds.
    """
    for name in ("cells", "compiled", "trials", "uploads", "downloads", "pythons"):
        files.remove_tree(root() / name)
    if tools:
        files.remove_tree(root() / "tools")
    for environment in (*(root() / "tools").glob("build-*/"), *(root() / "tools").glob("against-*/")):
        files.remove_tree(environment)


@contextmanager
def holding(file: Path, what: str, log: Log) -> Iterator[None]:
    """Hold a file lock for the block, and wait for it if needed. The lock's file is removed afterwards.

    `what` completes the message "waiting for ...". The system releases the lock of a run that dies.
    """
    # `plan` takes no lock, and filelock is slow to import.
    from filelock import FileLock, Timeout

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    try:
        lock.acquire(timeout=1)
    except Timeout:
        log.step(f"waiting for {what}")
        # It ends the wait by raising, and not by returning True.
        lock.acquire(cancel_check=check_stopping)  # type: ignore[arg-type]
    try:
        yield
    finally:
        # filelock starts again if the file that it has locked is gone. On Windows it removes the file itself.
        with suppress(OSError):
            file.unlink()
        lock.release()
