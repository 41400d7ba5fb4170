"""Progress on standard error: live in a terminal, and as plain lines in a log."""

import sys
import threading
import time
from typing import Any, Self

from shipway.cli.messages import say
from shipway.printable import printable
from shipway.secrets import redact


class CheckProgress:
    """Silent for a quick check."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._due, self._shown = time.monotonic() + (0.7 if self._live else 2), False

    def __enter__(self) -> Self:
        return self

    def __call__(self, name: str, share: float) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, self._shown = now + (0.1 if self._live else 5), True
        line = f"checking {share:4.0%}  {printable(name)}"
        print(f"\r{line[:79]:<79}" if self._live else line, end="" if self._live else "\n", file=sys.stderr, flush=True)

    def __exit__(self, *exception: object) -> None:
        if self._live and self._shown:
            print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)


class TaskProgress:
    """One row for each task that is running."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._live = sys.stderr.isatty()
        columns = (
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        self._display = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._rows: dict[str, Any] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        if self._live:
            self._display.start()
        return self

    def __call__(self, task: str, text: str, finished: bool = False) -> None:
        line = f"{task}: {text}"
        with self._lock:
            if finished or not self._live:
                say(line)
            if finished and task in self._rows:
                self._display.remove_task(self._rows.pop(task))
            elif not finished:
                if task not in self._rows:
                    self._rows[task] = self._display.add_task("")
                self._display.update(self._rows[task], description=printable(redact(line)))

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._display.stop()
