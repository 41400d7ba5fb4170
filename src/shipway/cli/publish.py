"""The commands `shipway publish` and `shipway fetch`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import DESTINATIONS, FOREIGN, FORMAT, PIPELINE, TAG
from shipway.cli.parsing import at_least, command, flag, option, repeated, switch
from shipway.cli.progress import TaskProgress
from shipway.cli.summary import print_findings
from shipway.errors import UsageError
from shipway.pipeline.kinds import MANIFEST
from shipway.publish.destination import Part
from shipway.publish.routing import Overrides
from shipway.release.building.foreign import Foreign, read_foreign
from shipway.release.checkout import Checkout
from shipway.release.proving.checking import waivers_in
from shipway.release.publishing.publish_command import publish_folder
from shipway.release.publishing.sending import PublishOptions
from shipway.release.result import UNCONFIRMED, Result
from shipway.terminal import printable, table
from shipway.wording import plural

# PyPI's cached pages can be stale for over ten minutes, and the NuGet gallery scans a package for as long.
WAIT = option("--wait SECONDS", "Wait this long for the index to list the uploads.", at_least(0, float), default=1800)


def overrides_in(given: Namespace) -> Overrides:
    return Overrides(given.repository_url, given.index_url, given.nuget_source)


def read_foreign_packages(paths: list[Path], given: Namespace, own_options: tuple[str, ...]) -> Foreign | None:
    """Read the packages that were built elsewhere. With no `paths`, refuse the options that are only for those."""
    if not paths:
        if option := next((name for name in own_options if getattr(given, name)), None):
            raise UsageError(f"--{option} is for packages that were built elsewhere. These have their settings already")
        return None
    return read_foreign(paths, given.pipeline and load_pipeline(given.pipeline), waivers_in(given.waivers), given.skip)


@command(
    option(
        "folder PATH",
        "The output folder of `shipway build` or `shipway collect`. Or packages that were built elsewhere, or folders "
        "that hold them.",
        Path,
        nargs="+",
    ),
    option(
        "--pipeline FILE",
        "The pipeline that built the packages, if it or the folder has moved since. Packages that were built elsewhere "
        "get its rules, tests, waivers and destinations, and have to fill its cells.",
        Path,
    ),
    option("--repository -r NAME", "Upload to this repository of .pypirc, or to pypi or testpypi."),
    *DESTINATIONS,
    flag("--dry-run", "Do a dry run: run the preflight checks and show what would be uploaded, but upload nothing."),
    flag("--skip-existing", "Leave out a file whose name is published with other bytes, which is otherwise an error."),
    switch("--attestations", "Attest the files under trusted publishing, unless the pipeline says no.", default=True),
    *FOREIGN,
    TAG,
    repeated("--only PART", "Publish only this part of the release, after the preflight checks.", choices=list(Part)),
    WAIT,
    FORMAT,
)
def publish(given: Namespace) -> int:
    """Check, try and upload built packages to PyPI, NuGet or another index.

    This can replace `twine upload`, whose settings it reads. The packages have to pass the rules of `shipway check` and
    the trials, which run their code. They are compared with the previous release, and must not conflict with published
    files. What came from shipway's cache is built anew. After the upload, shipway verifies that the index lists the
    files. If it is interrupted, run the same command again to finish.

    Example: shipway publish dist --repository testpypi --dry-run
    """
    overrides = replace(overrides_in(given), repository_url=given.repository_url or given.repository)
    parts = given.only or list(Part)
    asked = PublishOptions(
        overrides, given.tag, given.dry_run, given.wait, parts, given.attestations, given.skip_existing
    )
    paths = given.folder
    is_ours = len(paths) == 1 and (paths[0] / MANIFEST).exists()
    foreign = read_foreign_packages([] if is_ours else paths, given, ("waivers", "skip"))
    with TaskProgress() as progress:
        if foreign:
            # This loads the tools for building, which a workflow's job that publishes does not have.
            from shipway.release.flow import publish_foreign

            receipt = publish_foreign(foreign, asked, progress, _show_findings)
        else:
            receipt = publish_folder(paths[0], asked, given.pipeline and load_pipeline(given.pipeline), progress)
    status = UNCONFIRMED if receipt.is_unconfirmed and not given.dry_run else 0
    if given.format == "json":
        outcome = {"schema": 1, "ok": status == 0, "dry_run": given.dry_run, "complete": receipt.complete}
        print_json(outcome | {"files": receipt.to_json()})
    else:
        rows = [(row["file"], row["state"], row["destination"]) for row in receipt.to_json()]
        print(table([("file", "state", "destination"), *rows]))
    return status


def _show_findings(result: Result) -> None:
    # Standard output is kept for the receipt.
    with redirect_stdout(sys.stderr):
        print_findings(result, result.packages.folder)


@command(
    PIPELINE,
    option("--output -o DIR", "Download the packages into this folder.", Path, default=Path("published")),
    option("--tag TAG", "Fetch the release that has this git tag.", default=""),
    *DESTINATIONS,
)
def fetch(given: Namespace) -> None:
    """Download the published packages of this version.

    CI can then build only the wheels and NuGet packages that are missing. This is the first half of `shipway release
    --only-missing`. Give the folder to `plan --from`, `build --from` and `collect`.

    Example: shipway fetch pipelines/release.yml --tag v1.2.0
    """
    from shipway.release.publishing.additions import find_addition

    checkout = Checkout(load_pipeline(given.pipeline), given.output)
    with TaskProgress() as progress:
        addition = find_addition(checkout, overrides_in(given), given.tag, progress)
    manifest = addition.save_published().manifest
    print(printable(f"{given.output} holds {plural(len(manifest.files), 'published file')}."))
    print(f"Missing: {', '.join(cell.id for cell in addition.missing) or 'nothing'}")
