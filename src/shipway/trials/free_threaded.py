"""The trial `free-threaded`: extensions import on each free-threaded Python that the tag admits, with the GIL off."""

import re
from dataclasses import replace

from shipway.pipeline.pythons import is_free_threaded
from shipway.rules.trial_results import Observation
from shipway.trials import clean, native_code
from shipway.trials.bench import Bench, NothingToTryError, Trial, remembered, state_of
from shipway.trials.imports.importing import contents_of, import_all
from shipway.trials.imports.probing import Conditions
from shipway.trials.subject import Subject

_RELEASED = ("3.13t", "3.14t", "3.15t")


def _parts(subject: Subject) -> list[Subject]:
    """Return a wheel that may hold extensions, once for each free-threaded Python that would install it."""
    wheel = subject.package
    if not (wheel.kind == "wheel" and any(member.endswith((".so", ".pyd")) for member in wheel.members)):
        return []
    versions = dict.fromkeys([*_RELEASED, *filter(is_free_threaded, subject.pythons)])
    return [replace(subject, part=version) for version in versions if wheel.admits(version)]


def _run(bench: Bench) -> list[Observation]:
    version = bench.subject.part
    environment = clean.working_environment(bench)
    contents = contents_of(bench, environment)
    if not contents.extensions:
        raise NothingToTryError("it has no extension module")
    if environment.python.version != version:
        environment = native_code.install_on(bench, environment.machine, bench.python(environment.machine, [version]))
    bench.pythons = [version]
    steps = native_code.steps_in(bench, environment)

    def attempt() -> list[Observation]:
        imports = import_all(bench, environment, steps, Conditions(f"on free-threaded Python {version}"))
        if (first := next((attempt for attempt in imports.attempts.values() if attempt.has_gil), None)) is None:
            return imports.found
        # Python's warning names the extension, which may be a dependency's.
        named = re.search(r"\(GIL\).* module '([\w.]+)'", first.output)
        module = named[1] if named else first.step.module
        message = f"`{first.step}` turns the GIL back on in Python {version}, as {module} does not declare Py_mod_gil."
        fix = "make that module safe for threads, and declare Py_MOD_GIL_NOT_USED"
        seen = Observation("warning", message, fix, path=contents.modules.get(module), symbol=module)
        return [*imports.found, seen if contents.owns(module) else replace(seen, severity="note")]

    return remembered(bench, ["free-threaded", state_of(environment), steps], attempt)


TRIAL = Trial(_run, _parts)
