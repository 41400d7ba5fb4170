"""Run a package's code so that it sees no secret, cannot hold the trial up, and leaves nothing behind.

This guards against accidents. It is no sandbox, and malicious code can still read the user's files.
"""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

import psutil

from shipway.host.processes import Command, Ending, Log
from shipway.host.tool_output import ToolOutput
from shipway.pipeline.accelerators import is_gpu_driver
from shipway.secrets import is_secret_name

_OUTPUT_LIMIT, _POLL_SECONDS, _GRACE_SECONDS = 16 << 20, 0.05, 1
_MARK = "SHIPWAY_TRIAL"
# What any user's machine has, and what an emulator or a GPU needs.
_KEPT = re.compile(
    r"PATH(EXT)?|LANG|LC_\w+|TZ|USER(NAME)?|LOGNAME|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PROGRAM(DATA|FILES.*)"
    r"|PROCESSOR_\w+|NUMBER_OF_PROCESSORS|OS|WINE\w+|QEMU_LD_PREFIX|\w+_VISIBLE_DEVICES",
    re.IGNORECASE,
)


def private_folders(folder: Path) -> dict[str, str]:
    """Return the variables that lead a program's home and temporary folders into `folder`."""
    home, temporary = folder / "home", folder / "temporary"
    for made in (home, temporary):
        made.mkdir(exist_ok=True)
    homes = ("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
    return dict.fromkeys(homes, str(home)) | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))


def strangers_environment(given: Mapping[str, str], folder: Path, external: Sequence[str]) -> dict[str, str]:
    kept = {name: value for name, value in given.items() if _KEPT.fullmatch(name) and not is_secret_name(name)}
    places = filter(None, given.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    if needed := [place for place in places if _has_what_users_have(Path(place), external)]:
        kept["LD_LIBRARY_PATH"] = os.pathsep.join(needed)
    return kept | private_folders(folder) | {_MARK: str(folder), "PYTHONIOENCODING": "utf-8"}


def is_external(library: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(library.lower(), pattern.lower()) for pattern in patterns)


def _has_what_users_have(folder: Path, external: Sequence[str]) -> bool:
    names = (file.name for file in folder.glob("*.so*"))
    return any(name.startswith("libpython") or is_gpu_driver(name) or is_external(name, external) for name in names)


@dataclass
class Watchdog:
    patience: Callable[[], float]
    """The seconds for which nothing may happen."""
    progress: Callable[[], object] = lambda: None
    """A function whose result changes whenever something has happened."""
    left_running: list[str] = field(default_factory=list)

    def run(self, command: Command, folder: Path, environment: Mapping[str, str], log: Log) -> Ending:
        # An empty folder, so that nothing is imported from the sources.
        (folder / "empty").mkdir(exist_ok=True)

        def watch(process: "subprocess.Popen[bytes]", output: ToolOutput) -> str | None:
            stopped = self._wait(process, output)
            # Wine's own services have the mark too, and end with its session.
            if stopped is None and "WINEPREFIX" not in environment:
                _, alive = psutil.wait_procs(list(_marked(folder)), _GRACE_SECONDS)
                self.left_running = _names(alive)
            return stopped

        try:
            return log.supervise(command, watch, folder / "empty", environment)
        finally:
            for stray in _marked(folder) if "WINEPREFIX" not in environment else ():
                with suppress(psutil.Error):
                    stray.kill()

    def _wait(self, process: "subprocess.Popen[bytes]", output: ToolOutput) -> str | None:
        seen, since = self.progress(), time.monotonic()
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return None
            if output.size > _OUTPUT_LIMIT:
                return f"printed more than {_OUTPUT_LIMIT >> 20} MiB, and was stopped"
            if (now := self.progress()) != seen:
                seen, since = now, time.monotonic()
            elif time.monotonic() - since > (patience := self.patience()):
                return f"hung, and was stopped after {patience:g} s"


def _marked(folder: Path) -> Iterator[psutil.Process]:
    """Yield a trial's processes, even those that have left their parent and its session."""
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
