"""The trial `lowest`: what imported with the newest dependencies also does with the lowest versions."""

import re
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials import clean
from shipway.trials.bench import Bench, NothingToTryError, Trial
from shipway.trials.cache import remembered, state_of
from shipway.trials.imports.importing import Imports, contents_of, import_all
from shipway.wording import some

_LOWEST = "the lowest versions of its dependencies"


def _run(bench: Bench) -> list[Observation]:
    if not bench.subject.package.has_dependencies:
        raise NothingToTryError("it has no dependencies")
    usual = clean.working_environment(bench)
    order = bench.order(requirements=(), lowest=True, from_source=usual.built_without_a_compiler())
    environment = bench.install(usual.machine, order, usual.python)
    newest = usual.versions()
    lowered = {name: version for name, version in environment.versions().items() if newest.get(name) != version}

    def attempt() -> list[Observation]:
        steps = clean.steps_that_worked(bench, contents_of(bench, usual).steps)
        imports = import_all(bench, environment, steps, f"with {_LOWEST}", worked_before=True)
        return [_blame_lowered_dependencies(seen, imports, lowered, environment.site) for seen in imports.found]

    return remembered(bench, ["lowest", state_of(environment), newest], attempt) if lowered else []


def _blame_lowered_dependencies(
    seen: Observation, imports: Imports, lowered: dict[str, str], site: Path
) -> Observation:
    """Return an observation of the "lowest" trial as a warning that names the lowered dependencies behind it.

    These are the ones that the exception mentions, or else all of them. A note is returned unchanged.
    """
    if seen.severity == "note":
        return seen
    evidence = str([attempt.raised for step, attempt in imports.attempts.items() if step.module in seen.modules[:1]])
    mentioned = [
        name
        for found in distributions(path=[str(site)])
        if (name := canonicalize_name(found.name)) in lowered
        and any(
            re.search(rf"\b{re.escape(top)}\b", evidence)
            for top in {f.parts[0].partition(".")[0] for f in found.files or ()} - {"", "__pycache__"}
        )
    ]
    versions = some([f"{name} {lowered[name]}" for name in mentioned or lowered], 6)
    message = seen.message.replace(_LOWEST, versions)
    symbol = mentioned[0] if mentioned else None
    return replace(seen, severity="warning", message=message, fix=FIXES["a lower bound"], symbol=symbol)


TRIAL = Trial(_run, fails_on="warning")
