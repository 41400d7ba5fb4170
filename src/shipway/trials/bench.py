"""What a trial is, and the bench on which it runs: machines, Pythons and environments that trials share."""

import re
import tempfile
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from packaging.tags import platform_tags
from pydantic import TypeAdapter

from shipway import files
from shipway.errors import BuildError, MissingToolError, ShipwayError, ToolError
from shipway.host import cache
from shipway.host.processes import Log
from shipway.machines import machine_for
from shipway.machines.environment import Installation, Order
from shipway.machines.machine import Emulator, Machine, has_glibc_for, lacks_instructions_of
from shipway.pipeline import baselines
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.pythons import Interpreter
from shipway.rules.trial_results import Observation, Timing
from shipway.trials.subject import Subject

T = TypeVar("T")
_ENTRY = TypeAdapter(tuple[list[Observation], list[str]])


class NothingToTryError(ShipwayError):
    """No machine could run a trial on this package, so that the user has nothing to install."""


class TrialFailedError(ShipwayError):
    """A trial cannot go on, by the package's own fault."""

    def __init__(self, message: str, fix: str, output: str | None = None) -> None:
        super().__init__(message)
        self.observation = Observation("error", message, fix, output)


@dataclass
class Bench:
    """One trial's subject, work folder and log. It notes where the trial has run."""

    subject: Subject
    work: Path
    log: Log
    shared: dict[Hashable, Any] = field(default_factory=dict)
    """What the trials of one package have made or found so far. See `once`."""
    machine: Machine = field(default_factory=Machine)
    """The machine of the latest installation."""
    pythons: list[str] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` returns, or raise what it raises, calling it once for all trials of the package."""
        if key not in self.shared:
            try:
                self.shared[key] = make()
            except ShipwayError as error:
                self.shared[key] = error
        if isinstance(self.shared[key], ShipwayError):
            raise self.shared[key]
        made: T = self.shared[key]
        return made

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def usual_machine(self) -> Machine:
        """Return the machine that runs the wheel here. Raise MissingToolError if there is none."""
        target = self.subject.package.target
        if target and not target.platform:
            raise MissingToolError(f"this machine cannot run code for {target.label}")
        # A system such as WebAssembly or FreeBSD has no target.
        tags = {tag.platform for tag in self.subject.package.tags}
        if tags and not (target or tags & {"any", *platform_tags()}):
            raise MissingToolError(f"this machine cannot run code for {min(tags)}")
        machine = machine_for(PLATFORMS[str(target.platform)] if target else None, self.subject.image)
        if target and machine.is_this_one and not has_glibc_for(target):
            raise MissingToolError(f"this machine's glibc is older than {target.label} needs")
        level = baselines.chosen(self.subject.baselines, "x86_64", None)
        if target and target.arches == ("x86_64",) and baselines.features(level) and lacks_instructions_of(level):
            raise MissingToolError(f"this machine's processor is older than {level}")
        return machine

    def python(self, machine: Machine, versions: Sequence[str] | None = None) -> Interpreter:
        """Return the first of these Pythons, or of the subject's, that the machine has or can fetch."""
        obstacles = []
        for version in self.subject.pythons if versions is None else versions:
            try:
                return machine.python(version, self.log)
            except MissingToolError as error:
                obstacles.append(error)
                self.log.write(f"== no Python {version}: {error}")
        raise obstacles[0] if obstacles else MissingToolError("it is for none of the Pythons that can be tried")

    def order(self, **changes: Any) -> Order:
        subject = self.subject
        usual = Order(subject.package, subject.siblings, subject.asked.requirements, index_url=subject.index_url)
        return replace(usual, against=subject.against, **changes)

    def install(self, machine: Machine, order: Order, python: Interpreter | None = None, use: str = "") -> Installation:
        """Return an environment on `machine` that holds what is ordered. Trials that name the same `use` share it.

        Raise TrialFailedError if the wheel does not install, MissingToolError if its dependencies cannot be had for
        this machine, and ToolError if something else went wrong.
        """
        self.machine = machine
        chosen = python or self.python(machine)
        self.pythons += [chosen.version] * (chosen.version not in self.pythons)
        key = (use, machine, chosen, order.wheel.file, order.requirements, order.extras, order.lowest)
        return self.once(key, lambda: self._install(machine, order, chosen))

    def _install(self, machine: Machine, order: Order, python: Interpreter) -> Installation:
        self.log.step(f"installing it for Python {python.version}")
        try:
            environment = Installation(python, machine, self.new_folder(), self.log)
        except BuildError as error:
            raise ToolError(f"uv cannot use Python {python.version}: {installer_output(error)}") from error
        try:
            environment.install(order)
        except BuildError as error:
            words = installer_output(error)
            if not is_refusal(error):
                raise ToolError(f"it could not be installed on {machine.title}: {words}") from error
            # Here dependencies have to come as wheels, which their makers need not offer.
            if order.only_wheels or isinstance(machine, Emulator):
                raise MissingToolError(f"it cannot be installed on {machine.title}: {words}") from error
            fix = "correct the wheel or its requirements, as the installer says"
            raise TrialFailedError(f"It could not be installed on Python {python.version}.", fix, words) from error
        return environment


class Trial(NamedTuple):
    """One way to use a package. The module of a trial's name holds it as TRIAL."""

    run: Callable[[Bench], Iterable[Observation]]
    """A function that returns what it has found.

    It raises MissingToolError if this machine cannot run the trial, ToolError if something went wrong,
    NothingToTryError if the trial does not apply after all, and TrialFailedError if the package stops it.
    """
    parts: Callable[[Subject], Iterable[Subject]] = lambda subject: [subject] * (subject.package.kind == "wheel")
    """A function that returns the subjects to run on, each of which gets a result. By default that is any wheel."""
    fails_on: str = "error"
    """The severity at which the result is "failed"."""


def installer_output(error: BuildError) -> str:
    """Return uv's own output from a failed command's error, without the first line and the "Using ..." lines."""
    lines = str(error).splitlines()[1:] or [str(error)]
    return "\n".join(line for line in lines if not line.strip().startswith("Using "))


def is_refusal(error: BuildError) -> bool:
    """Return whether the installer has refused what it was given, as opposed to failing to fetch or build another."""
    return not re.search(r"(?m)^\W*(error|cause): (Failed to (fetch|download|build)|Request failed)", str(error))


def remembered(bench: Bench, key: object, attempt: Callable[[], Iterable[Observation]]) -> list[Observation]:
    """Return what `attempt` finds, or what it found when it last passed on the same files and with the same key."""
    subject = bench.subject
    hashes = bench.once(
        subject.package.file, lambda: list(map(files.sha256, (subject.package.file, *subject.siblings)))
    )
    settings = [
        subject.external,
        subject.asked.timeout,
        sorted(file.name for file in subject.relatives),
        cache.own_code(),
    ]
    file = cache.root() / "trials" / files.digest([key, hashes[0], sorted(hashes), settings])

    def stays_true(found: list[Observation]) -> bool:
        """Return whether no error is among these, nor a failure whose weight depends on the previous release."""
        return not any(seen.severity == "error" or (seen.modules and subject.previous) for seen in found)

    if subject.asked.use_cache and file.is_file():
        found, pythons = _ENTRY.validate_json(file.read_bytes())
        if stays_true(found):
            bench.pythons = pythons
            return found
    file.unlink(missing_ok=True)
    found = list(attempt())
    if stays_true(found):
        files.write_text(file, _ENTRY.dump_json((found, bench.pythons)).decode())
    return found


def state_of(environment: Installation) -> object:
    """Return what decides a trial in this environment, for a key: the machine, the Python and the versions."""
    return [environment.machine, environment.python, environment.versions()]
