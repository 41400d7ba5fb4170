"""Progress on standard error: live in a terminal, and as plain lines in a log."""

import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from shipway.secrets import redact
from shipway.terminal import printable, say

_REFRESH_SECONDS = 0.25
_SILENCE_IN_A_TERMINAL = 0.7
_FIRST_SIGN_OF_LIFE = 10
_LINE_SEARCHED = 1 << 14
_LINE_SHOWN = 160


@dataclass
class _Running:
    step: str
    latest_line: str = ""
    started: float = field(default_factory=time.monotonic)
    next_sign_of_life: float = field(default_factory=lambda: time.monotonic() + _FIRST_SIGN_OF_LIFE)

    def __str__(self) -> str:
        """Return for how long the task's step has run, the step, and its tool's latest line of output."""
        doing = f"{self.step}: {self.latest_line}" if self.latest_line else self.step
        return f"after {time.monotonic() - self.started:.0f} s, {doing}"


class TaskProgress:
    """A display of each running task's step and its tool's latest line. With `verbose`, it shows every line."""

    def __init__(self, verbose: bool = False) -> None:
        self._verbose = verbose
        self._live = sys.stderr.isatty() and not verbose
        self._running: dict[str, _Running] = {}
        self._lock = threading.Lock()
        self._ended = threading.Event()
        self._display = threading.Thread(target=self._show_live if self._live else self._show_in_a_log, daemon=True)

    def __enter__(self) -> Self:
        if self._verbose:
            # Otherwise a tool written in Python would buffer its output.
            os.environ["PYTHONUNBUFFERED"] = "1"
        self._display.start()
        return self

    def __call__(self, task: str, text: str, finished: bool = False) -> None:
        """Show that a task has begun the step `text`. With `finished`, print the text and remove the task's row."""
        with self._lock:
            if finished or not self._live:
                say(f"{task}: {text}")
            if finished:
                self._running.pop(task, None)
            else:
                self._running[task] = _Running(text)

    def output(self, task: str, lines: str) -> None:
        """Remember the last line that a task's tool wrote, for the display. In verbose mode, print every line."""
        with self._lock:
            if self._verbose:
                say("\n".join(f"{task} | {line}" for line in lines.splitlines()))
            if (running := self._running.get(task)) and (latest := lines.rstrip()[-_LINE_SEARCHED:]):
                running.latest_line = latest.splitlines()[-1].strip()[:_LINE_SHOWN]

    def checking(self, name: str, share: float) -> None:
        """Show the file that the gate reads, and the share that is done. A quick check stays silent."""
        self._running.setdefault("check", _Running("")).step = f"{share:.0%}, at {name}"

    def _show_live(self) -> None:
        # A quick command need not import rich.
        if self._ended.wait(_SILENCE_IN_A_TERMINAL):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(Text(), console=Console(stderr=True), transient=True, redirect_stdout=False) as live:
            while not self._ended.wait(_REFRESH_SECONDS):
                rows = (printable(redact(f"{task}: {running}")) for task, running in self._running.copy().items())
                live.update(Text("\n".join(rows), no_wrap=True, overflow="ellipsis"))

    def _show_in_a_log(self) -> None:
        while not self._ended.wait(_REFRESH_SECONDS):
            with self._lock, suppress(OSError):
                for task, running in self._running.copy().items():
                    if (now := time.monotonic()) >= running.next_sign_of_life:
                        # The pauses double, up to a minute.
                        running.next_sign_of_life = now + min(now - running.started, 60)
                        say(f"{task}: {running}")

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._display.join()
