"""Run a command so that it cannot hold a trial up, and leaves no process behind."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from shipway.host.processes import Command, Ending, Log, Watch
from shipway.host.tool_output import ToolOutput

_GRACE_SECONDS = 1
_MARK = "SHIPWAY_TRIAL"


@dataclass(frozen=True)
class Watchdog(Watch):
    """A runner of one command, which stops it if it hangs or prints too much."""

    output_limit: float = 16 << 20
    ends_strays: bool = True
    """Whether the processes that the command leaves behind are listed and killed."""
    left_running: list[str] = field(default_factory=list)
    """The names of the processes that the command left running when it ended."""
    folder: Path = Path()
    """The trial's folder, by which its processes are known. `run` sets it."""

    def run(self, command: Command, folder: Path, variables: Mapping[str, str] | None, log: Log) -> Ending:
        """Run a command in an empty subfolder of `folder`, stop it if it hangs, and return how it ended."""
        # The command runs in an empty folder, so that nothing is imported from the sources.
        (folder / "empty").mkdir(exist_ok=True)
        try:
            marked = None if variables is None else {**variables, _MARK: str(folder)}
            return log.supervise(command, replace(self, folder=folder), folder / "empty", marked)
        finally:
            for stray in _trial_processes(folder) if self.ends_strays else ():
                with suppress(psutil.Error):
                    stray.kill()

    def wait(self, process: subprocess.Popen[bytes], output: ToolOutput) -> str | None:
        """Wait for the process and record what it left running. Return why it has to be stopped, or None."""
        stopped = super().wait(process, output)
        if stopped is None and self.ends_strays:
            _, alive = psutil.wait_procs(list(_trial_processes(self.folder)), _GRACE_SECONDS)
            self.left_running.extend(_names(alive))
        return stopped


def _trial_processes(folder: Path) -> Iterator[psutil.Process]:
    """Yield the processes that the trial in `folder` started, even those that left their parent and its session."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == str(folder) or Path(process.cwd()) == folder / "empty":
                yield process


def _names(processes: list[psutil.Process]) -> list[str]:
    names = []
    for process in processes:
        with suppress(psutil.Error):
            names += [process.name()] if process.status() != psutil.STATUS_ZOMBIE else []
    return sorted(names)
