"""Run tasks in parallel, each as soon as those that it needs are done."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from typing import TypeVar

from shipway.host.processes import stopping

T = TypeVar("T")
# On Windows, Ctrl-C gets through only between two waits.
_WAIT_SECONDS = 0.5


def run_tasks(
    work: Callable[[str, Mapping[str, T]], T], tasks: Mapping[str, Sequence[str]], jobs: int | None = None
) -> dict[str, T]:
    """Run tasks on up to `jobs` threads, each after those that it needs, and return their results by name.

    `tasks` has, for each task's name, the names that it needs. One that is no task of this run is ignored. `work` is
    given a task's name and the results that it needs. Ctrl-C, or an exception in a task, ends every process, and waits
    until each task has cleaned up.
    """
    needs = {name: [need for need in own if need in tasks] for name, own in tasks.items()}
    graph = TopologicalSorter(needs)
    position = {name: number for number, name in enumerate(tasks)}
    graph.prepare()
    results: dict[str, T] = {}
    running: dict[Future[T], str] = {}
    with ThreadPoolExecutor(jobs or os.cpu_count() or 1) as pool:
        try:
            while graph.is_active():
                for name in sorted(graph.get_ready(), key=position.__getitem__):
                    running[pool.submit(work, name, {need: results[need] for need in needs[name]})] = name
                for future in wait(running, _WAIT_SECONDS, FIRST_COMPLETED).done:
                    name = running.pop(future)
                    results[name] = future.result()
                    graph.done(name)
        except BaseException:
            stopping.set()
            pool.shutdown(cancel_futures=True)
            stopping.clear()
            raise
    return {name: results[name] for name in tasks}
