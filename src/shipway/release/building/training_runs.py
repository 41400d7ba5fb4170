"""Which training runs a cell gets, or why it is built without a profile."""

from shipway.builders.selection import BUILDERS, foreseen_image
from shipway.errors import MissingToolError
from shipway.machines import machine_for
from shipway.machines.gpu import why_no_gpu
from shipway.machines.machine import Emulator
from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.release import Release
from shipway.pipeline.smoke_cases import Case, cases_for


def training_runs(release: Release, cell: Cell, builder: str) -> list[Case]:
    """Return the training runs for a cell's wheel. Raise MissingToolError if there are some that cannot run here."""
    is_built = cell.compiles and not release.settings.variants[str(cell.variant)].copy_of
    cases = cases_for(Plan(release, (), ()), cell, release.settings.pgo) if is_built else []
    if not cases:
        return []
    if BUILDERS[builder].cross_compiles:
        raise MissingToolError("a cross build is not trained")
    machine = machine_for(cell.target, foreseen_image(cell, builder))
    if isinstance(machine, Emulator):
        raise MissingToolError(f"nothing is trained on {machine.title}")
    if no_gpu := next(filter(None, (why_no_gpu(case.accelerator, machine) for case in cases if case.gpu)), None):
        raise MissingToolError(no_gpu)
    return cases
