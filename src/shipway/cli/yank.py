"""The command `shipway yank`."""

import sys
from argparse import Namespace
from dataclasses import asdict, replace

from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import DESTINATIONS, FORMAT, PIPELINE
from shipway.cli.parsing import command, flag, option, repeated
from shipway.cli.publish import overrides_in
from shipway.errors import ShipwayError, UsageError
from shipway.pipeline.planning import expand
from shipway.pipeline.release import NightlyVersions
from shipway.publish.routing import find_destinations
from shipway.release.publishing.yanking import Row, Yank, exit_status
from shipway.secrets import redact
from shipway.terminal import say, table


@command(
    PIPELINE,
    option("version VERSION", "The version to yank. 1.2.0 includes every variant, and 1.2.0+cu129 only that one."),
    option("--reason TEXT", "Say why, which pip shows to users. This is required unless you give --undo.", default=""),
    flag("--undo", "Restore a version that was yanked."),
    flag("--dry-run", "Do a dry run: show what would change, but change nothing."),
    flag("--yes -y", "Do not ask for confirmation."),
    repeated("--package NAME", "Yank only this Python package or NuGet id."),
    flag("--nightly", "Look for the version in the destinations of the nightly builds."),
    flag("--allow-deletion", "Also ask a NuGet feed that may delete a package when it is asked to unlist it."),
    *DESTINATIONS,
    FORMAT,
)
def yank(given: Namespace) -> int:
    """Withdraw a published version, without deleting anything.

    This marks the files as yanked in static indexes, unlists the NuGet packages, and marks the GitHub release. Then it
    says what is left to do by hand, such as yanking on PyPI, which has no API for it.

    Example: shipway yank release.yml 1.2.0 --reason "crashes on import under Windows"
    """
    version, dry_run = given.version, given.dry_run
    why = None if given.undo else " ".join(given.reason.split())
    if why == "":
        raise UsageError("give a --reason, which users see if they still install this version")
    release = load_pipeline(given.pipeline).release
    version = version.removeprefix(release.settings.ci.tags.removesuffix("*")) if not version[:1].isdigit() else version
    where = replace(release, nightly=NightlyVersions("", {})) if given.nightly else release
    destinations = find_destinations(where, overrides_in(given))
    asked = Yank(expand(where), version, why, dry_run, given.allow_deletion)
    if not (dry_run or given.yes) and sys.stdin and sys.stdin.isatty():
        say(_table(replace(asked, dry_run=True).apply(given.package, destinations)))
        print(f"{'Restore' if given.undo else 'Yank'} {version}? [y/N]: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise ShipwayError("nothing was changed")
    rows = asked.apply(given.package, destinations)
    status = exit_status(rows)
    if given.format == "json":
        shown = [asdict(row) | {"detail": redact(row.detail)} for row in rows]
        print_json({"schema": 1, "ok": status == 0, "dry_run": dry_run, "version": version, "packages": shown})
    else:
        print(_table(rows))
    return status


def _table(rows: list[Row]) -> str:
    cells = [(row.package, row.destination, str(row.state), redact(row.detail)) for row in rows]
    return table([("package", "destination", "state", "detail"), *cells])
