"""The trial `oldest-machine`: a wheel's native code imports on the oldest Linux machine that its tag promises."""

from contextlib import suppress

from shipway.errors import MissingToolError
from shipway.machines.machine import Machine
from shipway.machines.oldest import has_oldest_machine, oldest_machine
from shipway.rules.trial_results import Observation
from shipway.trials import clean, musl, native_code
from shipway.trials.bench import Bench, NothingToTryError, Trial
from shipway.trials.cache import remembered, state_of
from shipway.trials.imports.importing import import_all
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
    environment = native_code.install_on(bench, machine)
    steps = native_code.steps_in(bench, environment)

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


TRIAL = Trial(_run)
