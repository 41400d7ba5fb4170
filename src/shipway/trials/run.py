"""Run a package's trials, and turn the way in which each ends into a result."""

import tempfile
from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from shipway.errors import BuildError, MissingToolError
from shipway.host.processes import Log
from shipway.pipeline.rule_ids import TRIALS
from shipway.rules.trial_results import SMOKE, SPEED, Obstacle, Status, TrialResult
from shipway.terminal import show_if_asked
from shipway.trials.bench import Bench, NothingToTryError, Trial, TrialFailedError
from shipway.trials.subject import Subject


def _trial_named(name: str) -> Trial:
    trial: Trial = import_module(f"shipway.trials.{name.replace('-', '_')}").TRIAL
    return trial


def planned(subject: Subject, names: Collection[str]) -> Iterator[tuple[Subject, TrialResult]]:
    """Yield each run of the named trials that a package is due, with its result as long as it has not run."""
    for name in (name for name in (SMOKE, *TRIALS) if name in names):
        for part in _trial_named(name).parts(subject):
            result = TrialResult(artifact=part.label, trial=name, status=Status.NOT_RUN, part=part.part)
            result = replace(
                result, variant=part.variant, platform=part.platform, python=next(iter(part.pythons), None)
            )
            result = replace(result, gpu=part.cases[0].gpu) if name in (SMOKE, SPEED) else result
            yield part, replace(result, command=part.cases[0].label) if name == SMOKE else result


def run_trials(due: Collection[tuple[Subject, TrialResult]], log_for: Callable[[str], Log]) -> list[TrialResult]:
    """Run what `planned` has given for one package, and return the results. `log_for` returns a trial's log."""
    shared: dict[Hashable, Any] = {}
    with tempfile.TemporaryDirectory(prefix="shipway-trial-", ignore_cleanup_errors=True) as scratch:
        work = Path(scratch).resolve()
        return [_run(Bench(part, work, log_for(blank.trial), shared), blank).without_secrets() for part, blank in due]


def _run(bench: Bench, blank: TrialResult) -> TrialResult:
    trial = _trial_named(blank.trial)
    bench.log.next_step = "a smoke test" if blank.trial == SMOKE else f"the {blank.trial} trial"
    try:
        found = tuple(trial.run(bench))
    except TrialFailedError as error:
        found = (error.observation,)
    except (NothingToTryError, MissingToolError, BuildError) as error:
        show_if_asked(error)
        obstacle = Obstacle.WENT_WRONG if isinstance(error, BuildError) else Obstacle.CANNOT
        reason = " ".join(str(error).split()).rstrip(".")
        stopped = replace(blank, machine=bench.machine.title, reason=reason, timings=tuple(bench.timings))
        return (
            replace(stopped, exists=False)
            if isinstance(error, NothingToTryError)
            else replace(stopped, obstacle=obstacle)
        )
    failure = next((seen for seen in found if seen.severity == trial.fails_on), None)
    python = next(iter(bench.pythons), None)
    result = replace(
        blank, machine=bench.machine.title, where=bench.machine.name, python=python, timings=tuple(bench.timings)
    )
    result = replace(result, status=Status.FAILED if failure else Status.PASSED, pythons=tuple(bench.pythons))
    if blank.trial == SMOKE:
        return replace(result, reason="\n".join(filter(None, [failure.message, failure.detail])) if failure else None)
    command = bench.subject.command_for(blank.trial, python) if found else None
    return replace(result, reason=failure.message if failure else None, problems=found, command=command)
