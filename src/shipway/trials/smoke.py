"""Smoke tests, which are the trial whose commands the pipeline states."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from packaging.dependency_groups import resolve_dependency_groups

from shipway.child_environment import for_cache_keys
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import interpreters
from shipway.host.processes import Ending
from shipway.machines.gpu import forbid_host_runtime, why_no_gpu
from shipway.machines.installable import readable
from shipway.machines.oldest import oldest_machine
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.pipeline.dotnet import PROJECT_SUFFIXES
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.dotnet import Dotnet
from shipway.pipeline.project import read_toml
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.smoke_cases import Case
from shipway.rules.trial_results import Observation
from shipway.sources.staging import Sources
from shipway.trials.bench import Bench, Trial, TrialFailedError, remembered
from shipway.trials.dotnet import consumer
from shipway.trials.dotnet.binding_program import restored_together
from shipway.trials.imports.diagnosis import lacks_a_gpu_driver
from shipway.trials.project_copy import copy_project
from shipway.trials.subject import Subject


class Prepared(NamedTuple):
    """A case whose package is installed, so that it can run any number of times."""

    run: Callable[[Surroundings, Watchdog], Ending]
    surroundings: Surroundings
    installed: dict[str, str]
    """The version of each Python distribution in its environment."""


def _parts(subject: Subject) -> list[Subject]:
    """Return the subject once for each case, which then comes first among its cases."""
    return [replace(subject, cases=(case, *subject.cases), pythons=case.pythons) for case in subject.cases]


def _run(bench: Bench) -> list[Observation]:
    subject = bench.subject
    case = subject.cases[0]
    if case.program:
        consumer.choose_machine(bench, case.platform)
    elif case.oldest and subject.package.target:
        bench.machine = oldest_machine(subject.package.target, subject.baselines, bench.log)
    else:
        bench.machine = bench.usual_machine()
    if case.gpu and (no_gpu := why_no_gpu(case.accelerator, bench.machine)):
        raise MissingToolError(no_gpu)
    pythons = [] if case.program else _oldest_and_newest(bench)
    # A GPU can change, and a rehearsal has to install from its own index.
    if case.gpu or subject.index_url or subject.sources is None:
        return list(_failures(bench, case, pythons))
    key = [case, bench.machine, pythons, subject.sources().source.digest, for_cache_keys()]
    return remembered(bench, key, lambda: _failures(bench, case, pythons))


def _accelerator(subject: Subject) -> str | None:
    variant = subject.release.settings.variants.get(subject.variant or "") if subject.release else None
    return variant.accelerator if variant and variant.accelerator != "none" else None


def _oldest_and_newest(bench: Bench) -> list[Interpreter]:
    """Return the oldest and the newest of the case's Pythons that the machine has or can fetch."""
    versions = bench.subject.pythons
    try:
        oldest = bench.python(bench.machine)
    except MissingToolError:
        # A wheel for every later Python can still be tried on shipway's own.
        if bench.machine.is_this_one and bench.subject.package.admits(interpreters.this_python().version):
            return [interpreters.this_python()]
        raise
    return list(dict.fromkeys([oldest, bench.python(bench.machine, versions[versions.index(oldest.version) :][::-1])]))


def _failures(bench: Bench, case: Case, pythons: list[Interpreter]) -> Iterator[Observation]:
    machine = bench.machine
    for python in pythons or (None,):
        where = f"on Python {python.version}: " if python else ""
        try:
            ready = prepared(bench, case, python)
            accelerator = (case.accelerator or _accelerator(bench.subject)) if python else None
            with forbid_host_runtime(accelerator, bench.subject.package.required, ready.surroundings) as surroundings:
                bench.log.step(f"running {case.label}")
                ending = ready.run(surroundings, Watchdog(case.timeout, output_limit=math.inf))
        except ToolError:
            raise
        except (BuildError, TrialFailedError) as error:
            detail = error.observation.detail if isinstance(error, TrialFailedError) else None
            yield Observation("error", f"{where}{error}", "", detail)
            continue
        if not ending.status:
            continue
        output = ending.output.excerpt()
        wants_a_gpu = _accelerator(bench.subject) and not case.gpu and lacks_a_gpu_driver(output)
        if lack := machine.shortcoming(output) or (wants_a_gpu and why_no_gpu(_accelerator(bench.subject), machine)):
            raise MissingToolError(lack)
        yield Observation("error", f"{where}it {ending.how}:", "", output)


