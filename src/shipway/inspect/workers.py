"""Spread tasks over this process and its helpers."""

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

_MAX_THREADS, _FEWEST_CHUNKS = 4, 16


@contextmanager
def _threads() -> Iterator[Mapper]:
    if cores() <= 2:
        # The other core has work of its own.
        yield map
        return
    with ThreadPoolExecutor(min(cores() - 1, _MAX_THREADS)) as pool:

        def mapper(function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterable[Any]:
            chunks = list(chunks)
            return pool.map(function, chunks) if len(chunks) > _FEWEST_CHUNKS else map(function, chunks)

        try:
            yield mapper
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(tasks: Sequence[Task], helpers: list[Helper], advance: Callable[[Task, int], None]) -> list[Result]:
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


def serve() -> None:
    """A helper's life. It ends with its input."""
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    # The other process is still listing the archives, and most packages need these.
    for module in ("formats.elf", "machine.x86", "cpu.x86", "cpu.startup"):
        import_module(f"shipway.inspect.{module}")
    reply: object = True
    with _threads() as mapper:
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            reply = pickle.load(requests).run(mapper, lambda size: None)
