"""The command `shipway try`."""

import os
import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter, ValidationError

from shipway.cli import reports
from shipway.cli.messages import load_pipeline
from shipway.cli.options import JOBS, PREVIOUS, REPORTING, VERBOSE, WAIVERS
from shipway.cli.parsing import at_least, command, flag, option, repeated, switch
from shipway.cli.progress import TaskProgress
from shipway.errors import UsageError
from shipway.host.user_indexes import UserIndexes
from shipway.pipeline.commands import words_of
from shipway.pipeline.fields import PythonVersion, choose, share_of
from shipway.pipeline.rule_ids import TRIALS
from shipway.pipeline.smoke_cases import Case, Needs
from shipway.release.proving import earlier_wheels
from shipway.release.proving.checking import waivers_in
from shipway.release.proving.trying import TryOptions, try_packages
from shipway.trials.subject import Asked, Previous


@command(
    option(
        "packages PACKAGE",
        "The wheels, sdists or .nupkg files to try, folders that hold them, or NAME==VERSION to download from your "
        "index.",
        nargs="+",
    ),
    repeated("--run COMMAND", "Also run this command with the package installed, both here and on the oldest machine."),
    repeated(
        "--benchmark COMMAND", "Time this command, or C# file, against the previous release, and fail if it is slower."
    ),
    option("--tolerance PERCENT", "Allow a benchmark to take this much longer.", default="5%"),
    repeated("--with REQUIREMENT", "Install this beside the package, for --run and --benchmark.", dest="with_"),
    repeated("--python VERSION", "Try the packages on this Python version, such as 3.12."),
    repeated("--only TRIAL", f"Run only this trial: {', '.join(TRIALS)}."),
    option("--timeout SECONDS", "Allow each import to take this long.", at_least(1, float), default=60),
    option("--pipeline FILE", "Take the waivers, external libraries and CPU baseline from this pipeline file.", Path),
    PREVIOUS,
    flag("--compare", "Fetch the previous release from your index, if a module fails or there is a benchmark."),
    WAIVERS,
    flag("--strict", "Also fail if a trial cannot run on this machine."),
    switch("--cache", "Skip the trials that have passed before, or run them all again.", default=True),
    JOBS,
    *REPORTING,
    VERBOSE,
)
def try_(given: Namespace) -> int:
    """Install and import packages as a new user would.

    Each such test is called a trial. The trials install a wheel into a clean environment and import its modules, also
    with its lowest dependencies and on the oldest machine that it promises to run on. They also build a wheel from an
    sdist, and bind a NuGet package's P/Invokes.

    This RUNS the packages' code, with your rights. Try only what you would install.

    Example: shipway try dist --run "python -m demo.selftest"
    """
    reports.refuse_to_overwrite(given, [*map(Path, given.packages), *given.previous, given.pipeline, given.waivers])
    pythons = _pythons(given.python)
    trials, asked = _asked(given)
    pipeline = load_pipeline(given.pipeline) if given.pipeline else None
    waivers = waivers_in(given.waivers)
    options = TryOptions(
        given.packages, pythons, trials, asked, pipeline, waivers, given.strict, given.jobs, _previous(given)
    )
    with TaskProgress(given.verbose) as progress:
        outcome = try_packages(options, progress)
    return reports.show(outcome, given)


def _previous(given: Namespace) -> Previous | None:
    if not (given.previous or given.compare):
        return None
    if given.compare and given.previous:
        raise UsageError("--compare fetches the previous release, and --previous names it. Give one of the two")
    return earlier_wheels.published_at(UserIndexes) if given.compare else earlier_wheels.given_in(given.previous)


def _pythons(typed: Sequence[str]) -> list[str]:
    try:
        return list(dict.fromkeys(TypeAdapter(list[PythonVersion]).validate_python(list(typed))))
    except ValidationError as error:
        raise UsageError(f"--python: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None


def _asked(given: Namespace) -> tuple[tuple[str, ...], Asked]:
    """Validate the options of `shipway try`, and return the trials to run and what is asked of them."""
    try:
        trials = tuple(choose("trial", name, TRIALS) for names in given.only or TRIALS for name in names.split(","))
        commands = tuple(tuple(map(_absolute, words_of(command))) for command in given.run)
        needed = tuple(str(Requirement(text)) for text in given.with_)
        timed = [tuple(map(_absolute, words_of(command))) for command in given.benchmark]
        tolerance = share_of(given.tolerance)
    except ValueError as error:
        raise UsageError(str(error).replace("one entry per command", "the option once for each command")) from None
    if not all([*commands, *timed]):
        raise UsageError("--run and --benchmark need a command")
    if timed and not (given.previous or given.compare):
        raise UsageError("--benchmark needs the previous release. Give --previous or --compare")
    usual = Case((), None, needs=Needs(needed), tolerance=tolerance)
    benchmarks = tuple(
        replace(usual, program=words[0], words=words[1:]) if words[0].endswith(".cs") else replace(usual, words=words)
        for words in timed
    )
    typed = [*(("--run", text) for text in given.run), *(("--with", text) for text in given.with_)]
    typed += [pair for text in given.benchmark for pair in (("--benchmark", text), ("--tolerance", given.tolerance))]
    typed += [("--pipeline", str(given.pipeline))] if given.pipeline else []
    typed += [("--previous", str(path)) for path in given.previous]
    arguments = (*(word for option in typed for word in option), *["--compare"] * given.compare)
    return trials, Asked(commands, needed, given.timeout, given.cache, arguments, benchmarks)


def _absolute(word: str) -> str:
    """Return a command's word as an absolute path if it looks like a path and exists here, and otherwise as it is.

    The commands start in an empty folder, where a relative path would lead nowhere.
    """
    looks_like_a_path = re.fullmatch(r"[^\s;]{1,200}", word) and re.search(r"[/\\]|\.\w+$|^tests?$", word)
    return str(Path(word).absolute()) if looks_like_a_path and os.path.lexists(word) else word
