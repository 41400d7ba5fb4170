"""`shipway build`, `shipway collect` and `shipway smoke`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli.options import Format, FormatOption, PipelineFile, Strict
from shipway.errors import UsageError

if TYPE_CHECKING:
    from shipway.manifest import Manifest

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the packages.")]
Builder = Annotated[str | None, typer.Option(help="auto, cibuildwheel, host or cross, in place of the pipeline's.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Cells at once. The default is one per core.")]
UseCache = Annotated[bool, typer.Option("--cache/--no-cache", help="Reuse cells whose inputs are unchanged.")]


def known_builder(builder: str | None) -> str | None:
    from shipway.pipeline.fields import BUILDERS, choose

    try:
        return builder and choose("builder", builder, BUILDERS)
    except ValueError as error:
        raise UsageError(str(error)) from None


def build(
    pipeline: PipelineFile,
    output: Output = Path("dist"),
    variant: Annotated[list[str] | None, typer.Option(help="Only this variant. Repeatable.")] = None,
    platform: Annotated[list[str] | None, typer.Option(help="Only this platform. Repeatable.")] = None,
    cell: Annotated[
        list[str] | None, typer.Option(help="Only this cell, which then has to be built. Repeatable.")
    ] = None,
    builder: Builder = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="Take the cells that NuGet packages need from here."),
    ] = None,
    jobs: Jobs = None,
    cache: UseCache = True,
    smoke: Annotated[bool, typer.Option("--smoke/--no-smoke", help="Run the smoke tests after the gate.")] = True,
    strict: Strict = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Build the cells, check them, and write DIR/manifest.json."""
    from shipway import api
    from shipway.build import run
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress

    options = run.Options(
        variant or (), platform or (), cell or (), known_builder(builder), jobs, cache, strict, inputs or ()
    )
    loaded = api.load(pipeline)
    with TaskProgress() as progress:
        manifest, outcome = run.build(loaded, output, options, progress)
    required = [record.id for record in manifest.cells if record.status != "not selected"] if strict else cell or []
    status = exit_status(manifest, required)
    summary.show(manifest, outcome, output, format, status)
    raise typer.Exit(status)


def exit_status(manifest: Manifest, required: list[str]) -> int:
    """`required` are the cells for which a missing tool is a failure."""
    failed = any(cell.status == "failed" or (cell.id in required and cell.status != "built") for cell in manifest.cells)
    if failed or not (manifest.gate and manifest.gate.ok) or manifest.failed_smoke_tests():
        return 1
    return 0 if manifest.files else 3


def collect(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders, or folders that hold them.")],
    output: Output = Path("dist"),
    smoke_results: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A manifest with further smoke results. Repeatable.")
    ] = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Merge what several machines built, and run the rules that need the whole release."""
    from shipway.build import collecting
    from shipway.cli import summary

    manifest, outcome = collecting.collect(folders, output, smoke_results or ())
    status = exit_status(manifest, [cell.id for cell in manifest.cells])
    summary.show(manifest, outcome, output, format, status)
    raise typer.Exit(status)
