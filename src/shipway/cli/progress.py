"""Progress on standard error: live in a terminal, and as plain lines in a log."""

import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from shipway.secrets import redact
from shipway.terminal import printable, say

_FIRST_SIGN_OF_LIFE = 10
_LINE_SEARCHED = 1 << 14
_LINE_SHOWN = 160


class CheckProgress:
    """The progress line of `shipway check`. It appears only after a delay, so a quick check stays silent."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._due = time.monotonic() + (0.7 if self._live else 2)
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __call__(self, name: str, share: float) -> None:
        """Show the file that is being checked and the share that is done, unless it is too soon for an update."""
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.1 if self._live else 5)
        self._shown = True
        line = f"checking {share:4.0%}  {printable(name)}"
        print(f"\r{line[:79]:<79}" if self._live else line, end="" if self._live else "\n", file=sys.stderr, flush=True)

    def say(self, text: str) -> None:
        """Print a message in place of the progress line."""
        self.__exit__()
        say(text)

    def __exit__(self, *exception: object) -> None:
        """Erase the progress line in a terminal."""
        if self._live and self._shown:
            print(f"\r{'':79}\r", end="", file=sys.stderr, flush=True)


@dataclass
class _Running:
    """The display state of one running task."""

    row: Any
    step: str = ""
    latest_line: str = ""
    started: float = 0
    next_sign_of_life: float = 0

    @property
    def description(self) -> str:
        """Return the task's current step, followed by its tool's latest line of output."""
        return f"{self.step}: {self.latest_line}" if self.latest_line else self.step


class TaskProgress:
    """A display of each running task's step and its tool's latest line. With `verbose`, it shows every line."""

    def __init__(self, verbose: bool = False) -> None:
        from rich import progress
        from rich.console import Console

        self._verbose = verbose
        self._live = sys.stderr.isatty() and not verbose
        columns = (
            progress.SpinnerColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        self._display = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._running: dict[str, _Running] = {}
        self._lock = threading.Lock()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        """Start the display, and the thread that refreshes it."""
        if self._verbose:
            # Otherwise a tool written in Python would buffer its output.
            os.environ["PYTHONUNBUFFERED"] = "1"
        if self._live:
            self._display.start()
        threading.Thread(target=self._keep_showing, daemon=True).start()
        return self

    def __call__(self, task: str, text: str, finished: bool = False) -> None:
        """Show that a task has begun the step `text`. With `finished`, print the text and remove the task's row."""
        with self._lock:
            if finished or not self._live:
                say(f"{task}: {text}")
            if finished and task in self._running:
                self._display.remove_task(self._running.pop(task).row)
            elif not finished:
                row = self._running[task].row if task in self._running else self._display.add_task("")
                now = time.monotonic()
                self._running[task] = _Running(row, text, "", now, now + _FIRST_SIGN_OF_LIFE)
                self._show(task, now)

    def output(self, task: str, lines: str) -> None:
        """Remember the last line that a task's tool wrote, for the display. In verbose mode, print every line."""
        with self._lock:
            if self._verbose:
                say("\n".join(f"{task} | {line}" for line in lines.splitlines()))
            if (running := self._running.get(task)) and (latest := lines.rstrip()[-_LINE_SEARCHED:]):
                running.latest_line = latest.splitlines()[-1].strip()[:_LINE_SHOWN]

    def _keep_showing(self) -> None:
        """Refresh every running task four times a second, until the display ends."""
        while not self._ended.wait(0.25):
            with self._lock, suppress(OSError):
                for task in self._running:
                    self._show(task, time.monotonic())

    def _show(self, task: str, now: float) -> None:
        """Update a task's row in a terminal.

        In a log, print a line at intervals instead, to show that the task is still running.
        """
        running = self._running[task]
        if self._live:
            width = max(self._display.console.width - 12, 20)
            self._display.update(running.row, description=printable(redact(f"{task}: {running.description}"))[:width])
        elif now >= running.next_sign_of_life:
            # In a log the pauses double, up to a minute.
            running.next_sign_of_life = now + min(now - running.started, 60)
            say(f"{task}: after {now - running.started:.0f} s, {running.description}")

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._ended.set()
            self._running.clear()
        if self._live:
            self._display.stop()
