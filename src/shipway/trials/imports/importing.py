"""Import everything in an installed wheel, confirm each error, and group the failures by their cause."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from shipway.errors import MissingToolError, ShipwayError, ToolError
from shipway.machines.environment import Installation
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials.bench import Bench
from shipway.trials.imports.contents import Contents, ImportStep
from shipway.trials.imports.diagnosis import MIXES_MACHINES, Cause, Diagnosis, excused, fix_for_death
from shipway.trials.imports.probing import Attempt, Probe, ProbeRun
from shipway.wording import plural, some

_MOST_HANGS = 3
_MOST_CRASHES = 50
_THAT_PACKAGES_FAULT = "none is needed here, as the fault is that package's"


@dataclass
class Imports:
    """What importing a wheel's modules showed."""

    attempts: dict[ImportStep, Attempt] = field(default_factory=dict)
    causes: dict[ImportStep, Cause] = field(default_factory=dict)
    found: list[Observation] = field(default_factory=list)
    obstacle: ShipwayError | None = None
    """The reason why no main package could be imported, if that is not the wheel's fault."""

    @property
    def imported_at_once(self) -> set[str]:
        """Return the names of the modules that importing the top-level packages pulled in."""
        return {name for step, attempt in self.attempts.items() if step.is_top for name in attempt.imported}


def contents_of(bench: Bench, environment: Installation) -> Contents:
    """Return the subject's modules and scripts as they are installed in an environment."""
    return bench.once((environment, "contents"), lambda: Contents(bench.subject.package, environment.site))


def import_all(
    bench: Bench, environment: Installation, steps: Sequence[ImportStep], where: str = "", worked_before: bool = False
) -> Imports:
    """Import the steps' modules in an environment, and return what happened.

    Raise the obstacle if no main package imports and the wheel is not at fault. `where` completes "fails ..." in
    messages. `worked_before` says that these imports succeeded in the clean trial.
    """
    where = where or f"on {environment.machine.title}"
    probe = Probe(bench, environment)
    imports = _Importer(contents_of(bench, environment), probe, bench.subject.external, where, worked_before).run(steps)
    if imports.obstacle and not any(seen.severity == "error" for seen in imports.found):
        raise imports.obstacle
    return imports


