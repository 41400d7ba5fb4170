"""The trial `lowest`: what imported with the newest dependencies also does with the lowest versions."""

import re
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Observation
from shipway.trials import clean
from shipway.trials.bench import Bench, NothingToTryError, Trial, remembered, state_of
from shipway.trials.imports.importing import import_all
from shipway.trials.imports.probing import Conditions, Raised
from shipway.wording import some

_LOWEST = "the lowest versions of its dependencies"


def _run(bench: Bench) -> list[Observation]:
    if not bench.subject.package.required:
        raise NothingToTryError("it has no dependencies")
    usual = clean.working_environment(bench)
    order = bench.order(requirements=(), lowest=True, only_wheels=True, from_source=usual.built_without_a_compiler())
    environment = bench.install(usual.machine, order, usual.python)
    newest = usual.versions()
    lowered = {name: version for name, version in environment.versions().items() if newest.get(name) != version}

    def attempt() -> list[Observation]:
        usually = clean.imports(bench)
        steps = [step for step, attempt in usually.attempts.items() if not attempt.death]
        imports = import_all(bench, environment, steps, Conditions(f"with {_LOWEST}", are_promised=False), usually)
        raised = {step.module: attempt.raised for step, attempt in imports.attempts.items()}
        tops = _top_modules(environment.site)
        return [_blame_lowered_dependencies(seen, raised, lowered, tops) for seen in imports.found]

    return remembered(bench, ["lowest", state_of(environment), newest], attempt) if lowered else []


def _top_modules(site: Path) -> dict[str, set[str]]:
    return {
        canonicalize_name(found.name): {file.parts[0].partition(".")[0] for file in found.files or ()}
        for found in distributions(path=[str(site)])
    }


def _blame_lowered_dependencies(
    seen: Observation, raised: dict[str, list[Raised]], lowered: dict[str, str], tops: dict[str, set[str]]
) -> Observation:
    """Return an observation of the "lowest" trial as a warning that names the lowered dependencies behind it.

    These are the ones that the exception mentions, or else all of them. A note is returned unchanged.
    """
    if seen.severity == "note":
        return seen
    words = set(re.findall(r"\w+", str([raised.get(module) for module in seen.modules[:1]]))) - {"__pycache__"}
    mentioned = [name for name in lowered if not words.isdisjoint(tops.get(name, ()))]
    versions = some([f"{name} {lowered[name]}" for name in mentioned or lowered], 6)
    message = seen.message.replace(_LOWEST, versions)
    symbol = mentioned[0] if mentioned else None
    return replace(seen, severity="warning", message=message, fix=FIXES["a lower bound"], symbol=symbol)


TRIAL = Trial(_run, fails_on="warning")
