"""Run one cell's smoke tests. What cannot run here is recorded as not run, never as passed."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import dependency_groups

from shipway import files
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host.processes import Log
from shipway.pipeline.accelerators import ACCELERATORS, says_there_is_no_gpu
from shipway.pipeline.cells import Cell
from shipway.pipeline.dotnet import PROJECT_SUFFIXES
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.pins import Pin
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.project_files import read_toml
from shipway.pipeline.pythons import Interpreter
from shipway.smoke import gpu_runtime, nuget
from shipway.smoke.cases import Case, Origin
from shipway.smoke.installing import Environment, Installation, Request
from shipway.smoke.machines import Machine, machine_for, shortcoming_of_wine, why_no_gpu
from shipway.smoke.oldest_machine import oldest_machine
from shipway.smoke.project_copy import copy_project
from shipway.smoke.pythons import oldest_and_newest
from shipway.smoke.results import SmokeResult
from shipway.smoke.wheels import read_wheel
from shipway.sources.staging import Sources
from shipway.tracebacks import show_if_asked


@dataclass(frozen=True)
class Subject:
    """A built cell, and what its tests need."""

    cell: Cell
    package: Path
    siblings: tuple[Path, ...]
    pipeline: Pipeline
    origin: Origin
    sources: Sources | None
    """The project's sources, if a test names {project} or is a .NET program."""
    against: tuple[Pin, ...]