class _Importer:
    """One pass of importing a wheel's modules in child processes and diagnosing the failures."""

    def __init__(
        self, contents: Contents, probe: Probe, external: Sequence[str], where: str, worked_before: bool
    ) -> None:
        self._contents = contents
        self._probe = probe
        self._where = where
        self._diagnosis = Diagnosis(contents, probe.environment.machine, external, (), worked_before)
        self._found = Imports()
        self._confirmed: set[object] = set()
        self._controls: dict[tuple[str, ...], list[Attempt]] = {}

    def run(self, steps: Sequence[ImportStep]) -> Imports:
        """Import each step's module, and return the attempts, the causes of failures and the problems to report.

        After a crash or a hang, a new process goes on with the remaining steps.
        """
        found = self._found
        pending = list(steps)
        deaths = list[Attempt]()
        while pending:
            run = self._probe.run([*self._working_packages(), *pending])
            new = [attempt for attempt in run.attempts if attempt.step in pending]
            found.attempts |= {attempt.step: attempt for attempt in new}
            for attempt in (attempt for attempt in new if attempt.failed):
                self._judge(attempt, is_first=attempt is run.attempts[0])
            self._note_side_effects(run)
            failed = [step.module for step in found.causes if not step.script]
            pending = [step for step in pending if step not in found.attempts and not any(map(step.lies_in, failed))]
            if any(attempt.step.is_sample and attempt.death and attempt.death.stopped for attempt in new):
                # Where one example is a program that never ends, the others are too.
                pending = [step for step in pending if not step.is_sample]
            deaths += [attempt for attempt in new if attempt.death]
            hangs = sum(bool(attempt.death and attempt.death.stopped) for attempt in deaths)
            if pending and (not new or hangs >= _MOST_HANGS or len(deaths) >= _MOST_CRASHES):
                message = f"After these failures, {plural(len(pending), 'more module')} went untried {self._where}."
                found.found.append(Observation("warning", message, "mend the failures, and try again"))
                break
        self._excuse_loader_crashes(deaths)
        found.found = list(dict.fromkeys([*self._observations(), *found.found]))
        main = [step for step in self._contents.main_packages if step in steps]
        if main and all(step in found.causes and found.causes[step].excuse for step in main):
            cause = found.causes[main[0]]
            # An emulator can be what a dependency fails on. On this machine itself, users would fail in the same way.
            went_wrong = cause.fix == _THAT_PACKAGES_FAULT and self._probe.environment.machine.is_this_one
            found.obstacle = (ToolError if went_wrong else MissingToolError)(
                f"{main[0]} {cause.excuse} ({cause.words})"
            )
        return found

    def _excuse_loader_crashes(self, deaths: list[Attempt]) -> None:
        """Lower segmentation faults to notes, if any import failed on a system library that the emulated machine lacks.

        An old loader that has failed on one of this machine's libraries can crash on the next file that it loads.
        """
        causes = self._found.causes
        if any(cause.excuse == MIXES_MACHINES for cause in causes.values()):
            crashed = (attempt.step for attempt in deaths if attempt.death and "SIGSEGV" in attempt.death.how)
            causes |= {step: excused(causes[step], MIXES_MACHINES) for step in crashed if step in causes}

    def _working_packages(self) -> list[ImportStep]:
        """Return the wheel's main packages that have been imported without a failure so far."""
        found = self._found
        return [step for step in self._contents.main_packages if step in found.attempts and step not in found.causes]

    def _judge(self, attempt: Attempt, is_first: bool) -> None:
        """Diagnose a failed import and record its cause, unless the import succeeds when retried in a fresh process.

        Only an error is retried. `is_first` says that the attempt was already the first one in its process.
        """
        found = self._found
        step = attempt.step
        diagnosis = replace(self._diagnosis, imported_at_once=found.imported_at_once)
        cause = diagnosis.of(attempt)
        if cause.severity == "note":
            found.causes[step] = cause
            return
        is_doubtful = cause.severity == "error" and not (attempt.death and attempt.death.stopped)
        if is_doubtful and (key := _cause_key(cause)) not in self._confirmed:
            # The failure may come from what else this process has imported, or from what it has not.
            first = self._providers(step, cause)
            if first or not is_first:
                earlier = [other for other in self._working_packages() if other != step]
                again = self._probe.run([*first, *earlier, step]).attempts[-1]
                if again.step == step:
                    found.attempts[step] = attempt = replace(again, imported=[*attempt.imported, *again.imported])
                    if not again.failed:
                        return
                    cause = diagnosis.of(again)
            self._confirmed.add(key)
        found.causes[step] = self._blamed_on_a_dependency(attempt, cause) or cause

    def _providers(self, step: ImportStep, cause: Cause) -> list[ImportStep]:
        """Return steps that import the dependencies which ship the library that an extension failed to find.

        Users import such a dependency first, which loads the library.
        """
        if not (step.is_extension and cause.symbol and re.search(r"\.(so|dll|dylib)", cause.symbol)):
            return []
        site = self._contents.site
        owners = {file.relative_to(site).parts[0] for file in site.rglob(cause.symbol)}
        return [ImportStep(name) for name in sorted(owners) if name.isidentifier() and not self._contents.owns(name)]

    def _blamed_on_a_dependency(self, attempt: Attempt, cause: Cause) -> Cause | None:
        """Return `cause` lowered to a note if a dependency fails in the same way by itself, or else None.

        To find out, the other packages' modules that were involved are imported without the wheel.
        """
        if attempt.death:
            involved = attempt.imported
        else:
            # An extension has no frame, but the ImportError names it, and its import was the last to begin.
            involved = [frame.module for raised in attempt.raised for frame in raised.frames if frame.module]
            involved += [name for name in attempt.imported[-1:] if attempt.raised[0].kind != "ModuleNotFoundError"]
        others = tuple(dict.fromkeys(name for name in involved if name != "__main__" and not self._contents.owns(name)))
        if others and others not in self._controls:
            self._controls[others] = self._probe.run([ImportStep(name) for name in others]).attempts
        for control in self._controls.get(others, ()):
            if _fails_alike(control, attempt, self._contents):
                excuse = f"needs {control.step.module}, which fails by itself {self._where}"
                return replace(cause, severity="note", excuse=excuse, fix=_THAT_PACKAGES_FAULT)
        return None

    def _note_side_effects(self, run: ProbeRun) -> None:
        """Record problems for imports that read standard input, leave processes running, or break Python's exit."""
        problems = self._found.found
        fix = FIXES["a side effect"]
        for attempt in (attempt for attempt in run.attempts if attempt.read_input and not attempt.failed):
            step = attempt.step
            message = f"`{attempt.step}` reads standard input, so it hangs in a terminal."
            problems.append(Observation("error" if step.is_top else "warning", message, fix, path=step.path))
        if run.left_running:
            message = f"Importing it leaves processes running after Python has ended: {some(run.left_running)}."
            problems.append(Observation("warning", message, fix))
        # Importing every module together is nothing that a user does, so only the packages themselves count here.
        if run.bad_exit and (packages := self._working_packages()):
            alone = run if len(run.attempts) == len(packages) else self._probe.run(packages)
            if ending := alone.bad_exit:
                message = f"After `{packages[0]}` {self._where}, Python cannot exit: it {ending.how}."
                problems.append(Observation("error", message, fix_for_death(ending), path=packages[0].path))

    def _observations(self) -> Iterator[Observation]:
        """Yield an observation for each failed import. Those with one cause are reported together."""
        for step, cause in self._found.causes.items():
            subject = f"The script {step.script}" if step.script else f"`{step}`"
            message = f"{subject} fails {self._where}: {cause.words.rstrip('.')}."
            detail = f"It is raised at {cause.place}." if cause.place else None
            if cause.excuse:
                message = f"This module was not imported, as it {cause.excuse}."
                detail = f"Lacking: {cause.symbol}." if cause.symbol else f"It says: {cause.words.rstrip('.')}."
            names = (str(step) if step.script else step.module,)
            shared = cause.excuse or _cause_key(cause)
            yield Observation(cause.severity, message, cause.fix, detail, step.path, cause.symbol, names, shared)


def _cause_key(cause: Cause) -> str:
    """Return a key that is equal for failures with one cause: the missing module or library, or else the message.

    Library paths are removed from the message, since the loader starts it with the file at hand.
    """
    return cause.symbol or re.sub(r"\S+\.(so|pyd)[.\d]*\b", "", cause.words)


def _fails_alike(control: Attempt, attempt: Attempt, contents: Contents) -> bool:
    """Return whether `control`, an import of a dependency alone, failed in the same way as the wheel's `attempt`."""
    if any(map(contents.owns, control.imported)):
        # A dependency that imports the wheel in turn proves nothing.
        return False
    if control.death or attempt.death:
        return bool(control.death and attempt.death and control.death.how == attempt.death.how)
    if not control.failed:
        return False
    first = control.raised[0]
    # A module that is not there at all is one that the wheel should have required.
    is_absent = first.kind == "ModuleNotFoundError" and control.step.lies_in(str(first.lacking))
    return not is_absent and any((first.kind, first.text) == (raised.kind, raised.text) for raised in attempt.raised)
