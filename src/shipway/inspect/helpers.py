"""Worker processes for inspection, which are needed because decoding holds the GIL.

This module imports little, so that the workers start early. multiprocessing would fork a program that may have threads,
or import the caller's main module again.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from shipway.internals import needless_imports

# Each process takes about 50 MB.
MAX_PROCESSES = 6
# Starting a worker process takes as long as inspecting files of this size.
_WORTH_A_HELPER = 8 << 20
_LARGEST_REUSED = 8 << 20
_START = (
    "import sys; sys.path = sys.argv[1:]; from shipway.inspect import helpers; helpers.tune_this_process(); "
    "from shipway.inspect import workers; workers.serve()"
)


def tune_this_process() -> None:
    """Tune numpy's threads, the garbage collector, malloc and imports to make inspection faster.

    Call this only in a process that does nothing but inspect, and before numpy is imported.
    """
    # numpy would start a thread for each core, and the gate does no linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most of a small wheel's time goes to imports, whose objects all stay alive, so collecting garbage is wasted.
    gc.set_threshold(100_000)
    # Once glibc has freed a block of this size, it reuses smaller ones, and does not fault their pages in anew.
    bytes(_LARGEST_REUSED)
    needless_imports.skip_for_inspection()


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def helpers_for(files: Sequence[Path]) -> Iterator[list["Helper"]]:
    """Start as many worker processes as the files' size is worth, yield them, and stop them afterwards.

    They start early, so that their imports overlap with ours.
    """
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


class Helper:
    """A worker process that runs inspection tasks. Tasks and results are pickled over its standard streams."""

    def __init__(self) -> None:
        from shipway.child_environment import child_environment

        self._ready = False
        self._thread = threading.Thread()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=child_environment(passed=["PYTHON*"]) | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, task: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(task, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def when_ready(self, work: Callable[[], None]) -> None:
        """Start a thread that waits until the worker process is ready, and then calls `work`.

        If the worker dies, the thread ends without an error.
        """

        def wait_and_work() -> None:
            assert self._process.stdout
            with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                self._ready = pickle.load(self._process.stdout)
                work()

        self._thread = threading.Thread(target=wait_and_work, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        """Wait for the work given to `when_ready` to end. Return at once if the worker has not become ready."""
        if self._ready:
            self._thread.join()

    def stop(self) -> None:
        self._process.kill()
        # On Windows, kill() may reach only a virtual environment's launcher. The worker ends when its input closes.
        with suppress(OSError), self._process:
            pass
