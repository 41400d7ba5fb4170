"""`shipway build`, `shipway collect` and `shipway smoke`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli.check import write_job_summary
from shipway.cli.options import Format, FormatOption, PipelineFile, Strict, say
from shipway.errors import BuildError, UsageError

if TYPE_CHECKING:
    from shipway.build.run import Options, Progress
    from shipway.manifest import Manifest
    from shipway.pipeline.loading import Pipeline
    from shipway.rules.gate import Outcome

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
        list[str] | None, typer.Option(help="Only these cells, which have to be built. Commas part them.")
    ] = None,
    builder: Builder = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="Take the cells that NuGet packages need from here."),
    ] = None,
    jobs: Jobs = None,
    cache: UseCache = True,
    smoke: Annotated[bool, typer.Option("--smoke/--no-smoke", help="Run the smoke tests after the gate.")] = True,
    sign: Annotated[
        bool, typer.Option("--sign/--no-sign", help="Run the signing commands. Unsigned files are never published.")
    ] = True,
    strict: Strict = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Build the cells, check them, and write DIR/manifest.json."""
    from shipway import api
    from shipway.build import run
    from shipway.build.reporting import write_report
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress

    cells = [name for names in cell or () for name in names.split(",")]
    options = run.Options(
        variant or (), platform or (), cells, known_builder(builder), jobs, cache, strict, inputs or (), sign
    )
    loaded = api.load(pipeline)
    with TaskProgress() as progress:
        manifest, outcome = build_and_test(loaded, output, options, progress, None if smoke else "--no-smoke was given")
    required = [record.id for record in manifest.cells if record.status != "not selected"] if strict else cells
    status = exit_status(manifest, required)
    write_report(output, manifest, outcome, required)
    summary.show(manifest, outcome, output, format, status)
    raise typer.Exit(status)


def build_and_test(
    pipeline: Pipeline, folder: Path, options: Options, progress: Progress, no_smoke: str | None = None
) -> tuple[Manifest, Outcome]:
    """`no_smoke` is the reason not to run the smoke tests."""
    from shipway.build import run
    from shipway.smoke.cases import Origin
    from shipway.smoke.run import SmokeRun, skip_smoke_tests

    manifest, outcome = run.build(pipeline, folder, options, progress)
    if reason := no_smoke if manifest.gate and manifest.gate.ok else "the gate failed":
        skip_smoke_tests(manifest, folder, reason)
    else:
        SmokeRun(manifest, Origin(folder), pipeline.project_folder, progress, options.use_cache, options.jobs).run()
    return manifest, outcome


def exit_status(manifest: Manifest, required: list[str], with_smoke: bool = True) -> int:
    """`required` are the cells for which a missing tool is a failure."""
    failed = any(cell.status == "failed" or (cell.id in required and cell.status != "built") for cell in manifest.cells)
    if failed or not (manifest.gate and manifest.gate.ok) or (with_smoke and manifest.failed_smoke_tests()):
        return 1
    return 0 if manifest.files else 3


def collect(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders, or folders that hold them.")],
    output: Output = Path("dist"),
    smoke_results: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A manifest with further smoke results. Repeatable.")
    ] = None,
    job_summary: Annotated[bool, typer.Option("--job-summary", help="Add the report to the CI job's summary.")] = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Merge what several machines built, and run the rules that need the whole release."""
    from shipway.build import collecting
    from shipway.build.reporting import write_report
    from shipway.cli import summary

    manifest, outcome = collecting.collect(folders, output, smoke_results or ())
    required = [cell.id for cell in manifest.cells]
    reported = write_report(output, manifest, outcome, required)
    if job_summary and reported:
        write_job_summary(reported)
    status = exit_status(manifest, required)
    summary.show(manifest, outcome, output, format, status)
    raise typer.Exit(status)


def smoke(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of build or collect.")],
    pipeline: Annotated[Path, typer.Option(help="The pipeline, which locates the project's files.")],
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Only the tests that need a GPU. At least one has to run.")
    ] = False,
    format: FormatOption = Format.TEXT,
) -> None:
    """Run the smoke tests on packages that are already built, and record the results."""
    from shipway.build.reporting import write_report
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.smoke.cases import Origin
    from shipway.smoke.run import SmokeRun

    loaded, manifest = load_prebuilt(pipeline, folder)
    with TaskProgress() as progress:
        SmokeRun(manifest, Origin(folder), loaded.project_folder, progress, use_cache=False, only_gpu=gpu).run()
    ran = any(r.status != "not run" and (r.gpu or not gpu) for cell in manifest.cells for r in cell.smoke)
    status = 1 if manifest.failed_smoke_tests() else 0 if ran else 3
    write_report(folder, manifest, None, ())
    summary.show(manifest, None, folder, format, status)
    if not ran:
        say("no smoke test could run here")
    raise typer.Exit(status)


def load_prebuilt(file: Path, folder: Path) -> tuple[Pipeline, Manifest]:
    from shipway import api
    from shipway.build.history import git
    from shipway.manifest import read_manifest

    pipeline, manifest = api.load(file), read_manifest(folder)
    if pipeline.release != manifest.pipeline:
        raise UsageError(f"{folder} was not built from {file} as it is now")
    if faults := manifest.altered_files(folder):
        raise BuildError("\n".join(faults))
    built, present = manifest.source.revision, git(pipeline.project_folder, "rev-parse", "HEAD")
    if built and present and built != present.strip():
        say(f"warning: {folder} was built from revision {built[:12]}, and the checkout is at {present[:12]}")
    return pipeline, manifest
