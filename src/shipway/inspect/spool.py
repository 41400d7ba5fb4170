"""Keep a member's content while it is inspected, and hash it on the way.

Storing a large member takes about half as long as unpacking it, and hashing it can take longer. So each has a thread.
"""

import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

from shipway.files import with_path_in_errors
from shipway.inspect.blob import Blob

Consumer = Callable[[bytes | memoryview], object]
_IN_MEMORY = 16 << 20
_CHUNKS_IN_FLIGHT = 8
_HASHED_AT_ONCE = 4 << 20


def pour(chunks: Iterable[bytes], size: int | None, consume: Consumer | None) -> None:
    """Exhaust `chunks`, and pass each one to `consume` if that is given.

    If `size` is large or unknown, `consume` runs in a second thread.
    """
    if consume is None:
        deque(chunks, maxlen=0)
    elif _fits_in_memory(size):
        for chunk in chunks:
            consume(chunk)
    else:
        with ThreadPoolExecutor(1) as thread:
            pending: deque[Future[object]] = deque()
            for chunk in chunks:
                pending.append(thread.submit(consume, chunk))
                if len(pending) > _CHUNKS_IN_FLIGHT:
                    pending.popleft().result()
            for rest in pending:
                rest.result()


@contextmanager
def spooled(chunks: Iterable[bytes], size: int | None, hasher: Consumer | None) -> Iterator[Blob]:
    """Collect the chunks in memory or, if they are large, in a temporary file, and yield them as a blob.

    By the end of the `with` block, `hasher` has been fed all of the content.
    """
    if _fits_in_memory(size):
        content = b"".join(chunks)
        if hasher:
            hasher(content)
        yield Blob.of(content)
        return
    # The file has no name, so it is gone however the process ends.
    with with_path_in_errors(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        spool = _Spool(file, hasher)
        try:
            pour(chunks, size, spool.append)
            yield spool.finish_writing()
            spool.finish_hashing()
        finally:
            spool.stop()


def _fits_in_memory(size: int | None) -> bool:
    return size is not None and size <= _IN_MEMORY


class _Spool:
    """A temporary file that a background thread hashes while it is written and inspected.

    The hash is fed from the file, so it can fall behind at no cost in memory, and catch up during inspection.
    """

    def __init__(self, file: IO[bytes], hasher: Consumer | None) -> None:
        self._file = file
        self._hasher = hasher
        self._lock = threading.Lock()
        self._size = self._given_to_hash = 0
        self._thread = ThreadPoolExecutor(1)
        self._hashed: list[Future[object]] = []

    def append(self, chunk: bytes | memoryview) -> None:
        """Write a chunk to the file, and queue the unhashed part for hashing once it is large enough."""
        with self._lock:
            self._size += self._file.write(chunk)
            self._file.flush()
        if self._size - self._given_to_hash >= _HASHED_AT_ONCE:
            self._hash_the_rest()

    def finish_writing(self) -> Blob:
        """Queue the rest of the file for hashing, and return the whole file as a blob."""
        self._hash_the_rest()
        return Blob(self._file, self._size, 0, self._lock)

    def _hash_the_rest(self) -> None:
        """Queue everything that was written since the last call for hashing in the background thread."""
        if hasher := self._hasher:
            rest = Blob(self._file, self._size - self._given_to_hash, self._given_to_hash, self._lock)
            self._hashed.append(self._thread.submit(lambda: hasher(rest.view())))
        self._given_to_hash = self._size

    def finish_hashing(self) -> None:
        """Wait until everything that was queued has been hashed."""
        for part in self._hashed:
            part.result()

    def stop(self) -> None:
        """Shut down the hashing thread, and cancel the work that it has not started."""
        self._thread.shutdown(cancel_futures=True)
