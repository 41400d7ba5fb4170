"""`shipway publish` and `shipway release`."""

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.build import Builder, Jobs, Keep, Output, UseCache, Verbose, known_builder, shell_command
from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, Previous, Strict, Tag, print_json
from shipway.publish.parts import Part
from shipway.tables import table

RepositoryUrl = Annotated[str | None, typer.Option(metavar="URL", help="Where wheels and the sdist are uploaded.")]
IndexUrl = Annotated[str | None, typer.Option(metavar="URL", help="The simple index that lists them.")]
NuGetSource = Annotated[
    str | None, typer.Option(metavar="URL", help="A service index, a folder, or a name from nuget.config.")
]
Wait = Annotated[float, typer.Option(min=0, metavar="SECONDS", help="How long to wait for uploads to be listed.")]


def publish(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The output of build or collect.")],
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Stop after preflight, and say what would be uploaded.")
    ] = False,
    tag: Tag = "",
    only: Annotated[list[Part] | None, typer.Option(help="Only this part, after one preflight. Repeatable.")] = None,
    wait: Wait = 120,
    format: FormatOption = Format.TEXT,
) -> None:
    """Preflight, upload and verify. After any interruption, the same command finishes the job."""
    from shipway.publish.routing import Overrides
    from shipway.release import flow

    receipt = flow.publish(
        folder, Overrides(repository_url, index_url, nuget_source), tag, dry_run, wait, say, only or ()
    )
    if format == Format.JSON:
        print_json(
            {"schema": 1, "ok": True, "dry_run": dry_run, "complete": receipt.complete, "files": receipt.to_json()}
        )
    else:
        rows = [(row["file"], row["state"], row["destination"]) for row in receipt.to_json()]
        print(table([("file", "state", "destination"), *rows]))


def release(
    pipeline: PipelineFile,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Rehearse against a throwaway index on this machine.")
    ] = False,
    output: Output = Path("dist"),
    prebuilt: Annotated[bool, typer.Option("--prebuilt", help="Take the packages that are in DIR already.")] = False,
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
    wait: Wait = 120,
    format: FormatOption = Format.TEXT,
) -> None:
    """Build, check, smoke-test, try and publish."""
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.publish.routing import Overrides
    from shipway.release import flow
    from shipway.release.build_run import Options

    options = Options(
        builder=known_builder(builder), jobs=jobs, use_cache=cache, strict=strict, previous=previous or (), keep=keep
    )
    loaded, overrides = load_pipeline(pipeline, nightly, output), Overrides(repository_url, index_url, nuget_source)
    if prebuilt:
        loaded = flow.pipeline_for_output(loaded, output)
    if nightly and not dry_run and flow.nightly_is_published(loaded, overrides, say):
        if format == Format.JSON:
            print_json(
                {
                    "schema": 1,
                    "ok": True,
                    "dry_run": False,
                    "version": loaded.release.nightly_version(),
                    "published": [],
                }
            )
        return
    with TaskProgress(verbose) as progress:
        whole = flow.WholeRelease(loaded, output, options, prebuilt, progress, say)
        result = whole.rehearse() if dry_run else whole.publish(overrides, wait)
    summary.show_release(result, output, format, dry_run, shell_command(pipeline, builder, nightly, output))
    raise typer.Exit(result.status)
