"""End a command's processes on POSIX, even if shipway itself is killed. On Windows a job object does that.

This file is also the program of the guard, a process that outlives shipway.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

assert sys.platform != "win32"


@contextmanager
def confined(session: int) -> Iterator[None]:
    """Kill a session's processes and their descendants when the block ends, or when shipway does."""
    guard = _guard()
    _tell(guard, session)
    try:
        yield
    finally:
        _kill(session)
        _tell(guard, session)


@cache
def _guard() -> subprocess.Popen[bytes]:
    from shipway.child_environment import child_environment

    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        env=child_environment(),
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _tell(guard: subprocess.Popen[bytes], session: int) -> None:
    """Give the guard a session to kill, or take it back by naming it again."""
    assert guard.stdin
    with suppress(BrokenPipeError):
        guard.stdin.write(b"%d\n" % session)


def _kill(session: int) -> None:
    # Mostly nothing is left of the command, and the first call says so.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(session, signal.SIGSTOP)
        import psutil

        # Killing the process group is not enough: Ninja, for one, puts each child into a group of its own.
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == session:
                    members += [*process.children(recursive=True), process]
        for member in members:
            with suppress(psutil.Error):
                member.kill()
        os.killpg(session, signal.SIGKILL)


if __name__ == "__main__":
    running: set[int] = set()
    # The input ends when shipway does, in whatever way.
    for line in sys.stdin:
        running ^= {int(line)}
    for left in running:
        _kill(left)
