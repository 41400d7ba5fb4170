import threading

import pytest

from shipway.host.processes import stopping
from shipway.release.scheduler import run_tasks

pytestmark = pytest.mark.quick


def test_a_task_gets_the_results_that_it_needs_at_any_depth():
    tasks = {"c": ["b", "built elsewhere"], "b": ["a"], "a": []}
    results = run_tasks(lambda name, needed: "".join([*needed.values(), name]), tasks, 1)
    assert results == {"c": "abc", "b": "ab", "a": "a"}


def test_a_task_does_not_wait_for_one_that_it_does_not_need():
    ran = threading.Event()
    work = {"slow": lambda: ran.wait(60), "a": lambda: True, "b": ran.set}
    assert run_tasks(lambda name, _: work[name](), {"slow": [], "a": [], "b": ["a"]}, 2)["slow"]


def test_an_exception_stops_the_run_and_not_the_next_one():
    seen = []
    work = {"slow": lambda: seen.append(stopping.wait(60)), "a": lambda: 1 / 0, "b": lambda: seen.append("b")}
    with pytest.raises(ZeroDivisionError):
        run_tasks(lambda name, _: work[name](), {"slow": [], "a": [], "b": ["a"]}, 2)
    assert (seen, stopping.is_set()) == ([True], False)
