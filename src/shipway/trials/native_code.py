"""Import a wheel's native code again with one thing changed, which is what several trials do."""

from contextlib import suppress
from dataclasses import replace

from shipway.errors import MissingToolError
from shipway.machines.environment import Installation
from shipway.machines.machine import Machine
from shipway.pipeline.pythons import Interpreter
from shipway.trials import clean
from shipway.trials.bench import Bench
from shipway.trials.imports.contents import ImportStep
from shipway.trials.imports.importing import contents_of


def install_on(bench: Bench, machine: Machine, python: Interpreter | None = None) -> Installation:
    """Install the wheel on another machine or Python, with dependencies for which nothing has to be compiled."""
    usual = _usual_environment(bench)
    order = bench.order(only_wheels=True, from_source=usual.built_without_a_compiler() if usual else ())
    return bench.install(machine, order, python)


def steps_in(bench: Bench, environment: Installation) -> list[ImportStep]:
    """Return the steps for the top-level packages and the extensions, without those that the clean trial saw fail."""
    contents = contents_of(bench, environment)
    wanted = {package for extension in contents.extensions for package in extension.packages}
    steps = [step for step in contents.steps if not step.script and (step.is_top or step.module in wanted)]
    return clean.steps_that_worked(_aside(bench), steps) if _usual_environment(bench) else steps


def _aside(bench: Bench) -> Bench:
    """Return a bench on which a look at the clean trial does not change where this one is reported to have run."""
    return replace(bench, pythons=[])


def _usual_environment(bench: Bench) -> Installation | None:
    """Return the clean trial's environment, or None if that trial was not asked for or cannot run here."""
    with suppress(MissingToolError):
        return clean.working_environment(_aside(bench)) if clean.has_run(bench) else None
    return None
