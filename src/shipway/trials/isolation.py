"""Run a package's code so that it sees no secret, cannot hold the trial up, and leaves nothing behind.

This guards against accidents. It is no sandbox, and malicious code can still read the user's files.
"""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from shipway.child_environment import Role, child_environment, private_folders
from shipway.host.processes import Command, Ending, Log
from shipway.host.tool_output import ToolOutput
from shipway.pipeline.accelerators import is_gpu_driver

_OUTPUT_LIMIT = 16 << 20
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1
_MARK = "SHIPWAY_TRIAL"


def strangers_environment(folder: Path, external: Sequence[str]) -> dict[str, str]:
    """Return the environment variables for a trial, whose home and temporary folders lie in `folder`.

    LD_LIBRARY_PATH keeps only the folders that hold libpython, a GPU driver or an `external` library.
    """
    kept = child_environment(Role.STRANGER)
    places = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    if needed := [place for place in places if _has_what_users_have(Path(place), external)]:
        kept["LD_LIBRARY_PATH"] = os.pathsep.join(needed)
    return kept | private_folders(folder) | {_MARK: str(folder), "PYTHONIOENCODING": "utf-8"}


def is_external(library: str, patterns: Sequence[str]) -> bool:
    """Return whether a library's name matches one of the pipeline's `external` glob patterns, ignoring case."""
    return any(fnmatchcase(library.lower(), pattern.lower()) for pattern in patterns)


def _has_what_users_have(folder: Path, external: Sequence[str]) -> bool:
    """Return whether a folder holds a library that users have too: libpython, a GPU driver or an `external` one."""
    names = (file.name for file in folder.glob("*.so*"))
    return any(name.startswith("libpython") or is_gpu_driver(name) or is_external(name, external) for name in names)


@dataclass
class Watchdog:
    """A runner of one command, which stops it if it hangs or prints too much."""

    patience: Callable[[], float]
    """A function that returns for how many seconds the command may make no progress."""
    progress: Callable[[], object] = lambda: None
    """A function whose result changes whenever something has happened."""
    left_running: list[str] = field(default_factory=list)
    """The names of the processes that the command left running when it ended."""

    def run(self, command: Command, folder: Path, environment: Mapping[str, str], log: Log) -> Ending:
        """Run a command in an empty folder, stop it if it hangs, and return how it ended.

        Processes that it leaves behind are killed, except under wine.
        """
        # The command runs in an empty folder, so that nothing is imported from the sources.
        (folder / "empty").mkdir(exist_ok=True)

        def watch(process: "subprocess.Popen[bytes]", output: ToolOutput) -> str | None:
            """Wait for the process and record what it left running. Return why it has to be stopped, or None."""
            stopped = self._wait(process, output)
            # Wine's own services inherit the trial's marker variable too, and end with the wine session.
            if stopped is None and "WINEPREFIX" not in environment:
                _, alive = psutil.wait_procs(list(_trial_processes(folder)), _GRACE_SECONDS)
                self.left_running = _names(alive)
            return stopped

        try:
            return log.supervise(command, watch, folder / "empty", environment)
        finally:
            for stray in _trial_processes(folder) if "WINEPREFIX" not in environment else ():
                with suppress(psutil.Error):
                    stray.kill()

    def _wait(self, process: "subprocess.Popen[bytes]", output: ToolOutput) -> str | None:
        """Wait until the process ends and return None, or return a reason to stop it: it hangs or prints too much."""
        seen = self.progress()
        since = time.monotonic()
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return None
            if output.size > _OUTPUT_LIMIT:
                return f"printed more than {_OUTPUT_LIMIT >> 20} MiB, and was stopped"
            if (now := self.progress()) != seen:
                seen = now
                since = time.monotonic()
            elif time.monotonic() - since > (patience := self.patience()):
                return f"hung, and was stopped after {patience:g} s"


def _trial_processes(folder: Path) -> Iterator[psutil.Process]:
    """Yield the processes that the trial in `folder` started, even those that left their parent and its session."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == str(folder) or Path(process.cwd()) == folder / "empty":
                yield process


def _names(processes: list[psutil.Process]) -> list[str]:
    """Return the sorted names of those processes that are still running."""
    names = []
    for process in processes:
        with suppress(psutil.Error):
            names += [process.name()] if process.status() != psutil.STATUS_ZOMBIE else []
    return sorted(names)
