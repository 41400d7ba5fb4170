"""The commands that get a project and a machine ready: `shipway init`, `shipway doctor` and `shipway cache`."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from shipway.adopt.init import write_pipeline
from shipway.adopt.inventory import take_inventory, where_it_runs
from shipway.ci.install import own_source
from shipway.cli.messages import load_pipeline, print_json
from shipway.cli.options import FORMAT
from shipway.cli.parsing import command, flag, one_of, option, repeated, switch
from shipway.cli.plan_text import MOST_CELLS_IN_DETAIL
from shipway.errors import UsageError
from shipway.host import cache as folder
from shipway.pipeline.loading import load
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.project import has_python_package
from shipway.pipeline.project_reading import discovers_top_level_packages
from shipway.release.proving.forecast import choose_all
from shipway.terminal import printable_lines, table
from shipway.wording import format_size

_USUAL_PIPELINE = Path("pipelines", "release.yml")


@command(
    option("folder DIR", "The project's folder.", Path, nargs="?", default=Path()),
    repeated("--platform NAME", "Build for this platform, such as linux-x86_64.", one_of("platform", PLATFORMS)),
    switch("--index", "Start from the project's last release on PyPI, or the index that pip or uv uses.", default=True),
)
def init(given: Namespace) -> None:
    """Write a release pipeline for an existing project.

    The pipeline is the YAML file that says which wheels and NuGet packages to build, and where to upload them. It is
    written to pipelines/release.yml. It plans the wheels that the project last published, and those that its
    cibuildwheel settings add. This command asks no questions, and overwrites nothing.

    Example: shipway init --platform linux-x86_64 --platform windows-x86_64
    """
    file, left = write_pipeline(given.folder, given.platform, own_source(), given.index)
    print(printable_lines(f"wrote {file}\n{_next_step(file)}"))
    if left:
        print("\n  ".join(["Not carried over:", *left]))
    if has_python_package(given.folder) and discovers_top_level_packages(given.folder):
        print(
            "note: setuptools finds this project's packages by itself, and would take pipelines/ for one. shipway's "
            'builds allow for that. For `pip install .`, rename the folder to "ci", which setuptools passes over'
        )


@command(
    option(
        "pipeline PIPELINE",
        f"The pipeline's YAML file. The default is {_USUAL_PIPELINE}, if it exists.",
        Path,
        nargs="?",
    ),
    FORMAT,
)
def doctor(given: Namespace) -> None:
    """Show what this machine can build, and what to install.

    This lists the tools that are present or missing. Given a pipeline, it also says which cells this machine can build
    and run. A cell is one thing to build, such as the wheel for one Python on one platform.

    Example: shipway doctor pipelines/release.yml
    """
    loaded = load_pipeline(given.pipeline or _USUAL_PIPELINE) if given.pipeline or _USUAL_PIPELINE.is_file() else None
    inventory = take_inventory(loaded)
    cells = []
    if loaded:
        planned = loaded.plan
        choices = choose_all(loaded, planned)
        for cell in planned.cells:
            choice = choices[cell.id]
            runs, why_not = where_it_runs(cell, choice.builder)
            cells.append(
                {
                    "id": cell.id,
                    "builder": choice.builder,
                    "unavailable": choice.obstacle,
                    "runs": runs,
                    "not_run": why_not,
                }
            )
    if given.format == "json":
        print_json({"schema": 1, "tools": {name: found for name, (found, _) in inventory.items()}, "cells": cells})
        return
    print(table([("tool", "here"), *((name, found or f"missing: {how}") for name, (found, how) in inventory.items())]))
    rows = [
        (
            str(c["id"]),
            c["builder"] or f"no: {c['unavailable']}",
            c["runs"] or (f"no: {c['not_run']}" if c["not_run"] else "-"),
        )
        for c in cells
    ]
    print("\n" + (table([("cell", "builds", "runs"), *rows]) if rows else "Name a pipeline to see its cells."))


@command(
    option(
        "action ACTION",
        "info shows the cache's folder and size. clean removes cached builds, test results, downloads and build "
        "environments.",
        choices=("info", "clean"),
        nargs="?",
        default="info",
    ),
    flag("--all", "Make clean also remove the tools that shipway has fetched.", dest="everything"),
)
def cache(given: Namespace) -> None:
    """Show the size of the build cache, or clean it.

    Set SHIPWAY_CACHE_DIR to keep the cache in another folder.

    Example: shipway cache clean --all
    """
    if given.action == "clean":
        folder.clean(tools=given.everything)
    print(
        table([("folder", str(folder.root())), *((name, format_size(size)) for name, size in folder.sizes().items())])
    )


def _next_step(file: Path) -> str:
    """Return the command to run after `init`. A large matrix, as taken over from cibuildwheel, gets a warning first."""
    rehearsal = f"Next: shipway release {file} --dry-run"
    # A pipeline whose questions are still open may not load.
    with suppress(UsageError):
        if (count := len(load(file).plan.cells)) > MOST_CELLS_IN_DETAIL:
            advice = "For a quick first result, shorten its lists of Pythons and platforms"
            return (
                f"It has {count} packages to build, which `shipway plan {file} --compare` shows. {advice}.\n{rehearsal}"
            )
    return rehearsal
