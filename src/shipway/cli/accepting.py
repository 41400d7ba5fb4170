"""The command `shipway accept`."""

import re
from argparse import Namespace
from pathlib import Path

from shipway.cli.parsing import command, option
from shipway.errors import UsageError
from shipway.pipeline.adding_waivers import add_waivers

_USUAL_PIPELINE = Path("pipelines", "release.yml")


@command(
    option("version VERSION", "The version that is being released."),
    option("losses LOSS", "What it loses, as the finding names it, such as OpenMP or sm_50.", nargs="+"),
    option(
        "--in FILE", "Write to this pipeline or file of waivers, and not to pipelines/release.yml.", Path, dest="file"
    ),
    option("--reason TEXT", "Say why, for the reports.", default="The loss is meant"),
    option(
        "--rule RULE",
        "Accept findings of this rule. Those of a trial go by their path.",
        choices=("regression", "trial"),
        default="regression",
    ),
)
def accept(given: Namespace) -> None:
    """Accept that one version loses something that the release before it had.

    This adds a waiver that holds for that version alone. Commit it, and release again.

    Example: shipway accept 2.0.0 OpenMP --reason "We have our own thread pool now"
    """
    if not re.match(r"v?\d", given.version):
        raise UsageError(f'"{given.version}" is no version. Give the version first, and then what it loses')
    if not (given.file or _USUAL_PIPELINE.is_file()):
        raise UsageError(f"there is no {_USUAL_PIPELINE}. Name your pipeline, or a file for --waivers, with --in")
    selector = "path" if given.rule == "trial" else "symbol"
    waiver = {"rule": given.rule, selector: given.losses, "version": given.version, "reason": given.reason}
    add_waivers([waiver], given.file or _USUAL_PIPELINE)
