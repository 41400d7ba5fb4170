"""How long work tells the user what it is doing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from shipway.host.processes import Log, Processes

Say = Callable[[str], None]


class Progress(Protocol):
    def __call__(self, task: str, text: str, finished: bool = False) -> None: ...

    def output(self, task: str, lines: str) -> None:
        """Take what one of the task's tools has just printed."""


def task_log(processes: Processes, file: Path | None, progress: Progress, task: str) -> Log:
    return Log(processes, file, partial(progress, task), partial(progress.output, task))
