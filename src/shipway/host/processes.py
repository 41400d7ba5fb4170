"""The one place that starts processes. It keeps the log, hides secrets, and leaves no child behind."""

import math
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, cast

from shipway.child_environment import child_environment, withheld_from
from shipway.errors import BuildError, ToolError
from shipway.files import with_path_in_errors
from shipway.host.tool_output import ToolOutput, excerpt
from shipway.secrets import redact
from shipway.terminal import say

if sys.platform == "win32":
    from shipway.host.windows_job import START_SUSPENDED, confined

    _CREATION_FLAGS = START_SUSPENDED
else:
    from shipway.host.posix_guard import confined

    _CREATION_FLAGS = 0

Command = Sequence[str | os.PathLike[str]]
_QUICK_COMMAND_SECONDS = 120
_POLL_SECONDS = 0.05
_WINDOWS_CRASHES = {0xC0000005: "access violation", 0xC000001D: "illegal instruction", 0xC00000FD: "stack overflow"}

stopping = threading.Event()
"""While this is set, every task gives up, and its command is killed."""


class Ending(NamedTuple):
    """How a command ended: its exit status, why shipway stopped it (if it did), and its output."""

    status: int
    stopped: str | None
    output: ToolOutput

    @property
    def how(self) -> str:
        """Return how the command ended, as words to follow the program's name: "failed with exit status 1"."""
        if self.stopped:
            return self.stopped
        if -self.status in set(signal.Signals):
            return f"was ended by {signal.Signals(-self.status).name} ({signal.strsignal(-self.status)})"
        crash = _WINDOWS_CRASHES.get(self.status)
        return f"failed with exit status {self.status}" + (f" ({crash})" if crash else "")


def check_stopping() -> None:
    if stopping.is_set():
        raise CancelledError


