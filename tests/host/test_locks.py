import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import pytest

from shipway.host.cache import holding
from shipway.host.processes import Log, stopping

pytestmark = pytest.mark.quick


def test_a_lock_has_one_holder_at_a_time_and_leaves_no_file(tmp_path):
    inside = []

    def hold(number):
        with holding(tmp_path / ".lock", "another run", Log()):
            inside.append(number)
            time.sleep(0.001)
            others = inside[:-1]
            inside.remove(number)
        return others

    with ThreadPoolExecutor(8) as pool:
        assert not any(pool.map(hold, range(200)))
    assert not any(tmp_path.iterdir())


def test_a_stopped_run_gives_up_waiting(tmp_path):
    def wait():
        with holding(tmp_path / ".lock", "another run", Log(report=lambda _: stopping.set())):
            pass

    try:
        with holding(tmp_path / ".lock", "another run", Log()), ThreadPoolExecutor() as pool:
            assert isinstance(pool.submit(wait).exception(), CancelledError)
    finally:
        stopping.clear()
