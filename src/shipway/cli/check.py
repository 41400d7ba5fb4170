"""The commands `shipway check` and `shipway explain`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from shipway import report
from shipway.cli import checking
from shipway.cli.options import Previous
from shipway.tables import table

Reports = Annotated[
    list[str] | None,
    typer.Option("--report", metavar="FORMAT=FILE", help="Also write a report, such as html=report.html. Repeatable."),
]


def check(
    paths: Annotated[list[Path], typer.Argument(help="Wheels, NuGet packages, binaries, folders.", show_default=False)],
    pipeline: Annotated[Path | None, typer.Option(help="Also apply this pipeline's rules and waivers.")] = None,
    waivers: Annotated[Path | None, typer.Option(help="A YAML file of waivers.")] = None,
    accept: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add waivers for today's findings to this file, and apply it.")
    ] = None,
    previous: Previous = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Fetch the previous release from your index, and compare with it.")
    ] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on unknown verdicts and on regressions.")] = False,
    format: Annotated[str, typer.Option(help=f"One of: {', '.join(report.FORMATS)}.")] = "text",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the report to this file.")] = None,
    reports: Reports = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every binary and every place.")] = False,
) -> None:
    """Prove from their bytes that packages are optimized and fit to ship."""
    raise typer.Exit(
        checking.run(paths, pipeline, waivers, previous, strict, format, output, reports, verbose, compare, accept)
    )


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
