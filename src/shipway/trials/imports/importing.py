"""Import everything in an installed wheel, confirm each error, and group the failures by their cause."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from shipway.errors import MissingToolError, ToolError
from shipway.machines.environment import Installation
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials.bench import Bench
from shipway.trials.imports.contents import Contents, ImportStep
from shipway.trials.imports.diagnosis import (
    FOR_ANOTHER_PLATFORM,
    LASTING_EXCUSES,
    MIXES_MACHINES,
    Cause,
    Diagnosis,
    excused,
    fix_for_death,
)
from shipway.trials.imports.probing import USUAL, Attempt, Conditions, Probe, ProbeRun
from shipway.trials.previous import NotComparedError, install_previous
from shipway.wording import plural, some

_MOST_HANGS = 3
_MOST_CRASHES = 50
_MOST_CONFIRMATIONS = 50
_AS_BEFORE = "fails in the same way in the previous release"
_THAT_PACKAGES_FAULT = "none is needed here, as the fault is that package's"


@dataclass
class Imports:
    """What importing a wheel's modules showed."""

    attempts: dict[ImportStep, Attempt] = field(default_factory=dict)
    causes: dict[ImportStep, Cause] = field(default_factory=dict)
    found: list[Observation] = field(default_factory=list)
    imported_at_once: set[str] = field(default_factory=set)
    """The names of the modules that importing the top-level packages pulled in."""
    is_complete: bool = True
    """Whether the imports went on to the last module."""

    def outcomes(self) -> dict[str, str | None]:
        """Return the key of each step's failure, or None if it worked, by the step's name."""
        return {str(step): self.causes[step].key if step in self.causes else None for step in self.attempts}


def contents_of(bench: Bench, environment: Installation) -> Contents:
    """Return the subject's modules and scripts as they are installed in an environment."""
    return bench.once((environment, "contents"), lambda: Contents(bench.subject.package, environment.site))


def import_all(
    bench: Bench,
    environment: Installation,
    steps: Sequence[ImportStep],
    conditions: Conditions = USUAL,
    usually: Imports | None = None,
) -> Imports:
    """Import the steps' modules in an environment, compare each failure with the previous release, and return all that.

    Failures that `usually` has too are left out. If no main package imports and the wheel is not at fault, raise
    MissingToolError or ToolError.
    """
    importer = _Importer(bench, environment, conditions)
    imports = importer.run(steps)
    importer.excuse_other_platforms()
    if usually:
        for step in importer.hold_against(usually, is_previous_release=False):
            del imports.causes[step]
    if imports.causes and bench.subject.previous:
        try:
            importer.compare_with_the_previous_release()
        except NotComparedError as error:
            message = f"Its failures were not compared with the previous release: {error}."
            imports.found.append(
                Observation(
                    "note",
                    message,
                    "make that release readable, or give it to `shipway try` with --previous",
                    cause=message,
                )
            )
    imports.found = list(dict.fromkeys([*importer.observations(), *imports.found]))
    main = [imports.causes.get(step) for step in importer.contents.main_packages if step in imports.attempts]
    has_no_error = not any(seen.severity == "error" for seen in imports.found)
    if has_no_error and main and main[0] and all(cause and cause.excuse not in (None, _AS_BEFORE) for cause in main):
        # Where users would fail in the same way, a broken dependency leaves the release without proof.
        went_wrong = main[0].fix == _THAT_PACKAGES_FAULT and environment.machine.is_this_one and conditions == USUAL
        name = next(iter(importer.contents.main_packages))
        raise (ToolError if went_wrong else MissingToolError)(f"{name} {main[0].excuse} ({main[0].words})")
    return imports


