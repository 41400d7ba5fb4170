"""Keep other threads and other runs out."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from shipway.host.processes import Log, end_orphans


@contextmanager
def holding(file: Path, what: str, log: Log) -> Iterator[None]:
    """`what` is what a second run is told that it waits for. The system lifts the lock of a run that dies."""
    file.parent.mkdir(parents=True, exist_ok=True)
    lock, announced = FileLock(file), False
    while True:
        try:
            lock.acquire(timeout=1)
            break
        except Timeout:
            if log.processes.stopped.is_set():
                raise CancelledError from None
            if not announced:
                log.step(f"waiting for {what}")
            announced = True
    # The commands of a run that died live on, and would write into what the lock guards.
    note = file.with_suffix(".running")
    try:
        end_orphans(note)
        log.orphan_notes.add(note)
        yield
    finally:
        log.orphan_notes.discard(note)
        note.unlink(missing_ok=True)
        lock.release()
