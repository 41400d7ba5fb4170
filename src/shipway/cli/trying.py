"""The command `shipway try`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway import report
from shipway.cli import checking
from shipway.cli.build import Jobs, Verbose
from shipway.cli.check import Reports
from shipway.cli.messages import load_pipeline
from shipway.errors import UsageError
from shipway.rule_ids import TRIALS

if TYPE_CHECKING:
    from shipway.trials.settings import Settings


def try_(
    packages: Annotated[
        list[str],
        typer.Argument(
            metavar="PACKAGE...", help="Wheels, sdists, .nupkg files, folders, or NAME==VERSION.", show_default=False
        ),
    ],
    run: Annotated[
        list[str] | None,
        typer.Option(metavar="COMMAND", help="Also run this, here and on the oldest machine. Repeatable."),
    ] = None,
    with_: Annotated[
        list[str] | None, typer.Option("--with", metavar="REQUIREMENT", help="Install this for --run. Repeatable.")
    ] = None,
    python: Annotated[
        list[str] | None, typer.Option(metavar="VERSION", help="The Python to try them on, such as 3.12. Repeatable.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="TRIAL", help=f"Only this trial: {', '.join(TRIALS)}. Repeatable.")
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="How long one import may take.")] = 60,
    pipeline: Annotated[
        Path | None, typer.Option(help="Take waivers, external libraries and the baseline from this pipeline.")
    ] = None,
    waivers: Annotated[Path | None, typer.Option(help="A YAML file of waivers.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail if a trial could not be run here.")] = False,
    cache: Annotated[bool, typer.Option("--cache/--no-cache", help="Skip trials that have passed before.")] = True,
    jobs: Jobs = None,
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(report.FORMATS)}.")] = "text",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this file.")] = None,
    reports: Reports = None,
    verbose: Verbose = False,
) -> None:
    """Install, import and build packages as a stranger would, on the oldest machine that they promise to run on.

    This RUNS the packages' code, with your rights. Try only what you would install.

    Example: shipway try dist --run "python -m demo.selftest"
    """
    from shipway.cli.progress import TaskProgress
    from shipway.pipeline.loading import load_waivers
    from shipway.release.trying import Request, try_packages

    printer = checking.Printer.checked(format, output, reports, [*map(Path, packages), pipeline, waivers])
    request = Request(
        packages,
        _pythons(python or ()),
        _settings(run or [], with_ or [], only or TRIALS, timeout, cache, pipeline),
        load_pipeline(pipeline) if pipeline else None,
        load_waivers(waivers) if waivers else (),
        strict,
        jobs,
    )
    with TaskProgress(verbose) as progress:
        outcome = try_packages(request, progress)
    raise typer.Exit(printer.show(outcome, verbose))


def _pythons(typed: Sequence[str]) -> list[str]:
    """Return the versions that --python gave, validated and without repeats."""
    from pydantic import TypeAdapter, ValidationError

    from shipway.pipeline.fields import PythonVersion

    try:
        return list(dict.fromkeys(TypeAdapter(list[PythonVersion]).validate_python(list(typed))))
    except ValidationError as error:
        raise UsageError(f"--python: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _settings(
    run: list[str], requirements: list[str], only: Sequence[str], timeout: float, cache: bool, pipeline: Path | None
) -> Settings:
    """Validate the options of `shipway try`, and return them as the trial settings that all packages share."""
    from packaging.requirements import Requirement

    from shipway.pipeline.commands import words_of
    from shipway.pipeline.fields import choose
    from shipway.trials.settings import Settings

    try:
        trials = tuple(choose("trial", name, TRIALS) for names in only for name in names.split(","))
        commands = tuple(tuple(map(_absolute, words_of(command))) for command in run)
        needed = tuple(str(Requirement(text)) for text in requirements)
    except ValueError as error:
        raise UsageError(str(error).replace("one entry per command", "--run once for each command")) from None
    if not all(commands):
        raise UsageError("--run needs a command")
    given = [*(("--run", text) for text in run), *(("--with", text) for text in requirements)]
    given += [("--pipeline", str(pipeline))] if pipeline else []
    arguments = tuple(word for option in given for word in option)
    return Settings("", arguments, trials, commands, needed, timeout=timeout, use_cache=cache)


def _absolute(word: str) -> str:
    """Return a command's word as an absolute path if it looks like a path and exists here, and otherwise as it is.

    The commands start in an empty folder, where a relative path would lead nowhere.
    """
    looks_like_a_path = re.fullmatch(r"[^\s;]{1,200}", word) and re.search(r"[/\\]|\.\w+$|^tests?$", word)
    return str(Path(word).absolute()) if looks_like_a_path and os.path.lexists(word) else word
