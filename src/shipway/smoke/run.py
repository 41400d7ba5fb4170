"""Run the smoke tests of every built cell. What cannot run here is recorded as not run, never as passed."""

import re
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path

from shipway import files, secrets
from shipway.build import cache, flags
from shipway.build.collecting import Built
from shipway.build.processes import Log, Processes
from shipway.build.run import Progress, in_parallel
from shipway.errors import BuildError, MissingToolError
from shipway.manifest import Manifest, SmokeResult
from shipway.pipeline.planning import Cell
from shipway.pipeline.platforms import PLATFORMS, host_platform
from shipway.smoke import nuget, wheels
from shipway.smoke.cases import Case, Origin, cases_for, tally
from shipway.smoke.machines import Machine, has_gpu, machine_for
from shipway.smoke.wheels import Installation


def skip_smoke_tests(manifest: Manifest, folder: Path, reason: str) -> None:
    plan = manifest.expanded()
    for cell in plan.cells:
        if (record := manifest.cell(cell.id)).status == "built":
            record.merge_smoke([case.result("not run", reason=reason) for case in cases_for(plan, cell)])
    manifest.save(folder)


@dataclass(frozen=True)
class SmokeRun:
    manifest: Manifest
    origin: Origin
    project: Path
    progress: Progress
    use_cache: bool = True
    jobs: int | None = None
    only_gpu: bool = False

    def run(self) -> None:
        """Records the results in the manifest."""
        processes, records = Processes(), {record.id: record for record in self.manifest.cells}
        plan = self.manifest.expanded()
        secrets.reserve_for_signing(plan.release.settings.ci.secrets)
        cells = [c for c in plan.cells if records[c.id].status == "built"]
        tasks = [partial(self._cell, cell, cases_for(plan, cell), processes) for cell in cells]
        for cell, results in zip(cells, in_parallel(tasks, processes, self.jobs), strict=True):
            # What ran again just now replaces what an earlier run found.
            rerun = {result.key for result in results if result.status != "not run"}
            earlier = [known for known in records[cell.id].smoke if known.key not in rerun]
            records[cell.id].smoke = results
            records[cell.id].merge_smoke([known for known in earlier if known.status != "not run" or self.only_gpu])
        self.manifest.save(self.origin.folder)

    def _cell(self, cell: Cell, cases: list[Case], processes: Processes) -> list[SmokeResult]:
        cases = [case for case in cases if case.gpu or not self.only_gpu]
        if self.origin.index_url and not cases and (cell.kind == "wheel" or cell.needs):
            # A rehearsal at least installs every package.
            host = host_platform()
            cases = [
                Case(("python", "-c", "pass"), cell.platform, install_only=True)
                if cell.kind == "wheel"
                else Case((), host.name if host else None, install_only=True)
            ]
        if not cases:
            return []
        package = Built.of(self.manifest, cell.id, self.origin.folder).package
        remembered = cache.root() / "smoke" / self._key(package, cases)
        passed = remembered.read_text(encoding="utf-8").splitlines() if self.use_cache and remembered.is_file() else []
        results = {result.key: result for result in map(SmokeResult.model_validate_json, passed)}
        log = Log(
            processes, self.origin.folder / "logs" / f"{cell.id}.smoke.log", lambda text: self.progress(cell.id, text)
        )
        with tempfile.TemporaryDirectory(prefix="shipway-smoke-", ignore_cleanup_errors=True) as work:
            runner = _Runner(self, cell, package, Path(work).resolve(), log)
            for _, group in groupby(
                (c for c in cases if c.key not in results), lambda case: (case.platform, case.program)
            ):
                results |= {result.key: result for result in runner.run(list(group))}
        ordered = [results[case.key] for case in cases]
        files.write_text(
            remembered, "\n".join(r.model_dump_json() for r in ordered if r.status == "passed" and not r.gpu)
        )
        self.progress(cell.id, f"smoke tests: {tally(ordered)}", True)
        return ordered

    def _key(self, package: Path, cases: list[Case]) -> str:
        inputs = [
            record.sha256 for record in self.manifest.files if record.name == package.name or record.kind == "nuget"
        ]
        return files.digest(
            [inputs, cases, self.manifest.source.digest, flags.relevant_environment(), self.origin.index_url]
        )


class _Runner:
    def __init__(self, run: SmokeRun, cell: Cell, package: Path, work: Path, log: Log) -> None:
        self._run, self._cell, self._package, self._work, self._log = run, cell, package.resolve(), work, log
        self._consumers: dict[str | None, Path] = {}

    def run(self, cases: list[Case]) -> list[SmokeResult]:
        """All of them are for one platform and one program."""
        where, idle = None, []
        try:
            machine = machine_for(PLATFORMS[cases[0].platform] if cases[0].platform else None)
            where = machine.name
            gpu = any(case.gpu for case in cases) and where == "native" and has_gpu(self._cell.accelerator)
            idle = [
                case.result("not run", reason="it needs a GPU, and there is none here")
                for case in cases
                if case.gpu and not gpu
            ]
            if not (cases := [case for case in cases if gpu or not case.gpu]):
                return idle
            installation = self._install(cases[0], machine)
            with machine.session(self._log) as environment:
                attempt = partial(self._attempt, machine, installation, environment | installation.variables)
                return [*map(attempt, cases), *idle]
        except MissingToolError as error:
            return [case.result("not run", reason=str(error)) for case in cases] + idle
        except BuildError as error:
            return [
                case.result("failed", where, f"the package could not be installed: {error}") for case in cases
            ] + idle

    def _install(self, case: Case, machine: Machine) -> Installation:
        origin = self._run.origin
        if self._cell.kind == "wheel":
            self._log.step("installing the wheel")
            return wheels.install(self._cell, self._package, origin, machine, self._work, self._log)
        nuget.require_runtime(machine)
        if case.program not in self._consumers:
            self._log.step("restoring the package")
            managed = Built.of(self._run.manifest, "nuget-managed", origin.folder).package
            feed = origin.feed or self._work / "feed"
            for file in (self._package, managed) if origin.feed is None else ():
                files.copy(file, feed / file.name)
            project, dotnet = self._run.project, self._run.manifest.pipeline.settings.dotnet
            program = project / case.program if case.program else None
            wrapper_folder = (project / dotnet.project).parent if dotnet else project
            work = self._work / f"consumer-{len(self._consumers)}"
            self._consumers[case.program] = nuget.build_consumer(
                self._package, managed, feed, program, wrapper_folder, work, self._log
            )
        return nuget.launcher(self._consumers[case.program], machine, self._log)

    def _attempt(
        self, machine: Machine, installation: Installation, environment: dict[str, str], case: Case
    ) -> SmokeResult:
        self._log.step(f"running {case.label}")
        # An empty folder, so that nothing is imported from the sources.
        (folder := self._work / "empty").mkdir(exist_ok=True)
        try:
            self._log.run(
                installation.command(case.arguments(machine.path(self._run.project))), folder, environment, case.timeout
            )
        except MissingToolError as error:
            return case.result("not run", reason=str(error))
        except BuildError as error:
            if lacking := re.search(r"wine: .*[Uu]nimplemented function ([\w.-]+)", str(error)):
                return case.result("not run", reason=f"this version of wine does not implement {lacking[1]}")
            return case.result("failed", machine.name, str(error))
        return case.result("passed", machine.name)
