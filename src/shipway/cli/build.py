"""The commands `shipway build`, `shipway shell`, `shipway collect` and `shipway smoke`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.checking import write_job_summary
from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, Previous, Strict
from shipway.errors import UsageError

Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the packages.")]
Builder = Annotated[str | None, typer.Option(help="auto, cibuildwheel, host or cross, in place of the pipeline's.")]
Jobs = Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Cells at once. The default is one per core.")]
UseCache = Annotated[bool, typer.Option("--cache/--no-cache", help="Reuse cells whose inputs are unchanged.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show the tools' output as it comes.")]
Keep = Annotated[bool, typer.Option("--keep", help="Keep a failed cell's tree, and print where it is.")]


def known_builder(builder: str | None) -> str | None:
    """Return the validated name that --builder gave, or None if it gave none. Raise UsageError for an unknown name."""
    from shipway.pipeline.fields import BUILDER_NAMES, choose

    try:
        return choose("builder", builder, BUILDER_NAMES) if builder else None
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
        typer.Option("--from", metavar="DIR", help="Take the cells that these need from here."),
    ] = None,
    jobs: Jobs = None,
    cache: UseCache = True,
    smoke: Annotated[bool, typer.Option("--smoke/--no-smoke", help="Run the smoke tests after the gate.")] = True,
    trials: Annotated[
        bool, typer.Option("--trials/--no-trials", help="Also run the wheels' trials, as a rehearsal does.")
    ] = False,
    sign: Annotated[
        bool, typer.Option("--sign/--no-sign", help="Run the signing commands. Unsigned files are never published.")
    ] = True,
    strict: Strict = False,
    previous: Previous = None,
    nightly: Nightly = False,
    verbose: Verbose = False,
    keep: Keep = False,
    format: FormatOption = Format.TEXT,
    add_to: Annotated[
        str, typer.Option(metavar="TAG", help="Build as this release's tag. Only the pipeline may differ from it.")
    ] = "",
) -> None:
    """Build the cells, check them, and write DIR/manifest.json."""
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.release import flow
    from shipway.release.build_run import Options
    from shipway.release.released_sources import as_of_tag

    cells = [name for names in cell or () for name in names.split(",")]
    options = Options(
        variant or (),
        platform or (),
        cells,
        known_builder(builder),
        jobs,
        cache,
        strict,
        inputs or (),
        sign,
        previous or (),
        keep,
    )
    loaded = load_pipeline(pipeline, nightly, output)
    if add_to:
        loaded = as_of_tag(loaded, output, add_to)
    with TaskProgress(verbose) as progress:
        result = flow.build(loaded, output, options, progress, smoke, trials)
    summary.show(result, output, format, shell_command(pipeline, builder, nightly, output))
    raise typer.Exit(result.status)


def shell_command(pipeline: Path, builder: str | None, nightly: bool, output: Path) -> list[str]:
    """Return the `shipway shell` command with this run's options, to which the caller adds --cell."""
    options = [*(["--builder", builder] if builder else []), *(["--nightly"] if nightly else [])]
    return ["shipway", "shell", str(pipeline), *options, *(["--output", str(output)] if output != Path("dist") else [])]


def shell(
    pipeline: PipelineFile,
    cell: Annotated[str, typer.Option(metavar="ID", help="The cell, as `shipway plan` names it.", show_default=False)],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="What to run, in place of a shell.")
    ] = None,
    builder: Builder = None,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="DIR", help="The folder that has the packages which the cell needs."),
    ] = Path("dist"),
    nightly: Nightly = False,
) -> None:
    """Open a shell in a cell's copy of the project, after its steps, with its environment and build requirements.

    Example: shipway shell pipelines/release.yml --cell cpu-linux-x86_64-cp312 -- cmake --version
    """
    from shipway.release.cell_shell import enter_cell

    loaded = load_pipeline(pipeline, nightly, output)
    raise typer.Exit(enter_cell(loaded, cell, known_builder(builder), output, command or (), say))


def collect(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Output folders, or folders that hold them.")],
    output: Output = Path("dist"),
    smoke_results: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="A manifest with further smoke results. Repeatable.")
    ] = None,
    job_summary: Annotated[bool, typer.Option("--job-summary", help="Add the report to the CI job's summary.")] = False,
    previous: Previous = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Merge what several machines built, and run the rules that need the whole release."""
    from shipway.cli import summary
    from shipway.release import flow

    result = flow.collect(folders, output, smoke_results or (), say, previous or ())
    if job_summary and result.report:
        write_job_summary(result.report)
    summary.show(result, output, format)
    raise typer.Exit(result.status)


def smoke(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of build or collect.")],
    pipeline: Annotated[Path, typer.Option(help="The pipeline, which locates the project's files.")],
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Only the tests that need a GPU. At least one has to run.")
    ] = False,
    format: FormatOption = Format.TEXT,
    dotnet: Annotated[
        bool, typer.Option("--dotnet", help="Only the NuGet packages: run their tests, and bind their P/Invokes.")
    ] = False,
) -> None:
    """Run the smoke tests on packages that are already built, and record the results."""
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.release import flow

    with TaskProgress() as progress:
        result = flow.smoke(load_pipeline(pipeline), folder, gpu, progress, say, dotnet)
    summary.show(result, folder, format)
    if result.status == flow.NOTHING_DONE:
        say("no smoke test could run here")
    raise typer.Exit(result.status)
