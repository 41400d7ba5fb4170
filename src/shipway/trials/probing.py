"""Start the probe in an environment, and read from its journal what became of each import."""

import json
import os
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

from shipway import files
from shipway.errors import ToolError
from shipway.host.processes import Ending, Log
from shipway.smoke.installing import Environment
from shipway.trials.contents import Step
from shipway.trials.isolation import Watchdog, strangers_environment

_SLOWNESS_OF_EMULATION = 5
_SECONDS_TO_EXIT, _SECONDS_FOR_A_COMMAND = 15, 600


class Frame(NamedTuple):
    file: str
    line: int
    module: str | None
    """Set if the frame is a module's own body, which runs while that is imported."""


class Raised(NamedTuple):
    kind: str
    text: str
    lacking: str | None
    """The module of an ImportError, or the file of an OSError."""
    frames: list[Frame]


@dataclass
class Attempt:
    """What became of one step."""

    step: Step
    raised: list[Raised] = field(default_factory=list)
    """The exception, followed by those that led to it."""
    death: Ending | None = None
    """Set if the process ended, or had to be stopped, during this step."""
    read_input: bool = False
    imported: list[str] = field(default_factory=list)
    """The modules whose import began during this step."""
    libraries: list[str] = field(default_factory=list)
    """The libraries that were first loaded during this step."""
    output: str = ""
    """The end of what the whole process printed."""

    @property
    def failed(self) -> bool:
        return bool(self.raised or self.death)


@dataclass
class Run:
    attempts: list[Attempt]
    bad_exit: Ending | None
    """Set if all steps were done, and Python then crashed or hung on its way out."""
    left_running: list[str]


class Probe:
    def __init__(
        self, environment: Environment, session: Mapping[str, str], external: Sequence[str], timeout: float, log: Log
    ) -> None:
        self.environment, self._log = environment, log
        self._installation, self._folder = environment.installation(), environment.folder
        self._variables = strangers_environment(session, self._folder, external) | self._installation.variables
        self._slowness = _SLOWNESS_OF_EMULATION if environment.machine.is_emulated else 1
        self._timeout = timeout * self._slowness
        self._script = self._folder / "probe" / "shipway_probe.py"
        source = resources.files("shipway.trials") / "templates" / "probe.py"
        files.write_text(self._script, source.read_text("utf-8"))

    def run(
        self,
        steps: Sequence[Step],
        refused: Collection[str] = (),
        libraries: Sequence[str] = (),
        emulated: bool = True,
    ) -> Run:
        """Take the steps in one process, and then load `libraries`. Those that are `refused` cannot be opened."""
        machine, journal, job = self.environment.machine, self._folder / "journal", self._folder / "job.json"
        journal.write_bytes(b"")
        site = self.environment.site
        listed = [
            {"module": step.module, "attribute": step.attribute, "file": machine.path(site / (step.path or ""))}
            for step in steps
        ]
        settings = {
            "steps": [*listed, *({"library": library} for library in libraries)],
            "journal": machine.path(journal),
            "refused": [name.partition(".so")[0] for name in refused],
            "lists_libraries": sys.platform == "linux" and machine.name in ("native", "qemu"),
        }
        job.write_text(json.dumps(settings), encoding="utf-8")
        command = self._installation.command(["python", machine.path(self._script), machine.path(job)])

        def patience() -> float:
            is_finished = journal.read_bytes().rstrip().endswith(b'{"finished": true}')
            return min(self._timeout, _SECONDS_TO_EXIT * self._slowness) if is_finished else self._timeout

        watchdog = Watchdog(patience, lambda: journal.stat().st_size)
        started = command if emulated else command[len(machine.launcher) :]
        ending = watchdog.run(started, self._folder, self._variables | self._shadowing(refused), self._log)
        every = [*steps, *(Step(library) for library in libraries)]
        attempts, is_finished = _read_journal(journal, every, ending)
        if not (attempts or is_finished):
            raise ToolError(f"Python does not start on {machine.title}: it {ending.how}\n{ending.output.excerpt()}")
        return Run(attempts, ending if is_finished and ending.status else None, watchdog.left_running)

    def _shadowing(self, libraries: Collection[str]) -> dict[str, str]:
        """Return a search path on which the loader finds empty files under these names, and gives up."""
        if not libraries:
            return {}
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for name in libraries:
            (folder / name).touch()
            (folder / f"{name.partition('.so')[0]}.so").touch()
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, [str(folder), self._variables.get("LD_LIBRARY_PATH")]))}

    def run_command(self, words: Sequence[str]) -> Ending:
        watchdog = Watchdog(lambda: _SECONDS_FOR_A_COMMAND * self._slowness)
        # A script's own folder may be the checkout, whose sources must not stand in for the wheel.
        variables = self._variables | {"PYTHONSAFEPATH": "1"}
        return watchdog.run(self._installation.command(list(words)), self._folder, variables, self._log)


def _read_journal(journal: Path, steps: Sequence[Step], ending: Ending) -> tuple[list[Attempt], bool]:
    events: list[dict[str, Any]] = []
    for line in journal.read_bytes().splitlines():
        # The last line is cut if the process was killed as it wrote.
        with suppress(ValueError):
            events.append(json.loads(line))
    attempts: list[Attempt] = []
    for event in events:
        if "started" in event:
            attempts.append(Attempt(steps[event["started"]], death=ending, output=ending.output.tail))
        elif attempts:
            _add(attempts[-1], event)
    return attempts, any("finished" in event for event in events)


def _add(attempt: Attempt, event: dict[str, Any]) -> None:
    if "importing" in event:
        attempt.imported.append(event["importing"])
    elif "read_input" in event:
        attempt.read_input = True
    elif "ended" in event:
        attempt.death, attempt.libraries = None, event["libraries"]
        for link in event["raised"] or ():
            frames = [Frame(*frame) for frame in link["frames"]]
            attempt.raised.append(Raised(link["kind"], link["text"], link["lacking"], frames))
