"""Run tasks in parallel, each as soon as those that it needs are done."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Generic, TypeVar

from shipway.host.processes import Processes

T = TypeVar("T")
# On Windows, Ctrl-C gets through only between two waits.
_WAIT_SECONDS = 0.5


@dataclass(frozen=True)
class ScheduledTask(Generic[T]):
    """A piece of work, and the names of the tasks that have to finish before it."""

    work: Callable[[Mapping[str, T]], T]
    """The function to run. It is given the results of the tasks that it needs."""
    needs: Sequence[str] = ()
    """The names of the tasks to wait for. A name that is no task of the same run is ignored."""


def run_tasks(tasks: Mapping[str, ScheduledTask[T]], processes: Processes, jobs: int | None = None) -> dict[str, T]:
    """Run the tasks on up to `jobs` threads, each after those that it needs, and return their results by name.

    Ctrl-C, or an exception in a task, ends every process, and waits until each task has cleaned up.
    """
    needs = {name: [need for need in task.needs if need in tasks] for name, task in tasks.items()}
    graph = TopologicalSorter(needs)
    position = {name: number for number, name in enumerate(tasks)}
    graph.prepare()
    results: dict[str, T] = {}
    running: dict[Future[T], str] = {}
    with ThreadPoolExecutor(jobs or os.cpu_count() or 1) as pool:
        try:
            while graph.is_active():
                for name in sorted(graph.get_ready(), key=position.__getitem__):
                    running[pool.submit(tasks[name].work, {need: results[need] for need in needs[name]})] = name
                for future in wait(running, _WAIT_SECONDS, FIRST_COMPLETED).done:
                    name = running.pop(future)
                    results[name] = future.result()
                    graph.done(name)
        except BaseException:
            processes.stop()
            pool.shutdown(cancel_futures=True)
            raise
    return {name: results[name] for name in tasks}
