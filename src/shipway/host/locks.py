"""File locks, which keep other threads and other shipway runs out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shipway.host.processes import Log, check_stopping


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
