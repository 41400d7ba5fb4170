"""The commands `shipway build`, `shipway shell`, `shipway collect` and `shipway smoke`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.check import Reports
from shipway.cli.checking import parse_reports, write_job_summary, write_reports
from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, Previous, Strict
from shipway.errors import UsageError

Output = Annotated[
    Path,
    typer.Option("--output", "-o", metavar="DIR", help="Write the packages, the manifest and the logs to this folder."),
]
Builder = Annotated[
    str | None,
    typer.Option(
        help="Use this builder in place of the pipeline's: auto, cibuildwheel, host (this machine's compiler) or "
        "cross (zig)."
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        "--jobs", "-j", min=1, help="Work on this many packages in parallel. The default is one for each CPU core."
    ),
]
UseCache = Annotated[
    bool,
    typer.Option(
        "--cache/--no-cache",
        help="Reuse cached builds whose inputs have not changed. --no-cache builds everything again.",
    ),
]
Verbose = Annotated[
    bool, typer.Option("--verbose", "-v", help="Show the output of the compilers and other tools as it comes.")
]
Keep = Annotated[
    bool, typer.Option("--keep", help="Keep the build folder of a cell that fails, and print where it is.")
]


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
    variant: Annotated[
        list[str] | None,
        typer.Option(help="Build only this variant, such as cpu or cu129. You can repeat this option."),
    ] = None,
    platform: Annotated[
        list[str] | None,
        typer.Option(help="Build only for this platform, such as linux-x86_64. You can repeat this option."),
    ] = None,
    cell: Annotated[
        list[str] | None,
        typer.Option(
            help="Build only these cells, as a CI matrix job does, and fail if one cannot be built here. Separate "
            "their ids with commas, or repeat this option."
        ),
    ] = None,
    builder: Builder = None,
    inputs: Annotated[
        list[Path] | None,
        typer.Option(
            "--from",
            metavar="DIR",
            help="Use the packages in this output folder as inputs, such as the wheels from which a NuGet package is "
            "made. You can repeat this option.",
        ),
    ] = None,
    jobs: Jobs = None,
    cache: UseCache = True,
    smoke: Annotated[
        bool, typer.Option("--smoke/--no-smoke", help="Run the pipeline's smoke tests once the gate has passed.")
    ] = True,
    trials: Annotated[
        bool,
        typer.Option(
            "--trials/--no-trials",
            help="Also run the trials, which install and import each wheel as a user would. A dry run of `shipway "
            "release` runs them too.",
        ),
    ] = False,
    sign: Annotated[
        bool,
        typer.Option(
            "--sign/--no-sign",
            help="Run the pipeline's signing commands. If it has any, packages built with --no-sign cannot be "
            "published.",
        ),
    ] = True,
    strict: Strict = False,
    previous: Previous = None,
    nightly: Nightly = False,
    verbose: Verbose = False,
    keep: Keep = False,
    format: FormatOption = Format.TEXT,
    add_to: Annotated[
        str,
        typer.Option(
            metavar="TAG",
            help="Build packages to add to the release that has this git tag. Only the pipeline and the CI workflows "
            "may differ from the tag.",
        ),
    ] = "",
) -> None:
    """Build and check the wheels, sdists and NuGet packages.

    The pipeline's cells are built in parallel. A cell is one thing to build, such as the wheel for one Python on one
    platform. Then the gate runs, which is the set of checks that `shipway check` makes, and then the smoke tests. The
    packages and manifest.json go to the output folder, and nothing is uploaded.

    Example: shipway build pipelines/release.yml --platform linux-x86_64
    """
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
    cell: Annotated[
        str,
        typer.Option(
            metavar="ID", help="Enter the cell that has this id. `shipway plan` lists the ids.", show_default=False
        ),
    ],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND...]", help="Run this command in place of an interactive shell."),
    ] = None,
    builder: Builder = None,
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="Look in this output folder for the packages that the cell is made from.",
        ),
    ] = Path("dist"),
    nightly: Nightly = False,
) -> None:
    """Open a shell in a build's environment, to debug it.

    A cell is one thing to build, such as the wheel for one Python on one platform. The shell starts in the cell's copy
    of the project, after the pipeline's `before` steps, with the cell's environment variables and build requirements.

    Example: shipway shell pipelines/release.yml --cell cpu-linux-x86_64-cp312 -- cmake --version
    """
    from shipway.release.cell_shell import enter_cell

    loaded = load_pipeline(pipeline, nightly, output)
    raise typer.Exit(enter_cell(loaded, cell, known_builder(builder), output, command or (), say))


def collect(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...",
            help="The output folders of `shipway build`, or folders that hold them, such as downloaded CI artifacts.",
        ),
    ],
    output: Output = Path("dist"),
    smoke_results: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            help="Merge in the smoke test and trial results from this output folder, such as a GPU job's. You can "
            "repeat this option.",
        ),
    ] = None,
    job_summary: Annotated[
        bool,
        typer.Option("--job-summary", help="Add the report to the job's summary on GitHub Actions or Azure Pipelines."),
    ] = False,
    previous: Previous = None,
    format: FormatOption = Format.TEXT,
    reports: Reports = None,
) -> None:
    """Merge the packages that several CI jobs or machines built.

    The output folders of the matrix jobs become one, which `shipway publish` can upload. The gate, which is the set of
    checks that `shipway check` makes, then runs on the whole release, and also finds any package that is missing.

    Example: shipway collect artifacts --output dist
    """
    from shipway.cli import summary
    from shipway.release import flow

    report_files = parse_reports(reports)
    result = flow.collect(folders, output, smoke_results or (), say, previous or ())
    if result.report:
        write_reports(result.report, report_files)
    if job_summary and result.report:
        write_job_summary(result.report)
    summary.show(result, output, format)
    raise typer.Exit(result.status)


def smoke(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder of `shipway build` or `shipway collect`.")
    ],
    pipeline: Annotated[
        Path, typer.Option(help="The pipeline file from which the packages were built. It locates the project's files.")
    ],
    gpu: Annotated[
        bool, typer.Option("--gpu", help="Run only the smoke tests that need a GPU, and fail if none can run.")
    ] = False,
    format: FormatOption = Format.TEXT,
    dotnet: Annotated[
        bool,
        typer.Option(
            "--dotnet", help="Test only the NuGet packages: run their smoke tests, and check that their P/Invokes bind."
        ),
    ] = False,
) -> None:
    """Run the smoke tests on packages that are already built.

    The packages are installed, the pipeline's smoke tests are run, and the results are recorded in the folder's
    manifest.json. Use this to test wheels on another machine, such as one that has a GPU.

    Example: shipway smoke dist --pipeline pipelines/release.yml --gpu
    """
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.release import flow

    with TaskProgress() as progress:
        result = flow.smoke(load_pipeline(pipeline), folder, gpu, progress, say, dotnet)
    summary.show(result, folder, format)
    if result.status == 3:
        say("no smoke test could run here")
    raise typer.Exit(result.status)
