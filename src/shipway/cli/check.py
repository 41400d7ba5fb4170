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

ReportFormat = Annotated[str, typer.Option(help=f"Write the report in this format: {', '.join(report.FORMATS)}.")]
ReportFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Write the report to this file, and print the findings as text."),
]
Reports = Annotated[
    list[str] | None,
    typer.Option(
        "--report",
        metavar="FORMAT=FILE",
        help="Also write a report in this format to this file, such as html=report.html. You can repeat this option.",
    ),
]


def check(
    paths: Annotated[
        list[Path],
        typer.Argument(
            help="The wheels, NuGet packages or binaries to check, or folders that hold them.", show_default=False
        ),
    ],
    pipeline: Annotated[
        Path | None, typer.Option(help="Also apply the rules and waivers of this pipeline file.")
    ] = None,
    waivers: Annotated[
        Path | None, typer.Option(help="Apply the waivers in this YAML file. A waiver accepts a known finding.")
    ] = None,
    accept: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Add waivers for the current errors and warnings to this file and apply it, so that only new "
            "findings fail.",
        ),
    ] = None,
    previous: Previous = None,
    compare: Annotated[
        bool,
        typer.Option(
            "--compare",
            help="Download the previous release's wheels from PyPI, or the index that pip or uv is configured for, "
            "and report regressions.",
        ),
    ] = False,
    strict: Annotated[
        bool,
        typer.Option("--strict", help="Also fail if there is a regression, or a binary whose optimization is unknown."),
    ] = False,
    format: ReportFormat = "text",
    output: ReportFile = None,
    reports: Reports = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List every binary, and every place at which a finding occurs.")
    ] = False,
) -> None:
    """Check that packages are optimized and fit to ship.

    This runs the gate: the rules that a wheel or NuGet package has to pass before it is uploaded. They find debug
    builds, missing libraries and wrong platform tags, among other faults. The gate only reads the files' bytes, so it
    runs none of their code and works on packages that any tool has built.

    Example: shipway check dist --report html=report.html
    """
    raise typer.Exit(
        checking.run(paths, pipeline, waivers, previous, strict, format, output, reports, verbose, compare, accept)
    )


def explain(
    rule: Annotated[
        str | None, typer.Argument(help="The id of the rule to explain. If you give none, all rules are listed.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Explain every rule, as one Markdown page.")] = False,
) -> None:
    """Explain a rule of `shipway check`, and how to satisfy it.

    This says why the rule exists, and how to fix its findings with each toolchain.

    Example: shipway explain native-optimized
    """
    from shipway.report import explain
    from shipway.rules import all_rules

    if everything or rule:
        sys.stdout.write(explain.explain(rule.lower()) if rule else explain.rules_page())
    else:
        print(table([(rule_id, f"fails when {found.summary}") for rule_id, found in all_rules().items()]))
