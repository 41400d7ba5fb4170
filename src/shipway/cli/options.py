"""The options that several commands share."""

from argparse import ArgumentTypeError
from pathlib import Path

from shipway import report
from shipway.cli.parsing import at_least, flag, one_of, option, repeated, switch
from shipway.pipeline.rule_ids import TRIALS


def _builder(word: str) -> str | None:
    """Return the builder that --builder names. An empty value, as from an unset variable, names none."""
    from shipway.builders.selection import BUILDERS

    return one_of("builder", ("auto", *BUILDERS))(word) if word else None


def _report_file(word: str) -> tuple[str, Path]:
    format, _, file = word.partition("=")
    if not file:
        raise ArgumentTypeError("it takes FORMAT=FILE, such as html=report.html")
    return one_of("format", report.FORMATS)(format), Path(file)


PIPELINE = option("pipeline PIPELINE", "The pipeline's YAML file, such as pipelines/release.yml.", Path)
BUILT_FOLDER = option("folder DIR", "The output folder of `shipway build` or `shipway collect`.", Path)
OUTPUT = option(
    "--output -o DIR", "Write the packages, the manifest and the logs to this folder.", Path, default=Path("dist")
)
FORMAT = option("--format FORMAT", "Print the result in this format.", choices=("text", "json"), default="text")
TAG = option("--tag TAG", "Fail unless this git tag matches the version that is being released.", default="")
NIGHTLY = switch(
    "--nightly",
    "Treat this as a nightly build, which gets a development version from the git commit and goes to the destinations "
    "under ci.nightly.",
    default=False,
)
PREVIOUS = repeated(
    "--previous PATH",
    "Compare with the previous release's packages in this file or folder, and report regressions.",
    Path,
)
WAIVERS = option("--waivers FILE", "Apply the waivers in this YAML file. A waiver accepts a known finding.", Path)
FOREIGN = (
    WAIVERS,
    repeated("--skip TRIAL", "Leave this trial out for packages that were built elsewhere.", choices=TRIALS),
)
BUILDER = option(
    "--builder NAME",
    "Use this builder in place of the pipeline's: auto, cibuildwheel, host (this machine's compiler) or cross (zig).",
    _builder,
)
JOBS = option(
    "--jobs -j N", "Work on this many packages in parallel. The default is one for each CPU core.", at_least(1, int)
)
VERBOSE = flag("--verbose -v", "Show the output of the compilers and other tools as it comes.")
REPORTS = repeated(
    "--report FORMAT=FILE",
    "Also write a report in this format to this file, such as html=report.html.",
    _report_file,
    dest="reports",
)
REPORTING = (
    option("--format FORMAT", "Write the report in this format.", choices=report.FORMATS, default="text"),
    option("--output -o FILE", "Write the report to this file, and print the findings as text.", Path),
    REPORTS,
)
BUILDING = (
    OUTPUT,
    BUILDER,
    JOBS,
    switch("--cache", "Reuse cached builds whose inputs have not changed, or build everything again.", default=True),
    flag(
        "--strict",
        "Also fail if there is a regression, a cell that this machine cannot build, or a binary whose optimization is "
        "unknown.",
    ),
    PREVIOUS,
    NIGHTLY,
    VERBOSE,
    flag("--keep", "Keep the build folder of a cell that fails, and print where it is."),
    FORMAT,
)
DESTINATIONS = (
    option(
        "--repository-url URL",
        "Use this upload URL for the wheels and the sdist, such as PyPI's or TestPyPI's, in place of the pipeline's.",
    ),
    option("--index-url URL", "Look the wheels and the sdist up in this simple index, from which pip installs."),
    option(
        "--nuget-source URL",
        "Use this NuGet feed in place of the pipeline's. Give a service index URL, a folder, or a source's name from "
        "nuget.config.",
    ),
)
