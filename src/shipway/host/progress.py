"""The interface through which long tasks tell the user what they are doing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from shipway.host.processes import Log

Say = Callable[[str], None]


class Progress(Protocol):
    """A display that is called with a task's name and what that task is doing, or how it finished."""

    def __call__(self, task: str, text: str, finished: bool = False) -> None: ...

    def output(self, task: str, lines: str) -> None:
        """Receive lines that one of the task's tools has just printed."""


def task_log(file: Path | None, progress: Progress, task: str) -> Log:
    """Return a Log that writes to `file`, and reports its steps and tool output to `progress` under a task's name."""
    return Log(file, partial(progress, task), partial(progress.output, task))
