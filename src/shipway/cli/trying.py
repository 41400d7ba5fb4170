"""The command `shipway try`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway.cli import checking
from shipway.cli.build import Jobs, Verbose
from shipway.cli.check import ReportFile, ReportFormat, Reports
from shipway.cli.messages import load_pipeline
from shipway.errors import UsageError
from shipway.rule_ids import TRIALS

if TYPE_CHECKING:
    from shipway.trials.subject import Asked


def try_(
    packages: Annotated[
        list[str],
        typer.Argument(
            metavar="PACKAGE...",
            help="The wheels, sdists or .nupkg files to try, folders that hold them, or NAME==VERSION to download "
            "from your index.",
            show_default=False,
        ),
    ],
    run: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COMMAND",
            help="Also run this command with the package installed, both here and on the oldest machine. You can "
            "repeat this option.",
        ),
    ] = None,
    with_: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="REQUIREMENT",
            help="Install this requirement beside the package, for --run. You can repeat this option.",
        ),
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(
            metavar="VERSION", help="Try the packages on this Python version, such as 3.12. You can repeat this option."
        ),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="TRIAL", help=f"Run only this trial: {', '.join(TRIALS)}. You can repeat this option."),
    ] = None,
    timeout: Annotated[float, typer.Option(min=1, metavar="SECONDS", help="Allow each import to take this long.")] = 60,
    pipeline: Annotated[
        Path | None,
        typer.Option(help="Take the waivers, the external libraries and the CPU baseline from this pipeline file."),
    ] = None,
    waivers: Annotated[
        Path | None, typer.Option(help="Apply the waivers in this YAML file. A waiver accepts a known finding.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Also fail if a trial cannot run on this machine.")] = False,
    cache: Annotated[
        bool,
        typer.Option(
            "--cache/--no-cache", help="Skip the trials that have passed before. --no-cache runs them all again."
        ),
    ] = True,
    jobs: Jobs = None,
    format: ReportFormat = "text",
    output: ReportFile = None,
    reports: Reports = None,
    verbose: Verbose = False,
) -> None:
    """Install and import packages as a new user would.

    Each such test is called a trial. The trials install a wheel into a clean environment and import its modules, also
    with its lowest dependencies and on the oldest machine that it promises to run on. They also build a wheel from an
    sdist, and bind a NuGet package's P/Invokes.

    This RUNS the packages' code, with your rights. Try only what you would install.

    Example: shipway try dist --run "python -m demo.selftest"
    """
    from shipway.cli.progress import TaskProgress
    from shipway.pipeline.loading import load_waivers
    from shipway.release.trying import TryOptions, try_packages

    printer = checking.Printer.checked(format, output, reports, [*map(Path, packages), pipeline, waivers])
    request = TryOptions(
        packages,
        _pythons(python or ()),
        *_settings(run or [], with_ or [], only or TRIALS, timeout, cache, pipeline),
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
) -> tuple[tuple[str, ...], Asked]:
    """Validate the options of `shipway try`, and return them as the trial settings that all packages share."""
    from packaging.requirements import Requirement

    from shipway.pipeline.commands import words_of
    from shipway.pipeline.fields import choose
    from shipway.trials.subject import Asked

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
    return trials, Asked(commands, needed, timeout, cache, arguments)


def _absolute(word: str) -> str:
    """Return a command's word as an absolute path if it looks like a path and exists here, and otherwise as it is.

    The commands start in an empty folder, where a relative path would lead nowhere.
    """
    looks_like_a_path = re.fullmatch(r"[^\s;]{1,200}", word) and re.search(r"[/\\]|\.\w+$|^tests?$", word)
    return str(Path(word).absolute()) if looks_like_a_path and os.path.lexists(word) else word
