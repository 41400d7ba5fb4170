"""Spread inspection tasks over this process and its worker processes."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import chain, islice
from typing import Any

from shipway.inspect.helpers import Helper, cores
from shipway.inspect.machine.screen import Mapper
from shipway.inspect.tasks import Result, Task

_MAX_THREADS = 4
_FEWEST_CHUNKS = 16


@contextmanager
def _threaded_map() -> Iterator[Mapper]:
    """Yield a function like `map` that uses a thread pool for long inputs, or `map` itself on one or two cores."""
    if cores() <= 2:
        # The other core has work of its own.
        yield map
        return
    with ThreadPoolExecutor(min(cores() - 1, _MAX_THREADS)) as pool:

        def mapper(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterable[Any]:
            """Apply a function to each chunk, in the thread pool if there are many chunks."""
            chunks = list(chunks)
            return pool.map(function, chunks) if len(chunks) > _FEWEST_CHUNKS else map(function, chunks)

        try:
            yield mapper
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(tasks: Sequence[Task], helpers: list[Helper], advance: Callable[[Task, int], None]) -> list[Result]:
    """Run all tasks, in this process and in the worker processes, and return their results in order.

    `advance` is told how many bytes of a task's file have been read since the last call.
    """
    # The largest task goes first, because it decides when the work ends.
    pending = deque(sorted(range(len(tasks)), key=lambda number: -tasks[number].unpacked))
    results: dict[int, Result] = {}

    def run_here(number: int, mapper: Mapper) -> None:
        """Run one task in this process, store its result and report its progress."""
        task = tasks[number]
        told = 0

        def tell(size: int) -> None:
            nonlocal told
            told += size
            advance(task, size)

        results[number] = task.run(mapper, tell)
        advance(task, task.stored - told)

    def run_there(helper: Helper) -> None:
        """Hand pending tasks to a worker process, one at a time, until none is left."""
        for number in _pop_until_empty(pending):
            results[number] = helper.ask(tasks[number])
            advance(tasks[number], tasks[number].stored)

    first = list(islice(_pop_until_empty(pending), 1))
    for helper in helpers:
        helper.when_ready(run_there)
    with _threaded_map() as mapper:
        for number in chain(first, _pop_until_empty(pending)):
            run_here(number, mapper)
        for helper in helpers:
            helper.finish()
        # A task that failed in a worker process is run again in this one, so that its error is raised here.
        for number in range(len(tasks)):
            if number not in results:
                run_here(number, mapper)
    return [results[number] for number in range(len(tasks))]


def _pop_until_empty(pending: deque[int]) -> Iterator[int]:
    """Pop and yield items from the front of a queue that other threads share, until it is empty."""
    with suppress(IndexError):
        while True:
            yield pending.popleft()


def serve() -> None:
    """Run a worker process's main loop: read pickled tasks from standard input, and write their results to output.

    The first reply only says that the worker is ready. The process ends when its input does.
    """
    requests = sys.stdin.buffer
    replies = sys.stdout.buffer
    sys.stdout = sys.stderr
    # The parent is still listing the archives, so there is time to import what most packages need.
    for module in ("formats.elf", "machine.x86", "cpu.x86", "cpu.startup"):
        import_module(f"shipway.inspect.{module}")
    reply: object = True
    with _threaded_map() as mapper:
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = pickle.load(requests).run(mapper, lambda size: None)
