"""Run one cell's smoke tests. What cannot run here is recorded as not run, never as passed."""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from shipway import files
from shipway.errors import BuildError, MissingToolError
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell, WheelCell
from shipway.pipeline.loading import Release
from shipway.pipeline.platforms import PLATFORMS
from shipway.smoke import nuget, wheels
from shipway.smoke.cases import Case, Origin
from shipway.smoke.machines import Machine, has_gpu, machine_for
from shipway.smoke.results import SmokeResult
from shipway.smoke.wheels import Installation


@dataclass(frozen=True)
class Subject:
    """A built cell, and what its tests need."""

    cell: Cell
    package: Path
    wrapper: Path | None
    """The managed package that goes with a NuGet package of libraries."""
    release: Release
    origin: Origin
    project: Path


class Runner:
    def __init__(self, subject: Subject, work: Path, log: Log) -> None:
        self._subject, self._work, self._log = subject, work, log
        self._consumers: dict[str | None, Path] = {}

    def run(self, cases: list[Case]) -> list[SmokeResult]:
        groups = groupby(cases, lambda case: (case.platform, case.program))
        return [result for _, group in groups for result in self._run_together(list(group))]

    def _run_together(self, cases: list[Case]) -> list[SmokeResult]:
        """All of them are for one platform and one program."""
        try:
            machine = machine_for(PLATFORMS[cases[0].platform] if cases[0].platform else None)
        except MissingToolError as error:
            return [case.result("not run", reason=str(error)) for case in cases]
        idle = [case for case in cases if case.gpu]
        if idle and machine.name == "native" and has_gpu(self._subject.cell.accelerator):
            idle = []
        results = [case.result("not run", reason="it needs a GPU, and there is none here") for case in idle]
        if runnable := [case for case in cases if case not in idle]:
            results += self._run_on(machine, runnable)
        return results

    def _run_on(self, machine: Machine, cases: list[Case]) -> list[SmokeResult]:
        try:
            installation = self._install(cases[0], machine)
            with machine.session(self._log) as environment:
                return [self._attempt(case, machine, installation, environment) for case in cases]
        except MissingToolError as error:
            return [case.result("not run", reason=str(error)) for case in cases]
        except BuildError as error:
            return [
                case.result("failed", machine.name, f"the package could not be installed: {error}") for case in cases
            ]

    def _install(self, case: Case, machine: Machine) -> Installation:
        subject = self._subject
        if isinstance(subject.cell, WheelCell):
            self._log.step("installing the wheel")
            return wheels.install(subject.cell, subject.package, subject.origin, machine, self._work, self._log)
        nuget.require_runtime(machine)
        if case.program not in self._consumers:
            self._consumers[case.program] = self._build_consumer(case)
        return nuget.launcher(self._consumers[case.program], machine, self._log)

    def _build_consumer(self, case: Case) -> Path:
        subject, dotnet = self._subject, self._subject.release.settings.dotnet
        if subject.wrapper is None or dotnet is None:
            raise MissingToolError("the managed package was not built")
        self._log.step("restoring the package")
        feed = subject.origin.feed
        if feed is None:
            feed = self._work / "feed"
            for file in (subject.package, subject.wrapper):
                files.copy(file, feed / file.name)
        program = subject.project / case.program if case.program else None
        wrapper_folder, work = (
            (subject.project / dotnet.project).parent,
            self._work / f"consumer-{len(self._consumers)}",
        )
        return nuget.build_consumer(subject.package, subject.wrapper, feed, program, wrapper_folder, work, self._log)

    def _attempt(
        self, case: Case, machine: Machine, installation: Installation, environment: dict[str, str]
    ) -> SmokeResult:
        self._log.step(f"running {case.label}")
        # An empty folder, so that nothing is imported from the sources.
        folder = self._work / "empty"
        folder.mkdir(exist_ok=True)
        try:
            command = installation.command(case.arguments(machine.path(self._subject.project)))
            self._log.run(command, folder, environment | installation.variables, case.timeout)
        except MissingToolError as error:
            return case.result("not run", reason=str(error))
        except BuildError as error:
            if lacking := re.search(r"wine: .*[Uu]nimplemented function ([\w.-]+)", str(error)):
                return case.result("not run", reason=f"this version of wine does not implement {lacking[1]}")
            return case.result("failed", machine.name, str(error))
        return case.result("passed", machine.name)