class _Importer:
    """One pass of importing a wheel's modules in child processes and diagnosing the failures."""

    def __init__(
        self, bench: Bench, environment: Installation, conditions: Conditions, worked_before: bool = False
    ) -> None:
        subject = bench.subject
        self.contents = contents_of(bench, environment)
        self._bench = bench
        self._conditions = conditions
        self._probe = Probe(bench, environment, conditions)
        self._where = conditions.where or f"on {environment.machine.title}"
        self._found = Imports()
        self._diagnosis = Diagnosis(
            self.contents,
            environment.machine,
            subject.external,
            self._found.imported_at_once,
            worked_before,
            subject.relatives,
            has_variants=bool(subject.release and len(subject.release.settings.variants) > 1),
        )
        self._confirmed: set[object] = set()
        self._controls: dict[tuple[str, ...], list[Attempt]] = {}

    def run(self, steps: Sequence[ImportStep]) -> Imports:
        """Import each step's module, and return the attempts, the causes of failures and any side effects.

        After a crash or a hang, a new process goes on with the remaining steps.
        """
        found = self._found
        pending = list(steps)
        deaths = list[Attempt]()
        while pending:
            run = self._probe.run([*self._working_packages(), *pending])
            new = [attempt for attempt in run.attempts if attempt.step not in found.attempts]
            found.attempts |= {attempt.step: attempt for attempt in new}
            found.imported_at_once.update(name for attempt in new if attempt.step.is_top for name in attempt.imported)
            for attempt in (attempt for attempt in new if attempt.failed):
                self._judge(attempt, is_first=attempt is run.attempts[0])
            self._note_side_effects(run)
            failed = {step.module for step in found.causes if not step.script}
            pending = [step for step in pending if step not in found.attempts and failed.isdisjoint(step.packages)]
            deaths += [attempt for attempt in new if attempt.death]
            hangs = sum(bool(attempt.death and attempt.death.stopped) for attempt in deaths)
            if pending and (not new or hangs >= _MOST_HANGS or len(deaths) >= _MOST_CRASHES):
                message = f"After these failures, {plural(len(pending), 'more module')} went untried {self._where}."
                found.found.append(Observation("warning", message, "mend the failures, and try again"))
                found.is_complete = False
                break
        self._excuse_loader_crashes(deaths)
        return found

    def excuse_other_platforms(self) -> None:
        """Excuse each module that the package imports only after a platform test which is false on this machine.

        A module that only such modules import is excused too.
        """
        causes = self._found.causes
        guards = self.contents.guards
        tests = {
            step: [
                ImportStep(guard.importer, condition=guards.platform_test(guard)) for guard in guards.of(step.module)
            ]
            for step in causes
            if not (step.script or step in self.contents.main_packages or step.module in self._found.imported_at_once)
        }
        asked = list(dict.fromkeys(test for own in tests.values() for test in own if test.condition))
        untrue = {attempt.step for attempt in self._probe.run(asked).attempts if not attempt.failed} if asked else ()
        foreign = set[str]()
        while more := [
            step
            for step, own in tests.items()
            if own and step.module not in foreign and all(t in untrue or foreign.intersection(t.packages) for t in own)
        ]:
            foreign.update(step.module for step in more)
            causes |= {step: excused(causes[step], FOR_ANOTHER_PLATFORM) for step in more}

    def compare_with_the_previous_release(self) -> None:
        """Import the failed modules from the previous release, and excuse those that fail there in the same way.

        A release that no user can work with is not excused: one whose main package, scripts or whole native code fail.
        """
        found = self._found
        failed = {str(step) for step, cause in found.causes.items() if cause.excuse not in LASTING_EXCUSES}
        if not (failed and (previous := install_previous(self._bench, self._probe.environment))):
            return
        earlier = _Importer(*previous, self._conditions)
        steps = [step for step in earlier.contents.steps if str(step) in failed]
        try:
            before = earlier.run(list(dict.fromkeys([*earlier.contents.main_packages, *steps])) if steps else ())
        except ToolError as error:
            raise NotComparedError(str(error)) from error
        extensions = [step for step in self.contents.extensions if step in found.attempts]
        has_no_native_code = all(step in found.causes for step in extensions)
        for step in self.hold_against(before, is_previous_release=True):
            cause = found.causes[step]
            is_vital = step in self.contents.main_packages or step.script or (step.is_extension and has_no_native_code)
            # A failure that has kept other modules from being tried has to stand for those as well.
            if found.is_complete and not (cause.excuse or (is_vital and self._conditions.are_promised)):
                found.causes[step] = excused(cause, _AS_BEFORE)

    def hold_against(self, other: Imports, is_previous_release: bool) -> list[ImportStep]:
        """Judge again, with no excuse, the failures that `other` does not have. Return those that it has too."""
        causes = self._found.causes
        outcomes = other.outcomes()
        new = [step for step in causes if outcomes.get(str(step), "untried") is None]
        # Only errors have been confirmed in a fresh process so far.
        doubtful = [s for s in new if causes[s].severity != "error" and causes[s].excuse not in LASTING_EXCUSES]
        again = _Importer(self._bench, self._probe.environment, self._conditions, worked_before=True).run(doubtful)
        for step in (step for step in doubtful if step in again.attempts):
            del causes[step]
        causes |= again.causes
        causes |= {step: replace(causes[step], is_regression=is_previous_release) for step in new if step in causes}
        return [step for step, cause in causes.items() if outcomes.get(str(step)) == cause.key]

    def _excuse_loader_crashes(self, deaths: list[Attempt]) -> None:
        """Lower segmentation faults to notes, if any import failed on a system library that the emulated machine lacks.

        An old loader that has failed on one of this machine's libraries can crash on the next file that it loads.
        """
        causes = self._found.causes
        if any(cause.excuse == MIXES_MACHINES for cause in causes.values()):
            crashed = (attempt.step for attempt in deaths if attempt.death and "SIGSEGV" in attempt.death.how)
            causes |= {step: excused(causes[step], MIXES_MACHINES) for step in crashed if step in causes}

    def _working_packages(self) -> list[ImportStep]:
        found = self._found
        return [step for step in self.contents.main_packages if step in found.attempts and step not in found.causes]

    def _judge(self, attempt: Attempt, is_first: bool) -> None:
        """Diagnose a failed import and record its cause, unless the import succeeds when retried in a fresh process.

        Only an error is retried. `is_first` says that the attempt was already the first one in its process.
        """
        found = self._found
        step = attempt.step
        diagnosis = self._diagnosis
        cause = diagnosis.of(attempt)
        if cause.severity == "note":
            found.causes[step] = cause
            return
        is_doubtful = cause.severity == "error" and not (attempt.death and attempt.death.stopped)
        if is_doubtful and cause.key not in self._confirmed and len(self._confirmed) < _MOST_CONFIRMATIONS:
            key = cause.key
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
        site = self.contents.site
        owners = {file.relative_to(site).parts[0] for file in site.rglob(cause.symbol)}
        return [ImportStep(name) for name in sorted(owners) if name.isidentifier() and not self.contents.owns(name)]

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
        others = tuple(dict.fromkeys(name for name in involved if name != "__main__" and not self.contents.owns(name)))
        if others and others not in self._controls:
            self._controls[others] = self._probe.run([ImportStep(name) for name in others]).attempts
        for control in self._controls.get(others, ()):
            if _fails_alike(control, attempt, self.contents):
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

    def observations(self) -> Iterator[Observation]:
        """Yield an observation for each failed import. Those with one cause are reported together."""
        for step, cause in self._found.causes.items():
            subject = f"The script {step.script}" if step.script else f"`{step}`"
            message = f"{subject} fails {self._where}: {cause.words.rstrip('.')}."
            remarks = ["It works in the previous release."] * cause.is_regression
            remarks += [f"It is raised at {cause.place}."] * bool(cause.place)
            remarks += [f'Its last output is "{cause.last_output}".'] * bool(cause.last_output)
            detail = " ".join(remarks) or None
            if cause.excuse:
                message = f"This module was not imported, as it {cause.excuse}."
                detail = f"Lacking: {cause.symbol}." if cause.symbol else f"It says: {cause.words.rstrip('.')}."
            names = (str(step) if step.script else step.module,)
            shared = cause.excuse or cause.key
            fix = cause.fix + ". If it is meant, run: shipway accept VERSION PATH --rule trial" * cause.is_regression
            yield Observation(cause.severity, message, fix, detail, step.path, cause.symbol, names, shared)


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
