"""The flow of `shipway shell`: resolve one cell as a build would, and enter it."""

from collections.abc import Sequence
from pathlib import Path

from shipway.builders.registry import BUILDERS
from shipway.builders.selection import choose_builder
from shipway.builders.shell import open_shell
from shipway.errors import MissingToolError, UsageError, unknown_word
from shipway.host import cache
from shipway.host.processes import Log
from shipway.pipeline.cells.building import needs_staging
from shipway.pipeline.loading import Pipeline
from shipway.release import output
from shipway.release.building.build_run import inputs_of
from shipway.release.building.cell_builder import CellBuilder
from shipway.release.cell_result import Built
from shipway.sources.staging import read_sources
from shipway.terminal import say


def enter_cell(pipeline: Pipeline, cell_id: str, builder: str | None, folder: Path, command: Sequence[str]) -> int:
    """Run a command, or a shell, in one cell's build environment, and return its exit status.

    The packages that the cell is made from are taken from the output folder `folder`.
    """
    plan = pipeline.plan
    cells = {cell.id: cell for cell in plan.cells}
    if (cell := cells.get(cell_id)) is None:
        raise UsageError(unknown_word("cell", cell_id, cells))
    if not needs_staging(cell):
        raise UsageError(f"{cell_id} is only packed from {', '.join(cell.needs)}. Name one of those")
    part = pipeline.of_variant(cell.variant)
    choice = choose_builder(cell, part, builder)
    if choice.builder in BUILDERS and (own := BUILDERS[choice.builder]).brings_python and not own.uses_container(cell):
        say(f"{choice.builder}'s Python exists only while it builds, so the host builder stands in")
        choice = choose_builder(cell, part, "host")
    if choice.builder is None:
        raise MissingToolError(f"{cell_id} cannot be built here: {choice.obstacle}")
    manifest = output.earlier_manifest(folder) if cell.needs else None
    built = (
        {record.id: Built.of(manifest, record.id, folder.resolve()) for record in manifest.cells} if manifest else {}
    )
    try:
        inputs = inputs_of(cell, plan, built)
    except MissingToolError as error:
        raise UsageError(f"{cell_id}: {error} into {folder}. Run `shipway build` first, or name its --output") from None
    log = Log(show_output=lambda lines: say(lines.rstrip("\n")))
    job = CellBuilder(pipeline.release, read_sources(pipeline, folder)).job_for(cell, choice.builder, log, inputs)
    with cache.workspace(job.work, log, kept_for=job.spec.key) as is_kept:
        return open_shell(job, is_kept, command)
