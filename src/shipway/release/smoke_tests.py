"""Run the smoke tests of every built cell, and record the results."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shipway import files
from shipway.child_environment import for_cache_keys
from shipway.host import cache
from shipway.host.processes import Processes
from shipway.host.progress import Progress, task_log
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.release.cell_result import Built, pins_of, siblings_of
from shipway.release.manifest import CellRecord, Manifest
from shipway.release.scheduler import Task, run_tasks
from shipway.smoke.cases import Case, Origin, cases_for, install_only, tally
from shipway.smoke.results import SmokeResult
from shipway.smoke.runner import Runner, Subject
from shipway.sources.staging import Sources, read_sources


def skip_smoke_tests(manifest: Manifest, folder: Path, reason: str) -> Manifest:
    """Record every smoke test as not run, for this reason, then save and return the manifest."""
    plan = manifest.expanded()
    records = {}
    for cell in manifest.new_cells():
        skipped = [case.result("not run", reason=reason) for case in cases_for(plan, cell)]
        records[cell.id] = manifest.cell(cell.id).with_smoke(skipped)
    recorded = manifest.with_cells(records)
    recorded.save(folder)
    return recorded


@dataclass(frozen=True)
class SmokeRun:
    """One run of the smoke tests on the packages of an output folder."""

    manifest: Manifest
    origin: Origin
    pipeline: Pipeline
    progress: Progress
    use_cache: bool = True
    jobs: int | None = None
    only_gpu: bool = False
    only_dotnet: bool = False

    def run(self) -> Manifest:
        """Run the smoke tests of the newly built cells in parallel. Save and return a manifest that has the results."""
        processes = Processes()
        # The manifest's pipeline has its secrets hidden, and a test needs them.
        plan = replace(self.manifest.expanded(), release=self.pipeline.release)
        cases = {cell.id: self._cases(plan, cell) for cell in self.manifest.new_cells()}
        every = [case for own in cases.values() for case in own]
        names_project = any(case.program or "{project}" in str(case.words) for case in every)
        sources = read_sources(self.pipeline, self.origin.folder) if names_project else None
        tasks = {
            cell.id: Task(partial(self._test_cell, self._subject(plan, cell, sources), cases[cell.id], processes))
            for cell in self.manifest.new_cells()
        }
        recorded = self.manifest.with_cells(run_tasks(tasks, processes, self.jobs))
        recorded.save(self.origin.folder)
        return recorded

    def _cases(self, plan: Plan, cell: Cell) -> list[Case]:
        """Return the smoke tests that this run applies to a cell."""
        if self.only_dotnet and not cell.traits.is_restored_by_dotnet:
            return []
        cases = [case for case in cases_for(plan, cell) if case.gpu or not self.only_gpu]
        # A rehearsal at least installs every package.
        return install_only(plan, cell) if self.origin.index_url and not cases else cases

    def _test_cell(
        self, subject: Subject, cases: list[Case], processes: Processes, needed: Mapping[str, CellRecord]
    ) -> CellRecord:
        """Run one cell's smoke tests, and return its record with the results."""
        results = self._results(subject, cases, processes) if cases else []
        record = self.manifest.cell(subject.cell.id)
        # What ran again in this run replaces what an earlier run found.
        rerun = {result.key for result in results if result.status != "not run"}
        earlier = [
            r
            for r in record.smoke
            if r.key not in rerun and (r.status != "not run" or self.only_gpu or self.only_dotnet)
        ]
        return record.model_copy(update={"smoke": results}).with_smoke(earlier)

    def _subject(self, plan: Plan, cell: Cell, sources: Sources | None) -> Subject:
        """Return what a cell's smoke tests run on.

        That is its package, the packages beside it, and where they are installed from.
        """
        siblings = siblings_of(self.manifest, cell, self.origin.folder)
        own_sources = sources.at(plan.release.folder_of(cell.variant)) if sources else None
        return Subject(
            cell,
            Built.of(self.manifest, cell.id, self.origin.folder).package.resolve(),
            (*siblings, *self.origin.wheels) if cell.traits.is_installed_by_pip else siblings,
            self.pipeline.of_variant(cell.variant),
            self.origin.of_variant(cell.variant),
            own_sources,
            pins_of(self.manifest, cell, self.pipeline),
        )

    def _results(self, subject: Subject, cases: list[Case], processes: Processes) -> list[SmokeResult]:
        """Run the smoke tests that have no cached pass, cache the new passes, and return a result for every test."""
        cell_id = subject.cell.id
        remembered = cache.root() / "smoke" / self._key(subject, cases)
        passed = remembered.read_text(encoding="utf-8").splitlines() if self.use_cache and remembered.is_file() else []
        results = {result.key: result for result in map(SmokeResult.model_validate_json, passed)}
        log = task_log(processes, self.origin.folder / "logs" / f"{cell_id}.smoke.log", self.progress, cell_id)
        with tempfile.TemporaryDirectory(prefix="shipway-smoke-", ignore_cleanup_errors=True) as work:
            fresh = Runner(subject, Path(work).resolve(), log).run([c for c in cases if c.key not in results])
        results |= {result.key: result for result in fresh}
        ordered = [results[case.key] for case in cases]
        if not self.origin.index_url:
            lasting = (result for case, result in zip(cases, ordered, strict=True) if _may_be_cached(case, result))
            files.write_text(remembered, "\n".join(result.model_dump_json() for result in lasting))
        self.progress(cell_id, f"smoke tests: {tally(ordered, subject.cell.abi != 'cpython')}", True)
        return ordered

    def _key(self, subject: Subject, cases: list[Case]) -> str:
        """Return the cache key for a package's smoke results, from the packages, the tests and the environment."""
        names = [package.name for package in (subject.package, *subject.siblings)]
        packages = [record.sha256 for record in self.manifest.files if record.name in names]
        surroundings = [self.manifest.source.digest, for_cache_keys(), self.origin.index_url, cache.own_code()]
        return files.digest([packages, cases, surroundings])


def _may_be_cached(case: Case, result: SmokeResult) -> bool:
    """Return whether a smoke result may be cached: it passed, needed no GPU, and ran on the oldest and newest Python.

    A GPU can change, and a Python that was missing can be installed later.
    """
    ends = {*case.pythons[:1], *case.pythons[-1:]}
    return result.status == "passed" and not result.gpu and ends <= set(result.pythons)
