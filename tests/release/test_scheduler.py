import threading

import pytest

from shipway.host.processes import Processes
from shipway.release.scheduler import ScheduledTask, run_tasks

pytestmark = pytest.mark.quick


def test_a_task_gets_the_results_that_it_needs_at_any_depth():
    tasks = {
        "c": ScheduledTask(lambda needed: needed["b"] + "c", ["b", "built elsewhere"]),
        "b": ScheduledTask(lambda needed: needed["a"] + "b", ["a"]),
        "a": ScheduledTask(lambda needed: "a"),
    }
    assert run_tasks(tasks, Processes(), 1) == {"c": "abc", "b": "ab", "a": "a"}


def test_a_task_does_not_wait_for_one_that_it_does_not_need():
    ran = threading.Event()
    tasks = {
        "slow": ScheduledTask(lambda _: ran.wait(60)),
        "a": ScheduledTask(lambda _: True),
        "b": ScheduledTask(lambda _: ran.set(), ["a"]),
    }
    assert run_tasks(tasks, Processes(), 2)["slow"]


def test_an_exception_stops_the_run():
    processes, ran = Processes(), []
    with pytest.raises(ZeroDivisionError):
        run_tasks({"a": ScheduledTask(lambda _: 1 / 0), "b": ScheduledTask(ran.append, ["a"])}, processes)
    assert (processes.stopped.is_set(), ran) == (True, [])
