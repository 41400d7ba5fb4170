"""Spread tasks over this process and some helpers, as decoding holds the interpreter's lock.

multiprocessing would fork a program that may have threads, or import the caller's main module again.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from shipway import secrets
from shipway.inspect.machine.screen import Mapper
from shipway.inspect.tasks import Result, Task

# Each process takes about 50 MB. Further cores screen the code of large binaries, in threads.
MAX_PROCESSES, _MAX_THREADS = 6, 4
# Starting a helper takes as long as inspecting files of this size.
_WORTH_A_HELPER = 8 << 20
_START = (
    "import gc, sys; gc.set_threshold(100_000); sys.path = sys.argv[1:]; import shipway.inspect.workers as w; w.serve()"
)


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _threads() -> Iterator[Mapper]:
    if cores() <= 2:
        # The other core has work of its own.
        yield map
        return
    with ThreadPoolExecutor(min(cores() - 1, _MAX_THREADS)) as pool:

        def mapper(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterable[Any]:
            chunks = list(chunks)
            return pool.map(function, chunks) if len(chunks) > 32 else map(function, chunks)

        try:
            yield mapper
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def helpers_for(files: Sequence[Path]) -> Iterator[list["Helper"]]:
    """They start at once, and import what they need while this process lists the archives."""
    sizes = (file.stat().st_size for file in files if os.access(file, os.R_OK))
    count = min(cores() - 1, MAX_PROCESSES - 1, sum(sizes) // _WORTH_A_HELPER) if sys.executable else 0
    helpers: list[Helper] = []
    try:
        with suppress(OSError):
            helpers.extend(Helper() for _ in range(count))
        yield helpers
    finally:
        for helper in helpers:
            helper.stop()


def run_all(tasks: Sequence[Task], helpers: list["Helper"], advance: Callable[[Task, int], None]) -> list[Result]:
    """`advance` is told how many bytes of a task's file have been read since the last call."""
    # The largest first, as it decides when the work ends.
    pending = deque(sorted(range(len(tasks)), key=lambda number: -tasks[number].unpacked))
    results: dict[int, Result] = {}

    def run_here(number: int, mapper: Mapper) -> None:
        task, told = tasks[number], 0

        def tell(size: int) -> None:
            nonlocal told
            told += size
            advance(task, size)

        results[number] = task.run(mapper, tell)
        advance(task, task.stored - told)

    def run_there(helper: Helper) -> None:
        for number in _taken_from(pending):
            results[number] = helper.ask(tasks[number])
            advance(tasks[number], tasks[number].stored)

    first = list(islice(_taken_from(pending), 1))
    for helper in helpers:
        helper.when_ready(run_there)
    with _threads() as mapper:
        for number in chain(first, _taken_from(pending)):
            run_here(number, mapper)
        for helper in helpers:
            helper.finish()
        # What a helper failed at is done again here, so that its error is raised here.
        for number in range(len(tasks)):
            if number not in results:
                run_here(number, mapper)
    return [results[number] for number in range(len(tasks))]


def _taken_from(pending: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield pending.popleft()


class Helper:
    def __init__(self) -> None:
        self._ready, self._thread = False, threading.Thread()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=secrets.environment_for_helpers() | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, task: Task) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(task, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def when_ready(self, work: Callable[["Helper"], None]) -> None:
        def wait_and_work() -> None:
            assert self._process.stdout
            with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                self._ready = pickle.load(self._process.stdout)
                work(self)

        self._thread = threading.Thread(target=wait_and_work, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        if self._ready:
            self._thread.join()

    def stop(self) -> None:
        self._process.kill()
        # Behind a virtual environment's launcher on Windows, the helper itself ends when its input does.
        with suppress(OSError), self._process:
            pass


def serve() -> None:
    """A helper's life. It ends with its input."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    reply: object = True
    with _threads() as mapper:
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = pickle.load(requests).run(mapper, lambda size: None)
