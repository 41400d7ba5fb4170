"""The commands `shipway build`, `shipway release`, `shipway shell`, `shipway collect` and `shipway smoke`."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from shipway.cli import summary
from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import (
    BUILDER,
    BUILDING,
    BUILT_FOLDER,
    DESTINATIONS,
    FOREIGN,
    FORMAT,
    NIGHTLY,
    OUTPUT,
    PIPELINE,
    PREVIOUS,
    REPORTS,
    TAG,
)
from shipway.cli.parsing import command, flag, option, repeated, switch
from shipway.cli.progress import TaskProgress
from shipway.cli.publish import WAIT, overrides_in, read_foreign_packages
from shipway.cli.reports import write_job_summary, write_reports
from shipway.errors import NothingToDoError, UsageError
from shipway.release import flow
from shipway.release.building.build_run import Options
from shipway.release.building.cell_shell import enter_cell
from shipway.release.building.collecting import foreign_folders
from shipway.release.checkout import Checkout
from shipway.release.publishing.released_sources import as_of_tag
from shipway.release.publishing.sending import PublishOptions
from shipway.terminal import say


@command(
    PIPELINE,
    repeated("--variant NAME", "Build only this variant, such as cpu or cu129."),
    repeated("--platform NAME", "Build only for this platform, such as linux-x86_64."),
    repeated("--cell ID,...", "Build only these cells, as a CI matrix job does, and fail if one cannot be built here."),
    repeated(
        "--from DIR",
        "Use the packages in this output folder as inputs, such as the wheels from which a NuGet package is made.",
        Path,
        dest="inputs",
    ),
    switch("--smoke", "Run the pipeline's smoke tests once the gate has passed.", default=True),
    switch(
        "--trials",
        "Also install and import each wheel as a user would, as a dry run of `shipway release` does.",
        default=False,
    ),
    switch(
        "--sign",
        "Run the pipeline's signing commands, if any. Packages that skip them cannot be published.",
        default=True,
    ),
    flag("--measure-gain", 'Also build without "pgo" and "lto", and time the benchmarks against that build.'),
    option(
        "--add-to TAG",
        "Build packages to add to the release that has this git tag. Only the pipeline and the CI workflows may differ "
        "from the tag.",
        default="",
    ),
    *BUILDING,
)
def build(given: Namespace) -> int:
    """Build and check the wheels, sdists and NuGet packages.

    The pipeline's cells are built in parallel. A cell is one thing to build, such as the wheel for one Python on one
    platform. Then the gate runs, which is the set of checks that `shipway check` makes, and then the smoke tests. The
    packages and manifest.json go to the output folder, and nothing is uploaded.

    Example: shipway build pipelines/release.yml --platform linux-x86_64
    """
    cells = [name for names in given.cell for name in names.split(",")]
    options = replace(
        _build_options(given),
        variants=given.variant,
        platforms=given.platform,
        cells=cells,
        inputs=given.inputs,
        sign=given.sign,
        measures_gain=given.measure_gain,
    )
    loaded = load_pipeline(given.pipeline, given.nightly, given.output)
    settings = loaded.release.settings
    if given.measure_gain and not (settings.benchmarks and (settings.pgo or settings.lto)):
        raise UsageError('--measure-gain needs a pipeline with "benchmarks", and with "pgo" or "lto"')
    if given.add_to:
        loaded = as_of_tag(Checkout(loaded, given.output), given.add_to).pipeline
    with TaskProgress(given.verbose) as progress:
        result = flow.build(loaded, given.output, options, progress, given.smoke, given.trials)
    summary.show(result, given.output, given.format, _shell_command(given))
    return result.status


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
    publishing = PublishOptions(overrides_in(given), given.tag, given.dry_run, given.wait, strict=given.strict)
    asked = flow.ReleaseOptions(_build_options(given), publishing, given.prebuilt, given.only_missing)
    loaded = load_pipeline(given.pipeline, given.nightly, given.output)
    with TaskProgress(given.verbose) as progress:
        result = flow.release(loaded, given.output, asked, progress)
    if isinstance(result, str):
        if given.format == "json":
            print_json({"schema": 1, "ok": True, "dry_run": given.dry_run, "version": result, "published": []})
        return 0
    if result.report:
        write_reports(result.report, given.reports)
    summary.show_release(result, given.output, given.format, given.dry_run, _shell_command(given))
    return result.status


def _build_options(given: Namespace) -> Options:
    return Options(
        builder=given.builder,
        jobs=given.jobs,
        use_cache=given.cache,
        strict=given.strict,
        previous=given.previous,
        keep=given.keep,
    )


def _shell_command(given: Namespace) -> list[str]:
    """Return the `shipway shell` command with this run's options, to which the caller adds --cell."""
    options = [*(["--builder", given.builder] if given.builder else []), *(["--nightly"] if given.nightly else [])]
    options += ["--output", str(given.output)] if given.output != Path("dist") else []
    return ["shipway", "shell", str(given.pipeline), *options]


