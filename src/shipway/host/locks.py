"""File locks, which keep other threads and other shipway runs out of a folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shipway.host.processes import Log, check_stopping


@contextmanager
def holding(file: Path, what: str, log: Log) -> Iterator[None]:
    """Hold a file lock for the block, and wait for it if needed.

    `what` completes the message "waiting for ...". The system releases the lock of a run that dies.
    """
    # `plan` takes no lock, and filelock is slow to import.
    from filelock import FileLock, Timeout

    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file)
    announced = False
    while True:
        try:
            lock.acquire(timeout=1)
            break
        except Timeout:
            check_stopping()
            if not announced:
                log.step(f"waiting for {what}")
            announced = True
    try:
        yield
    finally:
        lock.release()


@contextmanager
def holding_without_a_trace(file: Path, what: str, log: Log) -> Iterator[None]:
    """Hold a lock whose file is removed afterwards, for a folder that belongs to the user."""
    file.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with file.open("ab") as opened, holding(file, what, log):
            # The run that held the lock may have removed this file, and a third run may hold a new one.
            if not (file.exists() and os.path.samestat(os.fstat(opened.fileno()), file.stat())):
                continue
            opened.close()
            try:
                yield
            finally:
                # Windows cannot remove a file that is open. There filelock does so as it releases the lock.
                with suppress(OSError):
                    file.unlink()
            return
