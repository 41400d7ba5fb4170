"""The commands that get a project and a machine ready: `shipway init`, `shipway doctor` and `shipway cache`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from shipway.cli.messages import load_pipeline
from shipway.cli.options import Format, FormatOption, print_json
from shipway.errors import UsageError
from shipway.printable import printable_lines
from shipway.sizes import format_size
from shipway.tables import table

_USUAL_PIPELINE = Path("pipelines", "release.yml")


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The project's folder. The default is the current folder.")
    ] = Path(),
    platform: Annotated[
        list[str] | None,
        typer.Option(help="Build for this platform, such as linux-x86_64. You can repeat this option."),
    ] = None,
) -> None:
    """Write a release pipeline for an existing project.

    The pipeline is the YAML file that says which wheels and NuGet packages to build, and where to upload them. It is
    written to pipelines/release.yml. This command asks no questions, and overwrites nothing.

    Example: shipway init --platform linux-x86_64 --platform windows-x86_64
    """
    from shipway.adopt.init import write_pipeline
    from shipway.ci.install import own_source
    from shipway.pipeline.fields import choose
    from shipway.pipeline.platforms import PLATFORMS
    from shipway.pipeline.project import has_python_package
    from shipway.pipeline.project_reading import discovers_top_level_packages

    try:
        platforms = [choose("platform", name, PLATFORMS) for name in platform or ()]
    except ValueError as error:
        raise UsageError(str(error)) from None
    file, left = write_pipeline(folder, platforms, own_source())
    print(printable_lines(f"wrote {file}\n{_next_step(file)}"))
    if left:
        print("\n  ".join(["Not carried over:", *left]))
    if has_python_package(folder) and discovers_top_level_packages(folder):
        print(
            "note: setuptools finds this project's packages by itself, and would take pipelines/ for one. shipway's "
            'builds allow for that. For `pip install .`, rename the folder to "ci", which setuptools passes over'
        )


def doctor(
    pipeline: Annotated[
        Path | None,
        typer.Argument(
            metavar="PIPELINE", help=f"The pipeline's YAML file. The default is {_USUAL_PIPELINE}, if it exists."
        ),
    ] = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Show what this machine can build, and what to install.

    This lists the tools that are present or missing. Given a pipeline, it also says which cells this machine can build
    and run. A cell is one thing to build, such as the wheel for one Python on one platform.

    Example: shipway doctor pipelines/release.yml
    """
    from shipway import api
    from shipway.adopt.inventory import take_inventory, where_it_runs
    from shipway.release.choices import choose_all

    loaded = load_pipeline(pipeline or _USUAL_PIPELINE) if pipeline or _USUAL_PIPELINE.is_file() else None
    inventory = take_inventory(loaded)
    cells = []
    if loaded:
        planned = api.plan(loaded)
        choices = choose_all(loaded, planned)
        for cell in planned.cells:
            runs, why_not = where_it_runs(cell)
            choice = choices[cell.id]
            cells.append(
                {
                    "id": cell.id,
                    "builder": choice.builder,
                    "unavailable": choice.obstacle,
                    "runs": runs,
                    "not_run": why_not,
                }
            )
    if format == Format.JSON:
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


class CacheAction(StrEnum):
    INFO = "info"
    CLEAN = "clean"


def cache(
    action: Annotated[
        CacheAction,
        typer.Argument(
            help="info shows the cache's folder and size. clean removes cached builds, test results, downloads and "
            "build environments."
        ),
    ] = CacheAction.INFO,
    everything: Annotated[
        bool, typer.Option("--all", help="Make clean also remove the tools that shipway has fetched.")
    ] = False,
) -> None:
    """Show the size of the build cache, or clean it.

    Set SHIPWAY_CACHE_DIR to keep the cache in another folder.

    Example: shipway cache clean --all
    """

    from shipway.host import cache as folder

    if action == CacheAction.CLEAN:
        folder.clean(tools=everything)
    print(
        table([("folder", str(folder.root())), *((name, format_size(size)) for name, size in folder.sizes().items())])
    )


def _next_step(file: Path) -> str:
    """Return the command to run after `init`. A large matrix, as taken over from cibuildwheel, gets a warning first."""
    from shipway.cli.plan_text import MOST_CELLS_IN_DETAIL
    from shipway.pipeline.loading import load
    from shipway.pipeline.planning import expand

    rehearsal = f"Next: shipway release {file} --dry-run"
    # A pipeline whose questions are still open may not load.
    with suppress(UsageError):
        if (count := len(expand(load(file).release).cells)) > MOST_CELLS_IN_DETAIL:
            advice = "For a quick first result, shorten its lists of Pythons and platforms"
            return f"It has {count} packages to build, which `shipway plan {file}` shows. {advice}.\n{rehearsal}"
    return rehearsal
