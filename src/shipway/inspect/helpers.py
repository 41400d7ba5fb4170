"""Further processes for inspection, as decoding holds the interpreter's lock. This imports little, so they start early.

multiprocessing would fork a program that may have threads, or import the caller's main module again.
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

from shipway import secrets

# Each process takes about 50 MB. Further cores screen the code of large binaries, in threads.
MAX_PROCESSES = 6
# Starting a helper takes as long as inspecting files of this size.
_WORTH_A_HELPER = 8 << 20
_LARGEST_REUSED = 8 << 20
_START = (
    "import sys; sys.path = sys.argv[1:]; from shipway.inspect import helpers; helpers.tune_this_process(); "
    "from shipway.inspect import workers; workers.serve()"
)


def tune_this_process() -> None:
    """For a process that only inspects, and has not imported numpy yet."""
    # numpy would start a thread for each core, and the gate does no linear algebra.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most of a small wheel's time goes to imports, whose objects all stay. Collecting them is in vain.
    gc.set_threshold(100_000)
    # Once glibc has freed a block of this size, it reuses smaller ones, and does not fault their pages in anew.
    bytes(_LARGEST_REUSED)


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def helpers_for(files: Sequence[Path]) -> Iterator[list["Helper"]]:
    """Start the worker processes early, so that their imports overlap with ours."""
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
    def __init__(self) -> None:
        self._ready, self._thread = False, threading.Thread()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=secrets.environment_for_helpers() | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def ask(self, task: object) -> Any:
        assert self._process.stdin and self._process.stdout
        pickle.dump(task, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def when_ready(self, work: Callable[["Helper"], None]) -> None:
        def wait_and_work() -> None:
            assert self._process.stdout
            with suppress(OSError, EOFError, ValueError, pickle.UnpicklingError):
                self._ready = pickle.load(self._process.stdout)
                work(self)

        self._thread = threading.Thread(target=wait_and_work, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        if self._ready:
            self._thread.join()

    def stop(self) -> None:
        self._process.kill()
        # Behind a virtual environment's launcher on Windows, the helper itself ends when its input does.
        with suppress(OSError), self._process:
            pass
