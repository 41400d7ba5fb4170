"""`shipway publish` and `shipway release`."""

from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.build import Builder, Jobs, Output, UseCache, build_and_test, exit_status, known_builder, load_prebuilt
from shipway.cli.options import Format, FormatOption, PipelineFile, Strict, Tag, print_json, say, table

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
    wait: Wait = 120,
    format: FormatOption = Format.TEXT,
) -> None:
    """Preflight, upload and verify. After any interruption, the same command finishes the job."""
    from shipway.manifest import read_manifest
    from shipway.pipeline.versions import check_tag
    from shipway.publish import run

    manifest = read_manifest(folder)
    settings = manifest.pipeline.settings
    if tag:
        check_tag(tag, settings.ci.tags, manifest.version)
    destinations = run.find_destinations(settings.publish, run.Addresses(repository_url, index_url, nuget_source), say)
    receipt = run.publish(manifest, folder, destinations, say, dry_run=dry_run, wait=wait)
    if format == Format.JSON:
        print_json({"schema": 1, "ok": True, "dry_run": dry_run, "files": receipt.to_json()})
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
    wait: Wait = 120,
    format: FormatOption = Format.TEXT,
) -> None:
    """Build, check, smoke-test and publish."""
    from shipway import api
    from shipway.build.reporting import write_report
    from shipway.build.run import Options, build
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.publish import rehearsal, run

    loaded, outcome, receipt, destinations = api.load(pipeline), None, None, None
    if dry_run:
        rehearsal.require_index_server()
    else:
        given = run.Addresses(repository_url, index_url, nuget_source)
        destinations = run.find_destinations(loaded.release.settings.publish, given, say)
        destinations.require({cell.kind for cell in api.plan(loaded).cells})
    with TaskProgress() as progress:
        if prebuilt or (not dry_run and run.upload_has_begun(loaded, output)):
            manifest = load_prebuilt(pipeline, output)[1]
        else:
            options = Options(builder=known_builder(builder), jobs=jobs, use_cache=cache, strict=strict)
            # A rehearsal runs the smoke tests itself, from its index.
            manifest, outcome = (build if dry_run else build_and_test)(loaded, output, options, progress)
        required = [cell.id for cell in manifest.cells] if strict or not dry_run else []
        # A test that failed on another machine is not for this one to overrule.
        if dry_run and exit_status(manifest, required, with_smoke=prebuilt) == 0:
            receipt = rehearsal.rehearse(manifest, output, loaded.project_folder, progress, jobs)
    write_report(output, manifest, outcome, required)
    if destinations and exit_status(manifest, required) == 0:
        receipt = run.publish(manifest, output, destinations, say, wait=wait)
    published = {
        cell: f"{state}{' (rehearsal)' * dry_run}" for cell, state in (receipt.by_cell() if receipt else {}).items()
    }
    status = exit_status(manifest, required)
    summary.show(
        manifest,
        outcome,
        output,
        format,
        status,
        published,
        {"dry_run": dry_run, "published": receipt.to_json() if receipt else []},
    )
    raise typer.Exit(status)
