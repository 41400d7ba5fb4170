"""The commands `shipway publish`, `shipway release` and `shipway fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.build import Builder, Jobs, Keep, Output, UseCache, Verbose, known_builder, shell_command
from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, Nightly, PipelineFile, Previous, Strict, Tag, print_json
from shipway.errors import UsageError
from shipway.printable import printable
from shipway.publish.parts import Part
from shipway.tables import table
from shipway.wording import plural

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
    from shipway.release.publishing import publish_folder

    overrides = Overrides(repository_url, index_url, nuget_source)
    receipt = publish_folder(folder, overrides, tag, dry_run, wait, say, only or ())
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
    only_missing: Annotated[
        bool,
        typer.Option("--only-missing", help="Build and publish only the packages that this published version lacks."),
    ] = False,
    tag: Tag = "",
) -> None:
    """Build, check, smoke-test, try and publish."""
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.publish.receipt import is_unfinished
    from shipway.publish.routing import Overrides
    from shipway.release import flow
    from shipway.release.additions import find_addition
    from shipway.release.build_run import Options

    if only_missing and (nightly or prebuilt):
        raise UsageError("--only-missing builds packages for a release, so it cannot go with --nightly or --prebuilt")
    options = Options(
        builder=known_builder(builder), jobs=jobs, use_cache=cache, strict=strict, previous=previous or (), keep=keep
    )
    overrides = Overrides(repository_url, index_url, nuget_source)
    loaded = load_pipeline(pipeline, nightly, output)
    if prebuilt:
        loaded = flow.pipeline_for_output(loaded, output)
    if nightly and not dry_run and flow.nightly_is_published(loaded, overrides, output, say):
        return _nothing_to_publish(loaded.release.nightly_version(), dry_run, format)
    with TaskProgress(verbose) as progress:
        addition = find_addition(loaded, overrides, tag, output, progress, say) if only_missing else None
        if addition and not addition.missing and not is_unfinished(output):
            say(f"nothing to do: every package of {addition.version} is published")
            return _nothing_to_publish(addition.version, dry_run, format)
        if addition:
            loaded, tag = addition.pipeline, addition.tag
        whole = flow.WholeRelease(loaded, output, options, prebuilt, progress, say, addition, tag)
        result = whole.rehearse() if dry_run else whole.publish(overrides, wait)
    summary.show_release(result, output, format, dry_run, shell_command(pipeline, builder, nightly, output))
    raise typer.Exit(result.status)


def _nothing_to_publish(version: str | None, dry_run: bool, format: Format) -> None:
    """Print the JSON result of a release that has nothing to upload. The text format prints nothing."""
    if format == Format.JSON:
        print_json({"schema": 1, "ok": True, "dry_run": dry_run, "version": version, "published": []})


def fetch(
    pipeline: PipelineFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the packages.")] = Path(
        "published"
    ),
    tag: Annotated[str, typer.Option(help="The git tag of the release.", show_default=False)] = "",
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
) -> None:
    """Download this version's published packages, so that CI can build only the missing ones.

    This is the first half of `release --only-missing`. Give the folder to `plan --from`, `build --from` and `collect`.

    Example: shipway fetch release.yml --tag v1.2.0 --output published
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
