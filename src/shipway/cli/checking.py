"""What `shipway check` does. It runs once for each wheel of a build, so it starts without typer where it can."""

from __future__ import annotations

import sys
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from shipway import report
from shipway.ci.registry import CI_PROVIDERS
from shipway.cli.messages import load_pipeline, say
from shipway.cli.plain_arguments import PlainParser
from shipway.cli.progress import CheckProgress
from shipway.errors import UsageError, unknown_word
from shipway.files import with_path_in_errors

if TYPE_CHECKING:
    from shipway.inspect.facts import Artifact
    from shipway.pipeline.model.checks import Waiver
    from shipway.rules.gate import Outcome


def plain_options(arguments: list[str]) -> dict[str, Any] | None:
    """Parse the arguments of `check` without typer, and return them for `run`, or None if typer has to read them."""
    parser = PlainParser()
    parser.add_argument("paths", type=Path, nargs="+")
    for names in (["--pipeline"], ["--waivers"], ["--accept"], ["--output", "-o"]):
        parser.add_argument(*names, type=Path)
    parser.add_argument("--previous", type=Path, action="append")
    parser.add_argument("--report", dest="reports", action="append")
    parser.add_argument("--format", default="text")
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("--verbose", "-v", action="store_true")
    return parser.options_in(arguments)


def run(
    paths: list[Path],
    pipeline: Path | None,
    waivers: Path | None,
    previous: list[Path] | None,
    strict: bool,
    format: str,
    output: Path | None,
    reports: list[str] | None,
    verbose: bool,
    compare: bool,
    accept: Path | None,
) -> int:
    """Carry out `shipway check`: inspect the files, run the rules, write the reports, and return the exit status."""
    from shipway.inspect.artifacts import inspect_files
    from shipway.inspect.discovery import find_files

    if compare and previous:
        raise UsageError("--compare fetches the previous release, and --previous names it. Give one of the two")
    printer = Printer.checked(format, output, reports, [*paths, *(previous or ()), pipeline, waivers, accept])
    release = load_pipeline(pipeline).release if pipeline else None
    waiver_files = dict.fromkeys(filter(None, [waivers, accept if accept and accept.exists() else None]))
    stated = _waivers_in(waiver_files)
    earlier = _read_previous(previous) if previous else []
    files = find_files(paths)
    with CheckProgress() as progress:
        artifacts = inspect_files(list(files), progress, files, for_an_index=release is not None)
    if compare:
        earlier = _fetch_previous(artifacts)

    from shipway.rules.gate import GateOptions, judge

    # One wheel that is named by itself is not the whole release, so the other platforms are not lost.
    is_partial = compare and len(paths) == 1 and not paths[0].is_dir()
    options = partial(GateOptions, release=release, strict=strict, previous=earlier, partial=is_partial)
    outcome = judge(artifacts, options(waivers=stated))
    if accept and outcome.exit_status != 3:
        from shipway.cli import accepting

        accepting.accept(outcome, accept)
        outcome = judge(artifacts, options(waivers=_waivers_in(waiver_files | {accept: None})))
    return printer.show(outcome, verbose)


def _waivers_in(files: Collection[Path]) -> list[Waiver]:
    """Load and return the waivers of all of these files."""
    if not files:
        return []
    from shipway.pipeline.loading import load_waivers

    return [waiver for file in files for waiver in load_waivers(file)]


def _read_previous(paths: list[Path]) -> list[Artifact]:
    """Inspect the previous release's files, which --previous names, and return their facts."""
    from shipway.inspect.previous import read_previous

    return list(read_previous(paths))


def _fetch_previous(artifacts: Sequence[Artifact]) -> list[Artifact]:
    """Download the previous release of these wheels from the user's index, and return its facts."""
    import tempfile

    from shipway.release.previous_release import fetch_previous

    with tempfile.TemporaryDirectory(prefix="shipway-previous-", ignore_cleanup_errors=True) as folder:
        return fetch_previous(artifacts, Path(folder), say)


class Printer(NamedTuple):
    """Where the reports of `check` or `try` go."""

    format: str
    output: Path | None
    files: list[tuple[str, Path]]

    @classmethod
    def checked(cls, format: str, output: Path | None, reports: list[str] | None, inputs: list[Path | None]) -> Printer:
        """Return a Printer for these options.

        Raise UsageError for an unknown format, or if a report would overwrite an input.
        """
        from shipway.inspect.discovery import find_files

        format = _known_format(format)
        files = parse_reports(reports) + ([(format, output)] if output else [])
        if existing := [file for _, file in files if file.exists()]:
            read = [path for path in find_files(filter(None, inputs)) if path.is_file()]
            if clash := next((file for file in existing if any(map(file.samefile, read))), None):
                raise UsageError(f"{clash} is an input, and a report would overwrite it")
        return cls(format, output, files)

    def show(self, outcome: Outcome, verbose: bool) -> int:
        """Write the report files, print the findings, and return the exit status."""
        write_reports(outcome, self.files)
        if self.format == "github":
            write_job_summary(outcome)
        if self.output or self.format == "text":
            from shipway.report import text

            sys.stdout.write(text.render(outcome, verbose))
        else:
            sys.stdout.buffer.write(report.render(outcome, self.format).encode())
        return outcome.exit_status


def _known_format(format: str) -> str:
    """Return a report format's name in lower case. Raise UsageError if there is no such format."""
    if format.lower() not in report.FORMATS:
        raise UsageError(unknown_word("format", format, report.FORMATS))
    return format.lower()


def parse_reports(reports: list[str] | None) -> list[tuple[str, Path]]:
    """Return the format and the path of each --report FORMAT=FILE."""
    pairs = [text.partition("=") for text in reports or ()]
    if not all(file for _, _, file in pairs):
        raise UsageError("--report takes FORMAT=FILE, such as html=report.html")
    return [(_known_format(format), Path(file)) for format, _, file in pairs]


def write_reports(outcome: Outcome, files: list[tuple[str, Path]]) -> None:
    for format, file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        with with_path_in_errors(file):
            file.write_text(report.render(outcome, format), encoding="utf-8")


def write_job_summary(outcome: Outcome) -> None:
    """Add the findings, as Markdown, to the summary of the running CI job, if there is one."""
    markdown = report.render(outcome, "markdown")
    for provider in CI_PROVIDERS.values():
        if provider.add_summary(markdown):
            return
