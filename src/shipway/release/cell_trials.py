"""Run the trials of every built package, and record the results."""

import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.host import interpreters
from shipway.host.processes import Log, Processes
from shipway.host.progress import Progress, task_log
from shipway.pipeline.cells import Cell
from shipway.pipeline.flags import join
from shipway.pipeline.loading import Pipeline
from shipway.release.cell_result import Built, pins_of, siblings_of
from shipway.release.manifest import CellRecord, Manifest
from shipway.release.scheduler import Task, run_tasks
from shipway.release.sdist_wheel import SdistWheel
from shipway.rules.trial_results import THIS_MACHINE, Trial
from shipway.smoke.cases import pythons_of
from shipway.smoke.results import SDIST_BUILD, SmokeResult
from shipway.smoke.wheels import read_wheel
from shipway.trials import outcomes
from shipway.trials.nuget_trial import try_nuget
from shipway.trials.sdist_trial import try_sdist
from shipway.trials.settings import Settings
from shipway.trials.wheel_trials import WheelTrials


@dataclass(frozen=True)
class TrialRun:
    """One run of the trials on the packages of an output folder."""

    manifest: Manifest
    folder: Path
    pipeline: Pipeline
    progress: Progress
    use_cache: bool
    jobs: int | None
    other_wheels: tuple[Path, ...] = ()
    """Wheels of the same release that lie in other folders."""

    def run(self, with_sdists: bool, only_dotnet: bool = False) -> Manifest:
        """Run the trials of the newly built packages in parallel. Save and return a manifest that has the results."""

        def is_tried(cell: Cell) -> bool:
            is_for_python = cell.traits.is_installed_by_pip or (with_sdists and cell.traits.holds_sources)
            return cell.traits.is_restored_by_dotnet or (is_for_python and not only_dotnet)

        processes = Processes()
        cells = filter(is_tried, self.manifest.new_cells())
        tasks = {cell.id: Task(partial(self._try_cell, cell, processes)) for cell in cells}
        recorded = self.manifest.with_cells(run_tasks(tasks, processes, self.jobs))
        recorded.save(self.folder)
        return recorded

    def _try_cell(self, cell: Cell, processes: Processes, needed: Mapping[str, CellRecord]) -> CellRecord:
        """Run one cell's trials, and return its record with the results."""
        log = task_log(processes, self.folder / "logs" / f"{cell.id}.trial.log", self.progress, cell.id)
        with tempfile.TemporaryDirectory(prefix="shipway-trial-", ignore_cleanup_errors=True) as scratch:
            of_python = self._try_sdist if cell.traits.holds_sources else self._try_wheel
            attempt = self._try_nuget_package if cell.traits.is_restored_by_dotnet else of_python
            trials = attempt(cell, Path(scratch).resolve(), log)
        if trials:
            results = dict.fromkeys(f"{trial.trial} {trial.status}" for trial in trials if trial.exists)
            self.progress(cell.id, f"trials: {', '.join(results)}", True)
        record = self.manifest.cell(cell.id)
        # What ran in this run replaces what an earlier run found, and what could not run here does not.
        rerun = {trial.key for trial in trials if trial.status != "not run"}
        earlier = [trial for trial in record.trials if trial.key not in rerun and trial.status != "not run"]
        record = record.model_copy(update={"trials": trials}).with_trials(earlier)
        return _with_the_sdist_as_a_smoke_test(record) if cell.traits.holds_sources else record

    def _try_wheel(self, cell: Cell, work: Path, log: Log) -> list[Trial]:
        """Run a wheel's trials, and return their results."""
        wheel = read_wheel(self._package(cell))
        settings = self._settings(cell, cell)
        pythons = [python for python in self._pythons(cell) if wheel.admits(python)]
        trials = list(WheelTrials(wheel, pythons, settings, work, log).run())
        # A wheel for several Pythons also gets the clean trial on the newest.
        first = next((trial for trial in trials if trial.trial == "clean" and trial.status == "passed"), None)
        stated = list(pythons_of(self.pipeline.release, cell))
        if first and first.python in stated and (later := stated[stated.index(first.python) + 1 :]):
            trials += WheelTrials(wheel, later[::-1], replace(settings, trials=("clean",)), work, log).run()
        return trials

    def _try_nuget_package(self, cell: Cell, work: Path, log: Log) -> list[Trial]:
        """Run a NuGet package's trials, and return their results."""
        settings = self._settings(cell, cell).for_dotnet(self.pipeline)
        # The command that repeats this trial has to name the packages that this one depends on.
        arguments = (*map(str, siblings_of(self.manifest, cell, self.folder)), *settings.arguments)
        return try_nuget(self._package(cell).resolve(), replace(settings, arguments=arguments), work, log)

    def _try_sdist(self, cell: Cell, work: Path, log: Log) -> list[Trial]:
        """Run the trial that builds a wheel from the sdist, if the pipeline asks for it, and return its result."""
        if "sdist" not in self.pipeline.release.settings.chosen_trials:
            return []
        source = SdistWheel(self.manifest, self.folder, self.pipeline, cell)
        try:
            wheel, builder = source.counterpart()
        except MissingToolError as error:
            return [outcomes.concluded("sdist", THIS_MACHINE, None, self._settings(cell, cell), error)]
        build = partial(source.build, wheel, builder, self.use_cache, work, log)
        trial = try_sdist(build, self._pythons(wheel), self._settings(cell, wheel), work, log)
        # `shipway try` would build it without the pipeline's steps and settings.
        return [replace(trial, command=trial.command and _rehearsal_command(self.pipeline.file, self.folder))]

    def _pythons(self, wheel: Cell) -> list[str]:
        """Return the Python versions on which a wheel may be tried: the pipeline's for it, then shipway's own."""
        return [*pythons_of(self.pipeline.release, wheel), interpreters.this_python().version]

    def _package(self, cell: Cell) -> Path:
        """Return the path of a cell's package in the output folder."""
        return Built.of(self.manifest, cell.id, self.folder).package

    def _settings(self, cell: Cell, wheel: Cell) -> Settings:
        """Return the settings for the trials of a cell's package.

        The `wheel` is the cell itself, or for an sdist the wheel that it is built into.
        """
        release = self.pipeline.release
        package = self._package(cell)
        return Settings(
            package.name,
            (str(package), "--pipeline", str(self.pipeline.file)),
            release.settings.chosen_trials,
            siblings=(*siblings_of(self.manifest, wheel, self.folder), *self.other_wheels),
            external=release.settings.external,
            baselines=release.baselines_of(wheel.variant),
            against=pins_of(self.manifest, wheel, self.pipeline),
            use_cache=self.use_cache,
            variant=wheel.variant,
            platform=wheel.platform,
        )


def _rehearsal_command(pipeline: Path, folder: Path) -> str:
    """Return the `shipway release --dry-run` command line for this pipeline and output folder."""
    words = ["shipway", "release", str(pipeline), "--dry-run", "--output", str(folder)]
    return join("", words, sys.platform == "win32")


def _with_the_sdist_as_a_smoke_test(record: CellRecord) -> CellRecord:
    """Return an sdist's record with its trial results repeated as smoke results.

    Programs that read manifests expect the sdist's result among its smoke tests.
    """
    results = [
        SmokeResult(
            command=SDIST_BUILD,
            status=trial.status,
            where=None if trial.status == "not run" else "native",
            reason="\n".join(filter(None, [trial.reason, *(problem.detail for problem in trial.problems[:1])])) or None,
        )
        for trial in record.trials
    ]
    return record.model_copy(update={"smoke": results})
