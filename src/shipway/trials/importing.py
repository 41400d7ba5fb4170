"""Import everything in an installed wheel, confirm each error, and group the failures by their cause."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Problem
from shipway.trials.contents import Contents, Step
from shipway.trials.diagnosis import MIXES_MACHINES, Cause, Diagnosis, excused, fix_for_death
from shipway.trials.probing import Attempt, Probe, Run
from shipway.wording import plural, some

_MOST_HANGS = 3
_MOST_CRASHES = 50


@dataclass
class Imports:
    """What importing a wheel's modules showed."""

    attempts: dict[Step, Attempt] = field(default_factory=dict)
    causes: dict[Step, Cause] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    obstacle: str | None = None
    """The reason why no main package could be imported, if that is not the wheel's fault."""

    @property
    def imported_at_once(self) -> set[str]:
        """Return the names of the modules that importing the top-level packages pulled in."""
        return {name for step, attempt in self.attempts.items() if step.is_top for name in attempt.imported}


class Importer:
    """One pass of importing a wheel's modules in child processes and diagnosing the failures."""

    def __init__(
        self, contents: Contents, probe: Probe, external: Sequence[str], where: str, worked_before: bool
    ) -> None:
        """Prepare to import a wheel's modules with `probe`.

        `where` completes "fails ..." in messages, such as "on wine". `worked_before` says that these imports succeeded
        in the clean trial.
        """
        self._contents = contents
        self._probe = probe
        self._where = where
        self._diagnosis = Diagnosis(contents, external, (), worked_before)
        self._found = Imports()
        self._confirmed: set[object] = set()
        self._controls: dict[tuple[str, ...], list[Attempt]] = {}

    def run(self, steps: Sequence[Step]) -> Imports:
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
                found.problems.append(Problem("warning", message, "mend the failures, and try again"))
                break
        self._excuse_loader_crashes(deaths)
        found.problems = list(dict.fromkeys([*self._grouped_problems(), *found.problems]))
        main = [step for step in self._contents.main_packages if step in steps]
        if main and all(step in found.causes and found.causes[step].excuse for step in main):
            found.obstacle = f"{main[0]} {found.causes[main[0]].excuse} ({found.causes[main[0]].words})"
        return found

    def _excuse_loader_crashes(self, deaths: list[Attempt]) -> None:
        """Lower segmentation faults to notes, if any import failed on a system library that the emulated machine lacks.

        An old loader that has failed on one of this machine's libraries can crash on the next file that it loads.
        """
        causes = self._found.causes
        if any(cause.excuse == MIXES_MACHINES for cause in causes.values()):
            crashed = (attempt.step for attempt in deaths if attempt.death and "SIGSEGV" in attempt.death.how)
            causes |= {step: excused(causes[step], MIXES_MACHINES) for step in crashed if step in causes}

    def _working_packages(self) -> list[Step]:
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

    def _providers(self, step: Step, cause: Cause) -> list[Step]:
        """Return steps that import the dependencies which ship the library that an extension failed to find.

        Users import such a dependency first, which loads the library.
        """
        if not (step.is_extension and cause.symbol and re.search(r"\.(so|dll|dylib)", cause.symbol)):
            return []
        site = self._contents.site
        owners = {file.relative_to(site).parts[0] for file in site.rglob(cause.symbol)}
        return [Step(name) for name in sorted(owners) if name.isidentifier() and not self._contents.owns(name)]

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
            self._controls[others] = self._probe.run([Step(name) for name in others]).attempts
        for control in self._controls.get(others, ()):
            if _fails_alike(control, attempt, self._contents):
                excuse = f"needs {control.step.module}, which fails by itself {self._where}"
                fix = "none is needed here, as the fault is that package's"
                return replace(cause, severity="note", excuse=excuse, fix=fix)
        return None

    def _note_side_effects(self, run: Run) -> None:
        """Record problems for imports that read standard input, leave processes running, or break Python's exit."""
        problems = self._found.problems
        fix = FIXES["a side effect"]
        for attempt in (attempt for attempt in run.attempts if attempt.read_input and not attempt.failed):
            step = attempt.step
            message = f"`{attempt.step}` reads standard input, so it hangs in a terminal."
            problems.append(Problem("error" if step.is_top else "warning", message, fix, path=step.path))
        if run.left_running:
            message = f"Importing it leaves processes running after Python has ended: {some(run.left_running)}."
            problems.append(Problem("warning", message, fix))
        # Importing every module together is nothing that a user does, so only the packages themselves count here.
        if run.bad_exit and (packages := self._working_packages()):
            alone = run if len(run.attempts) == len(packages) else self._probe.run(packages)
            if ending := alone.bad_exit:
                message = f"After `{packages[0]}` {self._where}, Python cannot exit: it {ending.how}."
                problems.append(Problem("error", message, fix_for_death(ending), path=packages[0].path))

    def _grouped_problems(self) -> Iterator[Problem]:
        """Yield one problem for each group of failed imports that share a cause."""
        groups: dict[object, dict[Step, Cause]] = {}
        for step, cause in self._found.causes.items():
            groups.setdefault((cause.excuse, None if cause.excuse else _cause_key(cause)), {})[step] = cause
        for group in groups.values():
            first = min(group, key=lambda step: group[step].severity != "error")
            cause = group[first]
            names = tuple(str(step) if step.script else step.module for step in group)
            symbols = list(dict.fromkeys(filter(None, (cause.symbol for cause in group.values()))))
            if cause.excuse:
                message = f"This module was not imported, as it {cause.excuse}."
                details = [f"Lacking: {some(symbols, 12)}." if symbols else f"{cause.words.rstrip('.')}."]
            else:
                subject = f"The script {first.script}" if first.script else f"`{first}`"
                message = f"{subject} fails {self._where}: {cause.words.rstrip('.')}."
                details = [f"It is raised at {cause.place}."] if cause.place else []
            if others := [step.script or step.module for step in group if step != first]:
                details.append(f"The same goes for {plural(len(others), 'more module')}: {some(others, 3)}.")
            symbol = symbols[0] if len(symbols) == 1 else None
            yield Problem(cause.severity, message, cause.fix, " ".join(details) or None, first.path, symbol, names)


def _cause_key(cause: Cause) -> object:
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
