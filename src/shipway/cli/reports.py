"""Write the reports that --format, --output and --report ask for."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from shipway import report
from shipway.errors import UsageError
from shipway.files import with_path_in_errors
from shipway.inspect.discovery import find_files

if TYPE_CHECKING:
    from shipway.rules.gate import Outcome


def _report_files(given: Namespace) -> list[tuple[str, Path]]:
    return [*given.reports, *([(given.format, given.output)] if given.output else [])]


def refuse_to_overwrite(given: Namespace, inputs: Iterable[Path | None]) -> None:
    """Raise UsageError if a report of `check` or `try` would overwrite one of its inputs."""
    if existing := [file for _, file in _report_files(given) if file.exists()]:
        read = [path for path in find_files(filter(None, inputs)) if path.is_file()]
        if clash := next((file for file in existing if any(map(file.samefile, read))), None):
            raise UsageError(f"{clash} is an input, and a report would overwrite it")


def show(outcome: Outcome, given: Namespace) -> int:
    """Write the report files of `check` or `try`, print the findings, and return the exit status."""
    write_reports(outcome, _report_files(given))
    if given.format == "github":
        write_job_summary(outcome)
    if given.output or given.format == "text":
        from shipway.report import text

        sys.stdout.write(text.render(outcome, given.verbose))
    else:
        sys.stdout.buffer.write(report.render(outcome, given.format).encode())
    return outcome.exit_status


def write_reports(outcome: Outcome, files: list[tuple[str, Path]]) -> None:
    for format, file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        with with_path_in_errors(file):
            file.write_text(report.render(outcome, format), encoding="utf-8")


def write_job_summary(outcome: Outcome) -> None:
    """Add the findings, as Markdown, to the summary of the running CI job, if there is one."""
    from shipway.ci.registry import CI_PROVIDERS

    markdown = report.render(outcome, "markdown")
    for provider in CI_PROVIDERS.values():
        if provider.add_summary(markdown):
            return
