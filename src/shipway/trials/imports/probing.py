"""Start the probe in an environment, and read from its journal what became of each import."""

import json
import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from shipway import files
from shipway.errors import ToolError
from shipway.host.processes import Ending
from shipway.machines.environment import Installation
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.trials.bench import Bench
from shipway.trials.imports.contents import ImportStep

_TIMEOUTS_FOR_A_STEP = 5


@dataclass(frozen=True)
class Conditions:
    """What a trial changes about an import, beside the machine and what is installed."""

    where: str = ""
    """Words that complete "fails ..." in messages. By default they name the machine."""
    variables: Mapping[str, str] = field(default_factory=dict)
    neighbour: Path | None = None
    """A library whose function `work` is called after each import."""
    neighbour_is_first: bool = False
    are_promised: bool = True
    """Whether the wheel's tag promises that it works so. Then the previous release excuses no main package."""


USUAL = Conditions()


class Frame(NamedTuple):
    file: str
    line: int
    module: str | None
    """The module's name, if the frame is the module's own body, which runs while it is imported."""


class Raised(NamedTuple):
    """An exception that an import raised in the probe."""

    kind: str
    text: str
    lacking: str | None
    """The module of an ImportError, or the file of an OSError."""
    frames: list[Frame]


@dataclass
class Attempt:
    step: ImportStep
    raised: list[Raised] = field(default_factory=list)
    """The exception, followed by those that led to it."""
    death: Ending | None = None
    """The way the process ended, if it ended or had to be stopped during this step."""
    read_input: bool = False
    has_gil: bool = False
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
class ProbeRun:
    """The outcome of one probe process: an attempt for each step that it began, and how it exited."""

    attempts: list[Attempt]
    bad_exit: Ending | None
    """The way the process ended, if all steps were done and Python then crashed or hung on its way out."""
    left_running: list[str]


class Probe:
    """The launcher of templates/probe.py, which imports modules in a child process of a trial's environment."""

    def __init__(self, bench: Bench, environment: Installation, conditions: Conditions = USUAL) -> None:
        self.environment = environment
        self._conditions = conditions
        self._folder = environment.folder
        self._surroundings = Surroundings.of_a_stranger(self._folder, bench.subject.external).adding(
            conditions.variables
        )
        self._timeout = bench.subject.asked.timeout * environment.machine.slowness
        self._script = self._folder / "probe" / "shipway_probe.py"
        files.copy(Path(__file__).with_name("templates") / "probe.py", self._script)

    def run(
        self, steps: Sequence[ImportStep], refused: Collection[str] = (), libraries: Sequence[str] = ()
    ) -> ProbeRun:
        """Import the steps' modules and then load `libraries`, all in one new process, and return what happened.

        The libraries in `refused` are made impossible to open.
        """
        machine = self.environment.machine
        journal = self._folder / "journal"
        job = self._folder / "job.json"
        journal.write_bytes(b"")
        site = self.environment.site
        listed = [
            vars(step) | {"packages": step.packages, "file": machine.path(site / (step.path or ""))} for step in steps
        ]
        settings = {
            "steps": [*listed, *({"library": library} for library in libraries)],
            "journal": machine.path(journal),
            "refused": [name.partition(".so")[0] for name in refused],
            "lists_libraries": machine.shows_libraries,
            "longest_step": self._timeout * _TIMEOUTS_FOR_A_STEP,
            "neighbour": self._conditions.neighbour and machine.path(self._conditions.neighbour),
            "neighbour_is_first": self._conditions.neighbour_is_first,
        }
        job.write_text(json.dumps(settings), encoding="utf-8")
        watchdog = Watchdog(self._timeout, lambda: journal.stat().st_size)
        command = ["python", machine.path(self._script), machine.path(job)]
        ending = self.environment.run(command, self._surroundings.adding(self._blocking_variables(refused)), watchdog)
        every = [*steps, *(ImportStep(library) for library in libraries)]
        attempts, is_finished = _read_journal(journal, every, ending)
        if not (attempts or is_finished):
            raise ToolError(f"Python does not start on {machine.title}: it {ending.how}\n{ending.output.excerpt()}")
        return ProbeRun(attempts, ending if is_finished and ending.status else None, watchdog.left_running)

    def _blocking_variables(self, libraries: Collection[str]) -> dict[str, str]:
        """Return an LD_LIBRARY_PATH setting that makes these libraries fail to load.

        The loader finds empty files under their names first, and gives up.
        """
        if not libraries:
            return {}
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        for name in libraries:
            (folder / name).touch()
            (folder / f"{name.partition('.so')[0]}.so").touch()
        folders = [str(folder), self._surroundings.inherited.get("LD_LIBRARY_PATH")]
        return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def write_bytecode(bench: Bench, emulated: Installation, steps: Sequence[ImportStep]) -> None:
    """Import modules with an emulator's Python but without the emulator, under which compiling takes far longer."""
    direct = copy(emulated)
    direct.machine = replace(emulated.machine, launcher=())  # type: ignore[call-arg]
    Probe(bench, direct).run(steps)


def _read_journal(journal: Path, steps: Sequence[ImportStep], ending: Ending) -> tuple[list[Attempt], bool]:
    """Parse the probe's journal into an attempt for each step that began, and return those and whether it finished."""
    events: list[dict[str, Any]] = []
    for line in journal.read_bytes().splitlines():
        # The last line is cut if the process was killed as it wrote.
        with suppress(ValueError):
            events.append(json.loads(line))
    attempts: list[Attempt] = []
    for event in events:
        match event:
            case {"started": number}:
                attempts.append(Attempt(steps[number], death=ending, output=ending.output.tail))
            case {"importing": module} if attempts:
                attempts[-1].imported.append(module)
            case {"read_input": _} if attempts:
                attempts[-1].read_input = True
            case {"raised": chain, "libraries": libraries, "has_gil": has_gil} if attempts:
                raised = [Raised(kind, text, lacking, [Frame(*f) for f in own]) for kind, text, lacking, own in chain]
                attempts[-1] = replace(attempts[-1], death=None, raised=raised, libraries=libraries, has_gil=has_gil)
    return attempts, any("finished" in event for event in events)
