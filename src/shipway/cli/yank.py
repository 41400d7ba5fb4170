"""The command `shipway yank`."""

from __future__ import annotations

import sys
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli.messages import load_pipeline, say
from shipway.cli.options import Format, FormatOption, PipelineFile, print_json
from shipway.cli.publish import IndexUrl, NuGetSource, RepositoryUrl
from shipway.errors import ShipwayError, UsageError
from shipway.secrets import redact
from shipway.tables import table

if TYPE_CHECKING:
    from shipway.release.yanking import Row


def yank(
    pipeline: PipelineFile,
    version: Annotated[
        str,
        typer.Argument(
            help="The version to yank. 1.2.0 includes every variant, and 1.2.0+cu129 only that one.", show_default=False
        ),
    ],
    reason: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="Say why the version is withdrawn, which pip shows to users. This is required unless you give --undo.",
            show_default=False,
        ),
    ] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Restore a version that was yanked.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Do a dry run: show what would change, but change nothing.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    package: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Yank only this Python package or NuGet id. You can repeat this option."),
    ] = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Look for the version in the destinations of the nightly builds.")
    ] = False,
    repository_url: RepositoryUrl = None,
    index_url: IndexUrl = None,
    nuget_source: NuGetSource = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Withdraw a published version, without deleting anything.

    This marks the files as yanked in static indexes, unlists the NuGet packages, and marks the GitHub release. Then it
    says what is left to do by hand, such as yanking on PyPI, which has no API for it.

    Example: shipway yank release.yml 1.2.0 --reason "crashes on import under Windows"
    """
    from shipway.pipeline.release import NightlyVersions
    from shipway.publish.routing import Overrides, find_destinations
    from shipway.release.yanking import State, find_targets

    why = None if undo else " ".join(reason.split())
    if why == "":
        raise UsageError("give a --reason, which users see if they still install this version")
    release = load_pipeline(pipeline).release
    version = version.removeprefix(release.settings.ci.tags.removesuffix("*")) if not version[:1].isdigit() else version
    where = replace(release, nightly=NightlyVersions("", {})) if nightly else release
    destinations = find_destinations(where, Overrides(repository_url, index_url, nuget_source), say)
    targets = find_targets(where, version, package or (), destinations, say)
    if not (dry_run or yes) and sys.stdin and sys.stdin.isatty():
        say(_table([target.apply(why, dry_run=True) for target in targets]))
        if not typer.confirm(f"{'Restore' if undo else 'Yank'} {version}?", err=True):
            raise ShipwayError("nothing was changed")
    rows = [target.apply(why, dry_run) for target in targets]
    has_failed = any(row.state == State.FAILED for row in rows)
    if format == Format.JSON:
        shown = [asdict(row) | {"detail": redact(row.detail)} for row in rows]
        print_json({"schema": 1, "ok": not has_failed, "dry_run": dry_run, "version": version, "packages": shown})
    else:
        print(_table(rows))
    raise typer.Exit(int(has_failed))


def _table(rows: list[Row]) -> str:
    """Return the outcomes of a yank as a text table, with secrets hidden."""
    cells = [(row.package, row.destination, str(row.state), redact(row.detail)) for row in rows]
    return table([("package", "destination", "state", "detail"), *cells])
