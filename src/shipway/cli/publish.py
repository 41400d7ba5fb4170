"""The commands `shipway publish`, `shipway release` and `shipway fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.build import Builder, Jobs, Keep, Output, UseCache, Verbose, known_builder, shell_command
from shipway.cli.check import Reports
from shipway.cli.checking import parse_reports, write_reports
from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, Previous, Strict, Tag, print_json
from shipway.printable import printable
from shipway.publish.parts import Part
from shipway.tables import table
from shipway.wording import plural

# PyPI's cached pages can be stale for over ten minutes, and the NuGet gallery scans a package for as long.
_WAIT_SECONDS = 1800
RepositoryUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Use this upload URL for the wheels and the sdist, such as PyPI's or TestPyPI's, in place of the "
        "pipeline's.",
    ),
]
IndexUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Look the wheels and the sdist up in this simple index, which is the URL that pip installs from.",
    ),
]
NuGetSource = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="Use this NuGet feed in place of the pipeline's. Give a service index URL, a folder, or a source's "
        "name from nuget.config.",
    ),
]
Wait = Annotated[
    float, typer.Option(min=0, metavar="SECONDS", help="Wait up to this long for the index to list the uploaded files.")
]


def publish(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The output folder of `shipway build` or `shipway collect`.")
    ],
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Do a dry run: run the preflight checks and show what would be uploaded, but upload nothing.",
        ),
    ] = False,
    tag: Tag = "",
    only: Annotated[
        list[Part] | None,
        typer.Option(
            help="Publish only this part of the release, after the preflight checks. You can repeat this option."
        ),
    ] = None,
    wait: Wait = _WAIT_SECONDS,
    format: FormatOption = Format.TEXT,
    pipeline: Path | None = None,
) -> None:
    """Upload built packages to PyPI, NuGet or another index.

    Preflight checks come first: the release has to be complete, has to pass the rules of `shipway check`, and must not
    conflict with published files. After the upload, shipway verifies that the index lists the files. If it is
    interrupted, run the same command again to finish.

    Example: shipway publish dist --tag v1.2.0 --dry-run
    """
    from shipway.cli.progress import TaskProgress
    from shipway.publish.routing import Overrides
    from shipway.release.publish_command import PublishOptions, publish_folder

    overrides = Overrides(repository_url, index_url, nuget_source)
    asked = PublishOptions(
        overrides, load_pipeline(pipeline) if pipeline else None, tag, dry_run, wait, only or tuple(Part)
    )
    with TaskProgress() as progress:
        receipt = publish_folder(folder, asked, progress, say)
    status = 4 if receipt.is_unconfirmed and not dry_run else 0
    if format == Format.JSON:
        print_json(
            {
                "schema": 1,
                "ok": status == 0,
                "dry_run": dry_run,
                "complete": receipt.complete,
                "files": receipt.to_json(),
            }
        )
    else:
        rows = [(row["file"], row["state"], row["destination"]) for row in receipt.to_json()]
        print(table([("file", "state", "destination"), *rows]))
    raise typer.Exit(status)


def release(
    pipeline: PipelineFile,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run",
            help="Do a dry run, or rehearsal: upload to a temporary index on this machine, and test the packages "
            "from there. Nothing is published.",
        ),
    ] = False,
    output: Output = Path("dist"),
    prebuilt: Annotated[
        bool,
        typer.Option("--prebuilt", help="Build nothing, and use the packages that are already in the output folder."),
    ] = False,
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
    builder: Builder = None,
    jobs: Jobs = None,
    cache: UseCache = True,
    strict: Strict = False,
    previous: Previous = None,
    nightly: Nightly = False,
    verbose: Verbose = False,
    keep: Keep = False,
    wait: Wait = _WAIT_SECONDS,
    format: FormatOption = Format.TEXT,
    only_missing: Annotated[
        bool,
        typer.Option(
            "--only-missing",
            help="Build and upload only the packages that this published version lacks, such as the wheels for a new "
            "Python.",
        ),
    ] = False,
    tag: Tag = "",
    reports: Reports = None,
) -> None:
    """Build, check, test and upload a release in one command.

    This builds every cell of the pipeline. A cell is one thing to build, such as the wheel for one Python on one
    platform. The packages have to pass the gate (the rules of `shipway check`), the smoke tests, and the trials, which
    install and import them as a user would. Then they are uploaded to PyPI, NuGet or the other destinations that the
    pipeline names.

    Example: shipway release pipelines/release.yml --dry-run
    """
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.publish.routing import Overrides
    from shipway.release import flow
    from shipway.release.build_run import Options

    report_files = parse_reports(reports)
    options = Options(
        builder=known_builder(builder), jobs=jobs, use_cache=cache, strict=strict, previous=previous or (), keep=keep
    )
    overrides = Overrides(repository_url, index_url, nuget_source)
    loaded = load_pipeline(pipeline, nightly, output)
    asked = flow.ReleaseOptions(options, overrides, dry_run, prebuilt, only_missing, tag, wait)
    with TaskProgress(verbose) as progress:
        result = flow.release(loaded, output, asked, progress, say)
    if isinstance(result, str):
        return _nothing_to_publish(result, dry_run, format)
    if result.report:
        write_reports(result.report, report_files)
    summary.show_release(result, output, format, dry_run, shell_command(pipeline, builder, nightly, output))
    raise typer.Exit(result.status)


def _nothing_to_publish(version: str | None, dry_run: bool, format: Format) -> None:
    """Print the JSON result of a release that has nothing to upload. The text format prints nothing."""
    if format == Format.JSON:
        print_json({"schema": 1, "ok": True, "dry_run": dry_run, "version": version, "published": []})


def fetch(
    pipeline: PipelineFile,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Download the packages into this folder.")
    ] = Path("published"),
    tag: Annotated[str, typer.Option(help="Fetch the release that has this git tag.", show_default=False)] = "",
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
) -> None:
    """Download the published packages of this version.

    CI can then build only the wheels and NuGet packages that are missing. This is the first half of `shipway release
    --only-missing`. Give the folder to `plan --from`, `build --from` and `collect`.

    Example: shipway fetch pipelines/release.yml --tag v1.2.0
    """
    from shipway.cli.progress import TaskProgress
    from shipway.publish.routing import Overrides
    from shipway.release.additions import find_addition, save_published

    overrides = Overrides(repository_url, index_url, nuget_source)
    with TaskProgress() as progress:
        addition = find_addition(load_pipeline(pipeline), overrides, tag, output, progress, say)
    manifest = save_published(addition, output, say)
    print(printable(f"{output} holds {plural(len(manifest.files), 'published file')}."))
    print(f"Missing: {', '.join(cell.id for cell in addition.missing) or 'nothing'}")
