"""The trial `clean`: every module imports in an empty environment, and every P/Invoke of a NuGet package binds."""

import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.machines.environment import Installation
from shipway.machines.installable import Installable
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.rules.wheel_format import holds_nothing
from shipway.secrets import hide_in_command
from shipway.trials.bench import Bench, NothingToTryError, Trial, TrialFailedError, remembered, state_of
from shipway.trials.dotnet import binding_program
from shipway.trials.imports.contents import ImportStep
from shipway.trials.imports.diagnosis import fix_for_death
from shipway.trials.imports.importing import Imports, contents_of, import_all
from shipway.trials.subject import Subject
from shipway.wording import some

_SECONDS_FOR_A_COMMAND = 600


def _parts(subject: Subject) -> list[Subject]:
    """Return a wheel, again for the newest Python if it serves several, or a NuGet package for each platform."""
    if subject.package.kind == "nuget":
        return binding_program.parts(subject)
    newest = [replace(subject, pythons=subject.later_pythons, part="newest")] * bool(subject.later_pythons)
    return [subject, *newest] if subject.package.kind == "wheel" else []


def _run(bench: Bench) -> list[Observation]:
    if bench.subject.package.kind == "nuget":
        return binding_program.bind(bench)
    bench.shared[TRIAL] = True
    found = observations(bench)
    return found if _main_packages_failed(bench) else [*found, *run_commands(bench, _environment(bench))]


def _environment(bench: Bench) -> Installation:
    return bench.install(bench.usual_machine(), bench.order())


def imports(bench: Bench) -> Imports:
    """Import every module in the clean environment, once, and return the full record of what happened."""
    environment = _environment(bench)
    steps = contents_of(bench, environment).steps
    return bench.once((environment, "imports"), lambda: import_all(bench, environment, steps))


def observations(bench: Bench) -> list[Observation]:
    """Return what importing every module in the clean environment shows, from the cache if that has passed before."""
    environment = _environment(bench)
    if not contents_of(bench, environment).steps:
        return [_without_modules(bench.subject.package)]
    key = ["clean", state_of(environment)]
    return bench.once((environment, "found"), lambda: remembered(bench, key, lambda: imports(bench).found))


def has_run(bench: Bench) -> bool:
    return TRIAL in bench.shared


def working_environment(bench: Bench) -> Installation:
    """Return the clean environment, for a trial that makes sense only if the package imports there."""
    with suppress(TrialFailedError):
        if not _main_packages_failed(bench):
            return _environment(bench)
    # If the clean trial has run, it has reported the fault.
    raise (NothingToTryError if has_run(bench) else MissingToolError)("the package fails the clean trial")


def steps_that_worked(bench: Bench, steps: Iterable[ImportStep]) -> list[ImportStep]:
    """Return those of `steps` that did not fail in the clean trial, and do not lie in a package that did."""
    failed = {module for seen in observations(bench) for module in seen.modules}
    return [step for step in steps if failed.isdisjoint([*step.packages, str(step)])]


def _main_packages_failed(bench: Bench) -> bool:
    """Return whether the clean trial has an error, and all of the wheel's main packages failed to import."""
    found = observations(bench)
    main = contents_of(bench, _environment(bench)).main_packages
    return not steps_that_worked(bench, main) and any(seen.severity == "error" for seen in found)


def run_commands(bench: Bench, environment: Installation) -> Iterator[Observation]:
    """Run the commands of `--run` in an environment, and yield an observation for each one that fails."""
    machine = environment.machine
    # A script's own folder may be the checkout, whose sources must not stand in for the wheel.
    around = Surroundings.of_a_stranger(environment.folder, bench.subject.external).adding({"PYTHONSAFEPATH": "1"})
    for words in bench.subject.asked.commands:
        shown = f"`{shlex.join(hide_in_command(words))}` fails on {machine.title}"
        try:
            ending = environment.run(words, around, Watchdog(_SECONDS_FOR_A_COMMAND * machine.slowness))
        except ToolError:
            raise
        except BuildError as error:
            fix = "name the package that brings the program with --with"
            yield Observation("error", f"{shown}: {str(error).partition(', which holds')[0]}.", fix)
            continue
        if lack := machine.shortcoming(ending.output.tail):
            raise MissingToolError(lack)
        if ending.status:
            fix = fix_for_death(ending) if ending.status < 0 else FIXES["another fault"]
            yield Observation("error", f"{shown}: it {ending.how}.", fix, ending.output.excerpt() or None)


def _without_modules(wheel: Installable) -> Observation:
    """Return what a wheel with nothing to import earns: an error if it holds nothing of use, or else a note."""
    content = [member for member in wheel.members if not member.partition("/")[0].endswith(".dist-info")]
    if not holds_nothing(content, wheel.metadata):
        return Observation("note", "It has no module, so it was only installed.", "none is needed, if that is meant")
    fix = f"{FIXES['a module or file of its own']}. If it is meant to hold no code, waive this"
    detail = f"It has {some(content)}." if content else None
    return Observation("error", "The wheel holds nothing to import or run.", fix, detail)


TRIAL = Trial(_run, _parts)
