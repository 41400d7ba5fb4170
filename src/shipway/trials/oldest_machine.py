"""The trial `oldest-machine`: a wheel's native code imports on the oldest Linux machine that its tag promises."""

from collections.abc import Sequence
from contextlib import suppress

from shipway.errors import MissingToolError
from shipway.machines.machine import Machine
from shipway.machines.oldest import has_oldest_machine, oldest_machine
from shipway.pipeline import baselines
from shipway.rules.trial_results import Observation
from shipway.trials import clean, musl
from shipway.trials.bench import Bench, NothingToTryError, Trial
from shipway.trials.cache import remembered, state_of
from shipway.trials.imports.contents import ImportStep
from shipway.trials.imports.importing import contents_of, import_all
from shipway.trials.imports.probing import write_bytecode


def _run(bench: Bench) -> list[Observation]:
    subject = bench.subject
    if (target := subject.package.target) is None:
        raise NothingToTryError("its tag promises no particular machine")
    if target.musl:
        return _with_musl(bench)
    if not has_oldest_machine(target):
        raise NothingToTryError("only an old Linux machine with x86-64 or aarch64 can be emulated")
    machine = oldest_machine(target, subject.baselines, bench.log)
    usual = None
    # Where no other machine here runs the wheel, or the clean trial is not asked for, this one judges alone.
    if clean.has_run(bench):
        with suppress(MissingToolError):
            usual = clean.working_environment(bench)
    steps = clean.steps_that_worked(bench, contents_of(bench, usual).steps) if usual else None
    environment = bench.install(machine, bench.order(from_source=usual.built_without_a_compiler() if usual else ()))
    steps = _native_steps(contents_of(bench, environment).steps if steps is None else steps)

    def attempt() -> list[Observation]:
        if machine.conda_platform is None:
            write_bytecode(bench, environment, steps)
        return import_all(bench, environment, steps).found

    found = remembered(bench, ["oldest-machine", state_of(environment), steps], attempt)
    has_failed = any(seen.severity == "error" for seen in found)
    return found if has_failed else [*found, *clean.run_commands(bench, environment)]


def _with_musl(bench: Bench) -> list[Observation]:
    """Have musl's loader bind the wheel's symbols, unless the wheel has been imported on musl itself."""
    with suppress(MissingToolError):
        bench.usual_machine()
        raise NothingToTryError("the clean trial runs on musl")
    bench.machine = Machine(musl.TITLE)
    return list(musl.bind_symbols(bench))


def _native_steps(steps: Sequence[ImportStep]) -> list[ImportStep]:
    """Return the steps for the top-level packages, and for the extensions and the packages that hold them.

    An extension that is named for a processor, such as one for AVX2, is left out.
    """
    extensions = [step for step in steps if step.is_extension and not baselines.names_a_cpu(step.module)]
    wanted = (step for step in steps if not (step.script or step.is_sample))
    return [step for step in wanted if step.is_top or any(other.lies_in(step.module) for other in extensions)]


TRIAL = Trial(_run)
