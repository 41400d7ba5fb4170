"""The command `shipway try`, from its arguments to its findings."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from shipway.host.progress import Progress, task_log
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Artifact, Problem
from shipway.machines.installable import Installable, read_installable
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.checks import Waiver
from shipway.release.scheduler import run_tasks
from shipway.rules.gate import Outcome, judge_trials, with_variant
from shipway.rules.trial_results import TrialResult
from shipway.trials.given_files import find_packages, likely_pythons_for
from shipway.trials.run import planned, run_trials
from shipway.trials.subject import Asked, Previous, Subject


@dataclass(frozen=True)
class TryOptions:
    packages: Sequence[str]
    pythons: Sequence[str]
    trials: Sequence[str]
    asked: Asked
    pipeline: Pipeline | None = None
    waivers: Sequence[Waiver] = ()
    strict: bool = False
    jobs: int | None = None
    previous: Previous | None = None


def try_packages(options: TryOptions, progress: Progress) -> Outcome:
    release = options.pipeline.release if options.pipeline else None
    tasks: dict[str, list[Subject]] = {}

    def try_one(name: str, _: object) -> list[TrialResult]:
        subjects = tasks[name]
        log = task_log(None, progress, subjects[0].label)
        results = [r for subject in subjects for r in run_trials(list(planned(subject, options.trials)), lambda _: log)]
        progress(subjects[0].label, "tried", True)
        return results

    with tempfile.TemporaryDirectory(prefix="shipway-fetched-", ignore_cleanup_errors=True) as downloads:
        found = {
            file.resolve(): (file, label, argument if file.is_relative_to(downloads) else str(file))
            for argument in options.packages
            for python in options.pythons or [""]
            for file, label in find_packages(argument, python, Path(downloads))
        }
        artifacts = []
        for file, label, argument in found.values():
            try:
                package = read_installable(file)
            except (MalformedError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else None
                artifacts.append(
                    Artifact(file, "wheel", 0, problems=(Problem(None, cause or str(error)),), label=label)
                )
                continue
            artifacts.append(Artifact(file, package.kind, 0, package.metadata, package.members, label=label))
            tasks[str(file)] = _subjects(package, artifacts[-1], argument, list(found), options)
        done = run_tasks(try_one, dict.fromkeys(tasks, ()), 1 if options.asked.benchmarks else options.jobs)
    results = [result for own in done.values() for result in own]
    return judge_trials(artifacts, results, release, options.waivers, options.strict)


def _subjects(
    package: Installable, facts: Artifact, argument: str, files: list[Path], options: TryOptions
) -> list[Subject]:
    """Return a package's subject for each Python that was asked for, or else one for those nearest to shipway's own."""
    pipeline = options.pipeline
    known = with_variant(facts, pipeline.release if pipeline else None)
    own = pipeline and pipeline.of_variant(known.variant)
    pins = pipeline.release.built_against(known.variant) if pipeline and known.variant else ()
    is_nuget = package.kind == "nuget"
    subject = Subject(
        package,
        facts.name,
        # The command that repeats a NuGet package's trial has to name the packages that it depends on.
        tuple(options.packages) if is_nuget else (argument,),
        options.asked,
        siblings=tuple(file for file in files if file.suffix == (".nupkg" if is_nuget else ".whl")),
        relatives=tuple(file for file in files if file.suffix == ".whl"),
        previous=options.previous,
        variant=known.variant,
        platform=known.platform(),
        release=pipeline.release if pipeline else None,
        pipeline=own,
        against=tuple(pin.located(own.project_folder) for pin in pins if own),
    )
    if is_nuget or not options.pythons:
        return [replace(subject, pythons=likely_pythons_for(package))]
    return [replace(subject, pythons=(python,)) for python in options.pythons if package.admits(python)] or [subject]
