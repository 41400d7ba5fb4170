"""Fetch in the background the tools that a run will need later, while its first cells build."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial

from shipway.builders.selection import choose_builder
from shipway.errors import ShipwayError
from shipway.host import dotnet_sdk
from shipway.host.processes import Log, Processes
from shipway.host.progress import Progress
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.smoke.cases import cases_for, pythons_of
from shipway.smoke.machines import machine_for
from shipway.smoke.pythons import oldest_and_newest

_TASK = "tools"


@contextmanager
def fetching_ahead(
    pipeline: Pipeline, plan: Plan, cells: Sequence[Cell], progress: Progress, smoke: bool, installs_all: bool
) -> Iterator[None]:
    """Fetch the .NET SDK and the Pythons for these cells' tests during the `with` block.

    With `smoke`, the pipeline's smoke tests will run. With `installs_all`, every wheel will be installed too.
    A failure is not reported here: the step that needs the tool tries again, and reports it.
    """
    has_reported = threading.Event()

    def report(text: str) -> None:
        has_reported.set()
        progress(_TASK, text)

    log = Log(Processes(), report=report)
    tested = (
        cell
        for cell in cells
        if cell.traits.is_installed_by_pip and (installs_all or (smoke and cases_for(plan, cell)))
    )
    fetches: list[Callable[[], object]] = [partial(_fetch_pythons, pipeline, cell, log) for cell in tested]
    if (dotnet := pipeline.release.settings.dotnet) and any(cell.traits.is_restored_by_dotnet for cell in cells):
        fetches.insert(0, partial(dotnet_sdk.dotnet, log, (pipeline.project_folder / dotnet.project).parent))

    def fetch_all() -> None:
        with suppress(CancelledError):
            for fetch in fetches:
                with suppress(ShipwayError, OSError):
                    fetch()
        if has_reported.is_set():
            progress(_TASK, "finished", True)

    thread = threading.Thread(target=fetch_all, daemon=True)
    thread.start()
    try:
        yield
    finally:
        log.processes.stop()
        thread.join()


def _fetch_pythons(pipeline: Pipeline, cell: Cell, log: Log) -> None:
    """Fetch the Pythons on which a wheel will be tested, unless this machine cannot build it or cannot run it."""
    if choose_builder(cell, pipeline.of_variant(cell.variant), None).builder:
        machine = machine_for(cell.target if cell.platform else None)
        oldest_and_newest(pythons_of(pipeline.release, cell), cell.abi, machine, log)