@command(
    PIPELINE,
    option("--cell ID", "Enter the cell that has this id. `shipway plan` lists the ids.", required=True),
    option("command COMMAND", "Run this command in place of an interactive shell.", nargs="*", default=[]),
    BUILDER,
    option("--output -o DIR", "Look in this output folder for the cell's inputs.", Path, default=Path("dist")),
    NIGHTLY,
)
def shell(given: Namespace) -> int:
    """Open a shell in a build's environment, to debug it.

    A cell is one thing to build, such as the wheel for one Python on one platform. The shell starts in the cell's copy
    of the project, after the pipeline's `before` steps, with the cell's environment variables and build requirements.

    Example: shipway shell pipelines/release.yml --cell cpu-linux-x86_64-cp312 -- cmake --version
    """
    loaded = load_pipeline(given.pipeline, given.nightly, given.output)
    return enter_cell(loaded, given.cell, given.builder, given.output, given.command)


@command(
    option(
        "folders DIR",
        "The output folders of `shipway build`, or folders that hold them, such as CI artifacts. Or folders of "
        "packages that were built elsewhere.",
        Path,
        nargs="+",
    ),
    OUTPUT,
    repeated("--smoke-results DIR", "Merge in the test results from this output folder, such as a GPU job's.", Path),
    option("--pipeline FILE", "Hold packages that were built elsewhere to this pipeline.", Path),
    *FOREIGN,
    flag("--job-summary", "Add the report to the job's summary on GitHub Actions or Azure Pipelines."),
    PREVIOUS,
    FORMAT,
    REPORTS,
)
def collect(given: Namespace) -> int:
    """Merge the packages that several CI jobs or machines built.

    The output folders of the matrix jobs become one, which `shipway publish` can upload. The gate, which is the set of
    checks that `shipway check` makes, then runs on the whole release, and also finds any package that is missing.
    Packages that were built elsewhere are also installed and tried, which runs their code.

    Example: shipway collect artifacts --output dist
    """
    folders = foreign_folders(given.folders, given.output)
    if foreign := read_foreign_packages(folders, given, ("pipeline", "waivers", "skip")):
        with TaskProgress() as progress:
            result = flow.collect_foreign(foreign, given.output, given.previous, progress)
    else:
        result = flow.collect(given.folders, given.output, given.smoke_results, given.previous)
    if result.report:
        write_reports(result.report, given.reports)
    if given.job_summary and result.report:
        write_job_summary(result.report)
    summary.show(result, given.output, given.format)
    return result.status


@command(
    BUILT_FOLDER,
    option(
        "--pipeline FILE", "The pipeline that built the packages. It locates the project's files.", Path, required=True
    ),
    flag("--gpu", "Run only the smoke tests that need a GPU, and fail if none can run."),
    flag("--dotnet", "Test only the NuGet packages: run their smoke tests, and check that their P/Invokes bind."),
    FORMAT,
)
def smoke(given: Namespace) -> int:
    """Run the smoke tests on packages that are already built.

    The packages are installed, the pipeline's smoke tests are run, and the results are recorded in the folder's
    manifest.json. Use this to test wheels on another machine, such as one that has a GPU.

    Example: shipway smoke dist --pipeline pipelines/release.yml --gpu
    """
    with TaskProgress() as progress:
        result = flow.smoke(load_pipeline(given.pipeline), given.folder, given.gpu, progress, given.dotnet)
    summary.show(result, given.folder, given.format)
    if result.status == NothingToDoError.exit_status:
        say("no smoke test could run here")
    return result.status
