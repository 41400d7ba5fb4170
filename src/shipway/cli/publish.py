"""The commands `shipway publish`, `shipway release` and `shipway fetch`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shipway.cli.build import build_options, read_foreign_packages, shell_command
from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import BUILDING, DESTINATIONS, FOREIGN, FORMAT, PIPELINE, REPORTS, TAG
from shipway.cli.parsing import at_least, command, flag, option, repeated, switch
from shipway.cli.reports import write_reports
from shipway.pipeline.kinds import MANIFEST
from shipway.publish.parts import Part
from shipway.terminal import printable, table
from shipway.wording import plural

if TYPE_CHECKING:
    from shipway.publish.routing import Overrides
    from shipway.release.result import Result

# PyPI's cached pages can be stale for over ten minutes, and the NuGet gallery scans a package for as long.
WAIT = option("--wait SECONDS", "Wait this long for the index to list the uploads.", at_least(0, float), default=1800)


def overrides_in(given: Namespace) -> "Overrides":
    """Return the destinations that the command line names in place of the pipeline's."""
    from shipway.publish.routing import Overrides

    return Overrides(given.repository_url, given.index_url, given.nuget_source)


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
    from shipway.cli.progress import TaskProgress
    from shipway.release.publishing.publish_command import publish_folder
    from shipway.release.publishing.sending import PublishOptions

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
            from shipway.release.flow import publish_foreign

            receipt = publish_foreign(foreign, asked, progress, _show_findings)
        else:
            receipt = publish_folder(paths[0], asked, given.pipeline and load_pipeline(given.pipeline), progress)
    status = 4 if receipt.is_unconfirmed and not given.dry_run else 0
    if given.format == "json":
        outcome = {"schema": 1, "ok": status == 0, "dry_run": given.dry_run, "complete": receipt.complete}
        print_json(outcome | {"files": receipt.to_json()})
    else:
        rows = [(row["file"], row["state"], row["destination"]) for row in receipt.to_json()]
        print(table([("file", "state", "destination"), *rows]))
    return status


def _show_findings(result: "Result") -> None:
    from shipway.cli.summary import print_findings

    # Standard output is kept for the receipt.
    with redirect_stdout(sys.stderr):
        print_findings(result, result.packages.folder)


@command(
    PIPELINE,
    flag(
        "--dry-run",
        "Do a dry run, or rehearsal: upload to a temporary index on this machine, and test the packages from there. "
        "Nothing is published.",
    ),
    flag("--prebuilt", "Build nothing, and use the packages that are already in the output folder."),
    flag("--only-missing", "Build and upload only what this published version lacks, such as a new Python's wheels."),
    TAG,
    *DESTINATIONS,
    WAIT,
    *BUILDING,
    REPORTS,
)
def release(given: Namespace) -> int:
    """Build, check, test and upload a release in one command.

    This builds every cell of the pipeline. A cell is one thing to build, such as the wheel for one Python on one
    platform. The packages have to pass the gate (the rules of `shipway check`), the smoke tests, and the trials, which
    install and import them as a user would. Then they are uploaded to PyPI, NuGet or the other destinations that the
    pipeline names.

    Example: shipway release pipelines/release.yml --dry-run
    """
    from shipway.cli import summary
    from shipway.cli.progress import TaskProgress
    from shipway.release import flow
    from shipway.release.publishing.sending import PublishOptions

    publishing = PublishOptions(overrides_in(given), given.tag, given.dry_run, given.wait, strict=given.strict)
    asked = flow.ReleaseOptions(build_options(given), publishing, given.prebuilt, given.only_missing)
    loaded = load_pipeline(given.pipeline, given.nightly, given.output)
    with TaskProgress(given.verbose) as progress:
        result = flow.release(loaded, given.output, asked, progress)
    if isinstance(result, str):
        if given.format == "json":
            print_json({"schema": 1, "ok": True, "dry_run": given.dry_run, "version": result, "published": []})
        return 0
    if result.report:
        write_reports(result.report, given.reports)
    summary.show_release(result, given.output, given.format, given.dry_run, shell_command(given))
    return result.status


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
    from shipway.cli.progress import TaskProgress
    from shipway.release.checkout import Checkout
    from shipway.release.publishing.additions import find_addition

    checkout = Checkout(load_pipeline(given.pipeline), given.output)
    with TaskProgress() as progress:
        addition = find_addition(checkout, overrides_in(given), given.tag, progress)
    manifest = addition.save_published().manifest
    print(printable(f"{given.output} holds {plural(len(manifest.files), 'published file')}."))
    print(f"Missing: {', '.join(cell.id for cell in addition.missing) or 'nothing'}")
