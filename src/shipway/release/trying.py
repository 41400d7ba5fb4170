"""The flow of `shipway try`, from its arguments to its findings."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shipway.host.processes import Processes
from shipway.host.progress import Progress, task_log
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.pins import Pin
from shipway.release.scheduler import Task, run_tasks
from shipway.rules.gate import Outcome, judge_trials
from shipway.rules.rule import Package
from shipway.rules.trial_results import Trial
from shipway.trials.given_files import find_packages, outline, try_package
from shipway.trials.settings import Settings


@dataclass(frozen=True)
class Request:
    """The arguments of `shipway try`."""

    packages: Sequence[str]
    pythons: Sequence[str]
    settings: Settings
    """The trial settings that all packages share."""
    pipeline: Pipeline | None
    waivers: Sequence[Waiver]
    strict: bool
    jobs: int | None


def try_packages(request: Request, progress: Progress) -> Outcome:
    """Find or download the requested packages, run their trials in parallel, and return the findings."""
    processes = Processes()
    pipeline = request.pipeline
    release = pipeline.release if pipeline else None
    with tempfile.TemporaryDirectory(prefix="shipway-fetched-", ignore_cleanup_errors=True) as downloads:
        found = {
            file.resolve(): (file, label, argument if file.is_relative_to(downloads) else str(file))
            for argument in request.packages
            for python in request.pythons or [""]
            for file, label in find_packages(argument, python, Path(downloads))
        }
        artifacts = [outline(file, label) for file, label, _ in found.values()]

        def try_one(package: Package, argument: str, _: Mapping[str, list[Trial]]) -> list[Trial]:
            """Run one package's trials, and return their results."""
            artifact = package.artifact
            is_nuget = artifact.kind == "nuget"
            # The command that repeats a NuGet package's trial has to name the packages that it depends on.
            arguments = request.packages if is_nuget else [argument]
            settings = replace(
                request.settings,
                artifact=artifact.name,
                arguments=(*arguments, *request.settings.arguments),
                siblings=tuple(file for file in found if file.suffix == (".nupkg" if is_nuget else ".whl")),
                external=release.settings.external if release else (),
                baselines=release.baselines_of(package.variant) if release else (),
                against=_pins(pipeline, package.variant) if pipeline and package.variant else (),
                variant=package.variant,
                platform=package.platform(),
            ).for_dotnet(pipeline)
            trials = try_package(
                artifact, request.pythons, settings, task_log(processes, None, progress, artifact.name)
            )
            progress(artifact.name, "tried", True)
            return trials

        packages = judge_trials(artifacts, (), release).packages
        tasks = {
            str(file): Task(partial(try_one, package, argument))
            for package, (file, _, argument) in zip(packages, found.values(), strict=True)
            if not package.artifact.problems
        }
        trials = [trial for own in run_tasks(tasks, processes, request.jobs).values() for trial in own]
    return judge_trials(artifacts, trials, release, request.waivers, request.strict)


def _pins(pipeline: Pipeline, variant: str) -> tuple[Pin, ...]:
    """Return a variant's `build-against` dependencies, with their local paths resolved against its project folder."""
    return tuple(
        pin.located(pipeline.of_variant(variant).project_folder) for pin in pipeline.release.built_against(variant)
    )