def _checkout(subject: Subject) -> tuple[Pipeline, Sources]:
    """Return the pipeline and the sources, for a test that needs the project's files."""
    if subject.pipeline is None or subject.sources is None:
        raise ToolError("it needs the project's files. Name the pipeline file with --pipeline")
    return subject.pipeline, subject.sources()


def _surroundings(bench: Bench, folder: Path) -> Surroundings:
    release = bench.subject.release
    return Surroundings.of_the_project(folder, release.settings.pass_secrets if release else ())


def prepared(bench: Bench, case: Case, python: Interpreter | None) -> Prepared:
    """Install the wheel with what the case needs or, with no Python, build the case's .NET program."""
    return _for_python(bench, case, python) if python else _for_dotnet(bench, case)


def _for_python(bench: Bench, case: Case, python: Interpreter) -> Prepared:
    subject = bench.subject
    # An environment that uv makes has no pip, and the system's would look at other packages.
    pip = ["pip"] * any(word in ("pip", "pip3") for word in case.words[:3])
    requirements = (
        *(_located(bench, text) for text in case.needs.requires),
        *_group_requirements(subject, case.needs.groups),
        *pip,
    )
    order = bench.order(requirements=requirements, extras=case.needs.extras)
    environment = bench.install(bench.machine, order, python, use="smoke")
    project = Path()
    if "{project}" in str(case.words):
        pipeline, sources = _checkout(subject)
        words = {word for other in subject.cases for word in other.words}
        name = pipeline.release.project.name
        project = bench.once(
            frozenset(words), lambda: copy_project(sources, subject.package, name, words, bench.new_folder(), bench.log)
        )
    run = partial(environment.run, case.arguments(bench.machine.path(project)))
    return Prepared(run, _surroundings(bench, environment.folder), environment.versions())


def _located(bench: Bench, requirement: str) -> str:
    """Return a requirement as it is or, for `-r FILE`, with the address at which the installer finds that file."""
    if not requirement.startswith("-r "):
        return requirement
    file = _checkout(bench.subject)[0].project_folder / requirement[3:].strip().removeprefix("{project}/")
    if not file.is_file():
        raise BuildError(f'{file}, which "requires" names, does not exist')
    return f"-r {bench.machine.installer(bench.work, bench.log).address_of(file.resolve())}"


def _for_dotnet(bench: Bench, case: Case) -> Prepared:
    subject = bench.subject
    # `shipway try` names a program by its absolute path, and has no pipeline.
    name = str(case.program)
    pipeline = None if Path(name).is_absolute() else _checkout(subject)[0]
    project = pipeline.project_folder if pipeline else Path.cwd()

    def build() -> consumer.Consumer:
        bench.log.step("restoring the package")
        dotnet = consumer.choose_machine(bench, case.platform)
        packages = [subject.package, *readable(subject.siblings)]
        settings = (pipeline and pipeline.release.settings.dotnet) or Dotnet(project=".")
        builder = consumer.ConsumerBuilder(bench, dotnet, packages, settings)
        if pipeline is None:
            return builder.from_program(Path(name), [package.metadata.name for package in restored_together(subject)])
        stand_ins = consumer.stand_ins(subject, pipeline.release)
        if name.endswith(PROJECT_SUFFIXES):
            return builder.from_project(_checkout(subject)[1], name, stand_ins)
        return builder.from_program(project / name, stand_ins.values())

    run = partial(
        bench.once((name, subject.package.file), build).run, bench, case.arguments(bench.machine.path(project))
    )
    return Prepared(run, _surroundings(bench, bench.new_folder()), {})


def _group_requirements(subject: Subject, groups: tuple[str, ...]) -> tuple[str, ...]:
    if not groups:
        return ()
    table = read_toml(_checkout(subject)[0].project_folder / "pyproject.toml").get("dependency-groups", {})
    try:
        return resolve_dependency_groups(table, *groups)
    except (ExceptionGroup, LookupError, TypeError, ValueError) as error:
        causes = error.exceptions if isinstance(error, ExceptionGroup) else [error]
        raise BuildError(f"pyproject.toml: {', '.join(map(str, causes))}") from None


TRIAL = Trial(_run, _parts)