class Runner:
    """The runner of one built cell's smoke tests."""

    def __init__(self, subject: Subject, work: Path, log: Log) -> None:
        self._subject = subject
        self._work = work
        self._log = log
        self._consumers: dict[str | None, nuget.Consumer] = {}
        self._project = subject.pipeline.project_folder

    def run(self, cases: list[Case]) -> list[SmokeResult]:
        """Run smoke test cases and return their results. Cases with the same needs share an installation."""
        subject = self._subject
        words = {word for case in cases for word in case.words if "{project}" in word}
        if words and subject.sources and subject.cell.traits.is_installed_by_pip:
            name = subject.pipeline.release.project.name
            self._project = copy_project(
                subject.sources, subject.package, name, words, self._work / "project", self._log
            )
        groups: dict[object, list[Case]] = {}
        for case in cases:
            groups.setdefault((case.platform, case.oldest, case.program, case.needs, case.pythons), []).append(case)
        return [result for group in groups.values() for result in self._run_together(group)]

    def _run_together(self, cases: list[Case]) -> list[SmokeResult]:
        """Run cases that share an installation, and report as not run those that lack a machine or a GPU."""
        try:
            machine = self._machine(cases[0])
        except (MissingToolError, ToolError) as error:
            return [case.result("not run", reason=str(error)) for case in cases]
        no_gpu = why_no_gpu(self._subject.cell.accelerator, machine) if any(case.gpu for case in cases) else None
        results = [case.result("not run", reason=no_gpu) for case in cases if case.gpu and no_gpu]
        if runnable := [case for case in cases if not (case.gpu and no_gpu)]:
            results += self._run_on_each_python(machine, runnable)
        return results

    def _machine(self, case: Case) -> Machine:
        """Return the native or emulated machine on which a case has to run."""
        subject = self._subject
        if case.oldest and (target := read_wheel(subject.package).target):
            return oldest_machine(target, subject.pipeline.release.baselines_of(subject.cell.variant), self._log)
        return machine_for(PLATFORMS[case.platform] if case.platform else None)

    def _run_on_each_python(self, machine: Machine, cases: list[Case]) -> list[SmokeResult]:
        """Run cases on the oldest and newest of their Pythons, and return one combined result for each case.

        A .NET case has no Pythons, and runs once.
        """
        if not cases[0].pythons:
            return self._run_on(machine, None, cases)
        try:
            pythons = oldest_and_newest(cases[0].pythons, self._subject.cell.abi, machine, self._log)
        except MissingToolError as error:
            return [case.result("not run", reason=str(error)) for case in cases]
        runs = [self._run_on(machine, python, cases) for python in pythons]
        versions = [python.version for python in pythons]
        return [_combined(dict(zip(versions, results, strict=True))) for results in zip(*runs, strict=True)]

    def _run_on(self, machine: Machine, python: Interpreter | None, cases: list[Case]) -> list[SmokeResult]:
        """Install the package on one machine and Python, run the cases there, and return their results."""
        try:
            installation = self._install(cases[0], machine, python)
            with machine.session(self._log) as environment:
                return [self._run_case(case, machine, installation, environment) for case in cases]
        except (MissingToolError, ToolError) as error:
            return [case.result("not run", reason=str(error)) for case in cases]
        except BuildError as error:
            show_if_asked(error)
            return [
                case.result("failed", machine.name, f"the package could not be installed: {error}") for case in cases
            ]

    def _install(self, case: Case, machine: Machine, python: Interpreter | None) -> Installation:
        """Install the wheel into a new environment, and return the way to run commands there.

        If `python` is None, build the case's .NET program against the NuGet package instead.
        """
        subject = self._subject
        if python:
            self._log.step(f"installing the wheel on Python {python.version}")
            requirements = (
                *case.needs.requires,
                *_group_requirements(case.needs.groups, subject.pipeline.project_folder),
            )
            wheel = read_wheel(subject.package)
            extras = case.needs.extras
            environment = Environment(python, machine, Path(tempfile.mkdtemp(dir=self._work)), self._log)
            index = subject.origin.index_url
            environment.install(Request(wheel, subject.siblings, requirements, extras, index, against=subject.against))
            return environment.installation()
        nuget.require_runtime(machine)
        if case.program not in self._consumers:
            self._consumers[case.program] = self._build_consumer(case)
        return nuget.launcher(self._consumers[case.program], machine, self._log)

    def _build_consumer(self, case: Case) -> nuget.Consumer:
        """Build the case's .NET program or test project against the packages under test."""
        subject = self._subject
        work = Path(tempfile.mkdtemp(dir=self._work))
        self._log.step("restoring the package")
        packages = [subject.package, *subject.siblings]
        feed = subject.origin.feed or self._work / "feed"
        for file in packages if subject.origin.feed is None else ():
            files.copy(file, feed / file.name)
        builder = nuget.ConsumerBuilder(subject.cell, subject.pipeline, packages, feed, work, self._log)
        if case.program and case.program.endswith(PROJECT_SUFFIXES) and subject.sources:
            return builder.from_project(subject.sources, case.program)
        return builder.from_program(self._project / case.program if case.program else None)

    def _run_case(
        self, case: Case, machine: Machine, installation: Installation, environment: dict[str, str]
    ) -> SmokeResult:
        """Run one case's command, and return whether it passed, failed or could not run here."""
        self._log.step(f"running {case.label}")
        # The test runs in an empty folder, so that nothing is imported from the sources.
        folder = self._work / "empty"
        folder.mkdir(exist_ok=True)
        subject = self._subject
        accelerator = ACCELERATORS.get(subject.cell.accelerator or "")
        requirements = read_wheel(subject.package).metadata.requires if case.pythons else ()
        try:
            command = installation.command(case.arguments(machine.path(self._project)))
            with gpu_runtime.forbid_host_runtime(
                accelerator, requirements, environment | installation.variables, self._work
            ) as own:
                self._log.run(command, folder, own, case.timeout)
        except MissingToolError as error:
            return case.result("not run", reason=str(error))
        except BuildError as error:
            if shortcoming := shortcoming_of_wine(str(error)):
                return case.result("not run", reason=shortcoming)
            no_gpu = accelerator and says_there_is_no_gpu(str(error)) and why_no_gpu(accelerator.name, machine)
            if no_gpu and not case.gpu:
                return case.result("not run", reason=no_gpu)
            return case.result("failed", machine.name, str(error))
        return case.result("passed", machine.name)


def _combined(by_python: dict[str, SmokeResult]) -> SmokeResult:
    """Merge one test's results on several Pythons into one result. A failure on any of them fails it."""
    ran = {python: result for python, result in by_python.items() if result.status != "not run"}
    for python, result in ran.items():
        if result.status == "failed":
            return result.model_copy(update={"pythons": list(ran), "reason": f"on Python {python}: {result.reason}"})
    return next(iter((ran or by_python).values())).model_copy(update={"pythons": list(ran)})


def _group_requirements(groups: tuple[str, ...], project: Path) -> tuple[str, ...]:
    """Return the requirements in these dependency groups of the project's pyproject.toml."""
    if not groups:
        return ()
    try:
        return dependency_groups.resolve(read_toml(project / "pyproject.toml").get("dependency-groups", {}), *groups)
    except (LookupError, TypeError, ValueError) as error:
        raise BuildError(f"pyproject.toml: {error}") from None