@contextmanager
def start(
    command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process with stdout and stderr on one pipe, and kill it and its descendants when the block ends."""
    check_stopping()
    process = subprocess.Popen(
        list(command),
        cwd=cwd,
        env=child_environment() if env is None else env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
        creationflags=_CREATION_FLAGS,
    )
    try:
        with confined(process.pid):
            yield process
    finally:
        process.kill()
        process.wait()


@dataclass(frozen=True)
class Watch:
    """The limits within which a command has to stay."""

    patience: float
    """The seconds for which the command may make no progress."""
    progress: Callable[[], object] = lambda: None
    """A function whose result changes whenever something has happened."""
    output_limit: float = math.inf

    def wait(self, process: subprocess.Popen[bytes], output: ToolOutput) -> str | None:
        """Wait until the process ends and return None, or return a reason to stop it: it hangs or prints too much."""
        seen = self.progress()
        since = time.monotonic()
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return None
            check_stopping()
            if output.size > self.output_limit:
                return f"printed more than {self.output_limit / 2**20:g} MiB, and was stopped"
            if (now := self.progress()) != seen:
                seen = now
                since = time.monotonic()
            elif time.monotonic() - since > self.patience:
                return f"hung, and was stopped after {self.patience:g} s"


class Log:
    """One task's command runner and log file. It is quiet on success, and shows the relevant output on failure."""

    def __init__(
        self,
        file: Path | None = None,
        report: Callable[[str], None] = say,
        show_output: Callable[[str], None] | None = None,
    ) -> None:
        self.file = file
        self._report = report
        self._show_output = show_output
        self.next_step: str | None = None
        """A step that is announced only once it starts a command or another step, since it may have nothing to do."""
        self._begun = False
        self._withheld: list[str] = []

    def write(self, text: str) -> None:
        self._append(redact(text) + "\n")

    def _append(self, text: str) -> None:
        """Write text to the log file as it is, if there is a file. The first write replaces an earlier run's log."""
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            mode = "a" if self._begun else "w"
            with with_path_in_errors(self.file), self.file.open(mode, encoding="utf-8", errors="replace") as stream:
                stream.write(text)
            self._begun = True

    def step(self, text: str) -> None:
        """Announce the task's next step in the log and the progress display.

        Raise CancelledError if the run was stopped.
        """
        check_stopping()
        text, self.next_step = ": ".join(filter(None, [self.next_step, text])), None
        self.write(f"== {text}")
        self._report(text)

    def run(
        self,
        command: Command,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = math.inf,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> str:
        """Run a command and return the end of what it printed.

        Raise BuildError if it fails or times out. `meanwhile` is called again and again while the command runs.
        """
        ending = self.supervise(command, Watch(timeout, meanwhile), cwd, env)
        if ending.status:
            raise BuildError(f"{Path(command[0]).name} {ending.how}:\n{ending.output.excerpt()}")
        return ending.output.tail.rstrip("\n")

    def supervise(self, command: Command, watch: Watch, cwd: Path | None, env: Mapping[str, str] | None) -> Ending:
        """Run and log a command until it ends or exceeds a limit, kill what is left of it, and return how it ended."""
        if self.next_step:
            self.step("")
        self.write(f"$ {shlex.join(map(str, command))}")
        self._name_what_is_withheld(env)
        output = ToolOutput()
        try:
            with start(command, cwd, env) as process:
                # Read on another thread: a daemon that the command leaves behind can hold the pipe open.
                reader = threading.Thread(target=self._copy_output, args=(process, output), daemon=True)
                reader.start()
                stopped = watch.wait(process, output)
        except OSError as error:
            raise BuildError(f"{Path(command[0]).name} could not be started: {error.strerror}") from error
        reader.join(2)
        check_stopping()
        return Ending(process.returncode, stopped, output)

    def _name_what_is_withheld(self, env: Mapping[str, str] | None) -> None:
        """Write to the log which credentials a command does not get, unless it was the same for the one before."""
        if env is not None and self.file and (withheld := withheld_from(env)) != self._withheld:
            self._withheld = withheld
            advice = 'Builds and smoke tests get those that the pipeline names under "pass-secrets"'
            self.write(f"== credentials withheld: {', '.join(withheld) or 'none'}. {advice}")

    def _copy_output(self, process: subprocess.Popen[bytes], output: ToolOutput) -> None:
        """Read a process's output to its end, and pass it to `output`, the log file and the live display."""

        def show(text: str) -> None:
            # The output has to be read to its end even if the disk is full. The next step's write reports that.
            with suppress(OSError):
                self._append(text)
                if self._show_output:
                    self._show_output(text)

        with cast(BufferedReader, process.stdout) as stream:
            output.read(stream, show)


def run_in_terminal(command: Command, cwd: Path | None, env: Mapping[str, str]) -> int:
    """Run a command on the user's own terminal, and return its exit status. Ctrl-C is then the command's to handle."""
    earlier = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.call(command, cwd=cwd, env=env)
    finally:
        signal.signal(signal.SIGINT, earlier)
    # Shells report death by a signal as 128 plus the signal's number.
    return 128 - status if status < 0 else status


def output_of(
    command: Command,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
    answers: Collection[int] = (0,),
) -> str | None:
    """Run a quick command and return its stdout, or None if the program is not installed.

    `given` is its stdin. A timeout, or an exit status that is not among `answers`, raises ToolError.
    """
    environment = child_environment() if env is None else env
    asked = shlex.join([Path(command[0]).name, *map(str, command[1:])])
    try:
        done = subprocess.run(
            command, cwd=cwd, env=environment, input=given, capture_output=True, timeout=_QUICK_COMMAND_SECONDS
        )
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ToolError(f"`{asked}` could not be started: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise ToolError(f"`{asked}` gave no answer in {_QUICK_COMMAND_SECONDS} s") from None
    if done.returncode not in answers:
        words = excerpt((done.stderr or done.stdout).decode(errors="replace"))
        raise ToolError(f"`{asked}` failed with exit status {done.returncode}:\n{words}".rstrip(":\n"))
    return os.fsdecode(done.stdout)
