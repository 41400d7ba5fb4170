"""The one place that starts processes. It keeps the log, hides secrets, and leaves no child behind."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from shipway.errors import BuildError, ToolError
from shipway.files import with_path_in_errors
from shipway.secrets import environment_for_helpers, redact

if sys.platform == "win32":
    from shipway.host.windows_job import START_SUSPENDED, confined

    _CREATION_FLAGS = START_SUSPENDED
else:
    # A session of its own does the same here.
    confined, _CREATION_FLAGS = nullcontext, 0

Command = Sequence[str | os.PathLike[str]]
_TAIL, _CONTEXT, _KEPT_LINES = 20, 6, 5000
_PATIENCE = 120
_FIRST_ERROR = re.compile(r"\berror\b[: ]|undefined (reference|symbol)", re.IGNORECASE)
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class Processes:
    """Every process of one run, so that Ctrl-C can end them all."""

    def __init__(self) -> None:
        self.stopped = threading.Event()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    @contextmanager
    def start(
        self, command: Command, cwd: Path | None = None, env: Mapping[str, str] | None = None
    ) -> Iterator[subprocess.Popen[bytes]]:
        """A process with its output on one pipe. It and its descendants end with the block."""
        with self._lock:
            if self.stopped.is_set():
                raise CancelledError
            process = subprocess.Popen(
                list(command),
                cwd=cwd,
                env=environment_for_helpers() if env is None else env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=_CREATION_FLAGS,
            )
            self._running.add(process)
        try:
            with confined(process.pid):
                yield process
        finally:
            kill_tree(process)
            process.wait()
            with self._lock:
                self._running.discard(process)

    def stop(self) -> None:
        with self._lock:
            self.stopped.set()
            running = list(self._running)
        for process in running:
            kill_tree(process)


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        import psutil

        # Ninja, for one, puts each of its children into a group of its own.
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            root.suspend()
            for member in (*root.children(recursive=True), root):
                with suppress(psutil.Error):
                    member.kill()
        process.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


class Log:
    """Runs one task's commands: quiet on success, and with the relevant output on failure."""

    def __init__(self, processes: Processes, file: Path | None = None, report: Callable[[str], None] | None = None):
        self.processes, self.file, self._report = processes, file, report
        self._begun = False

    def write(self, text: str) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            mode = "a" if self._begun else "w"
            with with_path_in_errors(self.file), self.file.open(mode, encoding="utf-8", errors="replace") as stream:
                stream.write(redact(text) + "\n")
            self._begun = True

    def step(self, text: str) -> None:
        if self.processes.stopped.is_set():
            raise CancelledError
        self.write(f"== {text}")
        if self._report:
            self._report(text)

    def run(
        self,
        command: Command,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> str:
        """Returns the end of what the command printed."""
        self.write(f"$ {shlex.join(map(str, command))}")
        program, lines, timed_out = Path(command[0]).name, deque[str](maxlen=_KEPT_LINES), False
        try:
            with self.processes.start(command, cwd, env) as process:
                # Read on another thread: a daemon that the command leaves behind can hold the pipe open.
                reader = threading.Thread(target=self._copy, args=(process, lines), daemon=True)
                reader.start()
                try:
                    process.wait(timeout)
                except subprocess.TimeoutExpired:
                    timed_out = True
        except OSError as error:
            raise BuildError(f"{program} could not be started: {error.strerror}") from error
        reader.join(2)
        if self.processes.stopped.is_set():
            raise CancelledError
        if process.returncode:
            how = f"was stopped after {timeout:g} s" if timed_out else f"failed with exit status {process.returncode}"
            raise BuildError(redact(f"{program} {how}:\n{_relevant(list(lines))}"))
        return "\n".join(list(lines))

    def _copy(self, process: subprocess.Popen[bytes], lines: deque[str]) -> None:
        if process.stdout is None:
            return
        with process.stdout as output:
            for raw in output:
                lines.append(line := _COLOURS.sub("", raw.decode(errors="replace").rstrip()))
                # The command has to be read to its end. The next step's write reports a full disk.
                with suppress(OSError):
                    self.write(line)


def _relevant(lines: list[str]) -> str:
    """The first error, which is usually the cause, and the end."""
    lines = [redact(line)[:400] for line in lines if line.strip()]
    first = next((index for index, line in enumerate(lines[:-_TAIL]) if _FIRST_ERROR.search(line)), None)
    head = [] if first is None else [*lines[first : min(first + _CONTEXT, len(lines) - _TAIL)], "..."]
    return "\n".join(f"  {line}" for line in (*head, *lines[-_TAIL:]))


def output_of(
    command: Command,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    given: bytes = b"",
    answers: Collection[int] = (0,),
) -> str | None:
    """The answer to a quick question, or None if the program is absent. Any other exit status raises ToolError."""
    environment = environment_for_helpers() if env is None else env
    asked = shlex.join([Path(command[0]).name, *map(str, command[1:])])
    try:
        done = subprocess.run(command, cwd=cwd, env=environment, input=given, capture_output=True, timeout=_PATIENCE)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ToolError(f"`{asked}` could not be started: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise ToolError(f"`{asked}` gave no answer in {_PATIENCE} s") from None
    if done.returncode not in answers:
        words = _relevant((done.stderr or done.stdout).decode(errors="replace").splitlines())
        raise ToolError(f"`{asked}` failed with exit status {done.returncode}:\n{words}".rstrip(":\n"))
    return os.fsdecode(done.stdout)
