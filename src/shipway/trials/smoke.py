"""Smoke tests, which are the trial whose commands the pipeline states."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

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
from shipway.pipeline.project_files import read_toml
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.smoke_cases import Case
from shipway.rules.trial_results import Observation
from shipway.sources.staging import Sources
from shipway.trials.bench import Bench, Trial, TrialFailedError
from shipway.trials.cache import remembered
from shipway.trials.dotnet import consumer
from shipway.trials.imports.diagnosis import lacks_a_gpu_driver
from shipway.trials.project_copy import copy_project
from shipway.trials.subject import Subject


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
    """Run a case on each Python, or a .NET case once, and yield an error for each run that fails."""
    machine = bench.machine
    for python in pythons or (None,):
        where = f"on Python {python.version}: " if python else ""
        try:
            ending = _run_python(bench, case, python) if python else _run_dotnet(bench, case)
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


def _run_python(bench: Bench, case: Case, python: Interpreter) -> Ending:
    """Install the wheel with what the case needs, and run the case's command."""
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
            "project", lambda: copy_project(sources, subject.package, name, words, bench.new_folder(), bench.log)
        )
    given = _surroundings(bench, environment.folder)
    accelerator = case.accelerator or _accelerator(subject)
    with forbid_host_runtime(accelerator, subject.package.required, given) as surroundings:
        watchdog = Watchdog(case.timeout, output_limit=math.inf)
        bench.log.step(f"running {case.label}")
        return environment.run(case.arguments(bench.machine.path(project)), surroundings, watchdog)


def _located(bench: Bench, requirement: str) -> str:
    """Return a requirement as it is or, for `-r FILE`, with the address at which the installer finds that file."""
    if not requirement.startswith("-r "):
        return requirement
    file = _checkout(bench.subject)[0].project_folder / requirement[3:].strip().removeprefix("{project}/")
    if not file.is_file():
        raise BuildError(f'{file}, which "requires" names, does not exist')
    return f"-r {bench.machine.installer(bench.work, bench.log).address_of(file.resolve())}"


def _run_dotnet(bench: Bench, case: Case) -> Ending:
    """Build the case's program or test project against the packages, and run it."""
    pipeline, sources = _checkout(bench.subject)
    name = str(case.program)

    def build() -> consumer.Consumer:
        bench.log.step("restoring the package")
        dotnet = consumer.choose_machine(bench, case.platform)
        packages = [bench.subject.package, *readable(bench.subject.siblings)]
        settings = pipeline.release.settings.dotnet or Dotnet(project=".")
        builder = consumer.ConsumerBuilder(bench, dotnet, packages, settings)
        stand_ins = consumer.stand_ins(bench.subject, pipeline.release)
        if name.endswith(PROJECT_SUFFIXES):
            return builder.from_project(sources, name, stand_ins)
        return builder.from_program(pipeline.project_folder / name, stand_ins.values())

    words = case.arguments(bench.machine.path(pipeline.project_folder))
    watchdog = Watchdog(case.timeout, output_limit=math.inf)
    return bench.once(name, build).run(bench, words, _surroundings(bench, bench.new_folder()), watchdog)


def _group_requirements(subject: Subject, groups: tuple[str, ...]) -> tuple[str, ...]:
    """Return the requirements in these dependency groups of the project's pyproject.toml."""
    if not groups:
        return ()
    table = read_toml(_checkout(subject)[0].project_folder / "pyproject.toml").get("dependency-groups", {})
    try:
        return resolve_dependency_groups(table, *groups)
    except (ExceptionGroup, LookupError, TypeError, ValueError) as error:
        causes = error.exceptions if isinstance(error, ExceptionGroup) else [error]
        raise BuildError(f"pyproject.toml: {', '.join(map(str, causes))}") from None


TRIAL = Trial(_run, _parts)
