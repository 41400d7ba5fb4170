"""Keep a member's content while it is inspected, and hash it on the way.

Storing a large member takes about half as long as unpacking it, and hashing it can take longer. So each has a thread.
"""

import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

from shipway.files import with_path_in_errors
from shipway.inspect.blob import Blob

Consumer = Callable[[bytes], object]
_IN_MEMORY = 16 << 20
_CHUNKS_IN_FLIGHT = 8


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
        lock = threading.Lock()
        hashing = ThreadPoolExecutor(1)
        hashed: list[Future[object]] = []

        def append(chunk: bytes) -> None:
            """Write a chunk. The hash is fed from the file, so it can fall behind at no cost in memory."""
            with lock:
                stored = Blob(file, len(chunk), file.seek(0, os.SEEK_END), lock)
                file.write(chunk)
                file.flush()
            if hasher:
                hashed.append(hashing.submit(lambda: hasher(stored.read(0, stored.size))))

        try:
            pour(chunks, size, append)
            yield Blob(file, os.fstat(file.fileno()).st_size, 0, lock)
            for part in hashed:
                part.result()
        finally:
            hashing.shutdown(cancel_futures=True)


def _fits_in_memory(size: int | None) -> bool:
    return size is not None and size <= _IN_MEMORY
