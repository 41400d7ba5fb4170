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
from typing import Any

from shipway import secrets
from shipway.inspect.machine.screen import Mapper
from shipway.inspect.tasks import Result, Task

# Each process takes about 50 MB. Further cores screen the code of large binaries, in threads.
MAX_PROCESSES, _MAX_THREADS = 6, 4
# Starting a helper takes as long as inspecting this much.
_WORTH_A_HELPER = 12 << 20
_START = "import pickle, sys; sys.path = pickle.load(sys.stdin.buffer); import shipway.inspect.workers as w; w.serve()"


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def _threads() -> Iterator[Mapper]:
    with ThreadPoolExecutor(min(cores(), _MAX_THREADS)) as pool:

        def mapper(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterable[Any]:
            chunks = list(chunks)
            return pool.map(function, chunks) if len(chunks) > 32 else map(function, chunks)

        try:
            yield mapper
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(tasks: Sequence[Task], advance: Callable[[Task, int], None]) -> list[Result]:
    """`advance` is told how many bytes of a task's file have been read since the last call."""
    # The largest first, as it decides when the work ends.
    pending = deque(sorted(range(len(tasks)), key=lambda number: -tasks[number].unpacked))
    beside_the_largest = sum(tasks[number].unpacked for number in list(pending)[1:])
    count = min(cores() - 1, MAX_PROCESSES - 1, len(tasks) - 1, beside_the_largest // _WORTH_A_HELPER)
    results: dict[int, Result] = {}
    helpers: list[_Helper] = []

    def run_here(number: int, mapper: Mapper) -> None:
        task, told = tasks[number], 0

        def tell(size: int) -> None:
            nonlocal told
            told += size
            advance(task, size)

        results[number] = task.run(mapper, tell)
        advance(task, task.stored - told)

    try:
        with suppress(OSError):
            helpers.extend(_Helper(tasks, pending, results, advance) for _ in range(count if sys.executable else 0))
        with _threads() as mapper:
            for number in _taken_from(pending):
                run_here(number, mapper)
            for helper in helpers:
                helper.finish()
            # What a helper failed at is done again here, so that its error is raised here.
            for number in range(len(tasks)):
                if number not in results:
                    run_here(number, mapper)
    finally:
        for helper in helpers:
            helper.stop()
    return [results[number] for number in range(len(tasks))]


def _taken_from(pending: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield pending.popleft()


class _Helper:
    def __init__(
        self,
        tasks: Sequence[Task],
        pending: deque[int],
        results: dict[int, Result],
        advance: Callable[[Task, int], None],
    ) -> None:
        self._tasks, self._pending, self._results, self._advance = tasks, pending, results, advance
        self._ready = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=secrets.environment_for_helpers() | {"OPENBLAS_NUM_THREADS": "1"},
        )
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def _ask(self, request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def _feed(self) -> None:
        with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._ready = self._ask(sys.path)
            for number in _taken_from(self._pending):
                task = self._tasks[number]
                self._results[number] = self._ask(task)
                self._advance(task, task.stored)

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
