"""The trial `large-pages`: an aarch64 wheel imports on a Linux whose pages have 64 KiB."""

from dataclasses import replace

from shipway.errors import MissingToolError
from shipway.machines import qemu
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.rules.trial_results import Observation
from shipway.trials import native_code
from shipway.trials.bench import Bench, Trial, remembered, state_of
from shipway.trials.imports.importing import import_all
from shipway.trials.subject import Subject

_FIX = (
    "link with -z max-page-size=65536, and build an allocator such as jemalloc for that page size (--with-lg-page=16)"
)


def _parts(subject: Subject) -> list[Subject]:
    target = subject.package.target
    return [subject] * bool(subject.package.kind == "wheel" and target and target.platform == "linux-aarch64")


def _run(bench: Bench) -> list[Observation]:
    environment = native_code.install_on(bench, qemu.with_large_pages())
    steps = native_code.steps_in(bench, environment)

    def attempt() -> list[Observation]:
        asking = ["python", "-c", "import os; print(os.sysconf('SC_PAGE_SIZE'))"]
        answer = environment.run(asking, Surroundings.of_a_stranger(environment.folder, ()), Watchdog(300))
        if str(qemu.LARGE_PAGE) not in answer.output.tail.splitlines():
            raise MissingToolError("this qemu cannot change the page size, which versions before 9 can")
        found = import_all(bench, environment, steps).found
        return [replace(seen, fix=_FIX) if seen.severity == "error" else seen for seen in found]

    return remembered(bench, ["large-pages", state_of(environment), steps], attempt)


TRIAL = Trial(_run, _parts)
