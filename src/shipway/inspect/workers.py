"""Spread inspection tasks over this process and its worker processes."""

import pickle
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import chain, islice

from shipway.inspect.helpers import Helper
from shipway.inspect.tasks import Result, Task


def run_all(
    tasks: Sequence[Task], helpers: list[Helper], progress: Callable[[str, float], None] | None
) -> list[Result]:
    """Run all tasks, in this process and in the worker processes, and return their results in order.

    After each task, `progress` is told its file's name, and the share of all bytes that has been read.
    """
    # The largest task goes first, because it decides when the work ends.
    pending = deque(sorted(range(len(tasks)), key=lambda number: -tasks[number].unpacked))
    results: dict[int, Result] = {}
    total = sum(task.stored for task in tasks)
    done = 0
    lock = threading.Lock()

    def work_through(numbers: Iterable[int], run: Callable[[Task], Result]) -> None:
        nonlocal done
        for number in numbers:
            results[number] = run(task := tasks[number])
            with lock:
                done += task.stored
                if progress and task.stored:
                    progress(task.outline.file.name, done / total)

    first = list(islice(_pop_until_empty(pending), 1))
    for helper in helpers:
        helper.when_ready(partial(work_through, _pop_until_empty(pending), helper.ask))
    work_through(chain(first, _pop_until_empty(pending)), Task.run)
    for helper in helpers:
        helper.finish()
    # A task that failed in a worker process is run again in this one, so that its error is raised here.
    work_through([number for number in range(len(tasks)) if number not in results], Task.run)
    return [results[number] for number in range(len(tasks))]


def _pop_until_empty(pending: deque[int]) -> Iterator[int]:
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
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        reply = pickle.load(requests).run()
