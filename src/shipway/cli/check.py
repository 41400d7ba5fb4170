"""`shipway check` and `shipway explain`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shipway import report
from shipway.cli.options import Previous, load_pipeline
from shipway.cli.progress import CheckProgress
from shipway.errors import UsageError, unknown_word
from shipway.files import naming
from shipway.registries import CI_PROVIDERS
from shipway.tables import table

if TYPE_CHECKING:
    from shipway.rules.gate import Outcome

Reports = Annotated[
    list[str] | None,
    typer.Option("--report", metavar="FORMAT=FILE", help="Also write a report, such as html=report.html. Repeatable."),
]


def check(
    paths: Annotated[list[Path], typer.Argument(help="Wheels, NuGet packages, binaries, folders.", show_default=False)],
    pipeline: Annotated[Path | None, typer.Option(help="Also apply this pipeline's rules and waivers.")] = None,
    waivers: Annotated[Path | None, typer.Option(help="A YAML file of waivers.")] = None,
    previous: Previous = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on unknown verdicts and on regressions.")] = False,
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(report.FORMATS)}.")] = "text",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this file.")] = None,
    reports: Reports = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every binary and every place.")] = False,
) -> None:
    """Prove from their bytes that packages are optimized and fit to ship."""
    from shipway import api
    from shipway.inspect.finding import find_files
    from shipway.report import text

    format = _known(format)
    files = parse_reports(reports) + ([(format, output)] if output else [])
    if existing := [file for _, file in files if file.exists()]:
        inputs = [
            path for path in (*find_files([*paths, *(previous or ())]), pipeline, waivers) if path and path.is_file()
        ]
        if clash := next((file for file in existing if any(map(file.samefile, inputs))), None):
            raise UsageError(f"{clash} is an input, and a report would overwrite it")
    loaded = load_pipeline(pipeline) if pipeline else None
    with CheckProgress() as progress:
        outcome = api.check(
            paths, pipeline=loaded, waivers=waivers, strict=strict, progress=progress, previous=previous
        )._outcome
    write_reports(outcome, files)
    if format == "github":
        write_job_summary(outcome)
    if output or format == "text":
        sys.stdout.write(text.render(outcome, verbose))
    else:
        sys.stdout.buffer.write(report.render(outcome, format).encode())
    raise typer.Exit(outcome.exit_status)


def _known(format: str) -> str:
    if format.lower() not in report.FORMATS:
        raise UsageError(unknown_word("format", format, report.FORMATS))
    return format.lower()


def parse_reports(reports: list[str] | None) -> list[tuple[str, Path]]:
    pairs = [text.partition("=") for text in reports or ()]
    if not all(file for _, _, file in pairs):
        raise UsageError("--report takes FORMAT=FILE, such as html=report.html")
    return [(_known(format), Path(file)) for format, _, file in pairs]


def write_reports(outcome: Outcome, files: list[tuple[str, Path]]) -> None:
    for format, file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        with naming(file):
            file.write_text(report.render(outcome, format), encoding="utf-8")


def write_job_summary(outcome: Outcome) -> None:
    markdown = report.render(outcome, "markdown")
    for provider in CI_PROVIDERS.all().values():
        if provider.add_summary(markdown):
            return


def explain(
    rule: Annotated[str | None, typer.Argument(help="A rule's id. Without one, the rules are listed.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Explain every rule, as Markdown.")] = False,
) -> None:
    """Say why a rule exists, and how to fix it with each toolchain."""
    from shipway.report import explain
    from shipway.rules import all_rules

    if everything or rule:
        sys.stdout.write(explain.explain(rule.lower()) if rule else explain.rules_page())
    else:
        print(table([(rule_id, f"fails when {found.summary}") for rule_id, found in all_rules().items()]))
