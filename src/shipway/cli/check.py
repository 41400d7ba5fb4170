"""The commands `shipway check` and `shipway explain`."""

import sys
from argparse import Namespace
from pathlib import Path

from shipway.cli import reports
from shipway.cli.messages import load_pipeline
from shipway.cli.options import PREVIOUS, REPORTING, WAIVERS
from shipway.cli.parsing import command, flag, option
from shipway.cli.progress import TaskProgress
from shipway.errors import UsageError
from shipway.inspect.helpers import tune_this_process
from shipway.release.proving.checking import gate_for, waivers_in
from shipway.terminal import table


@command(
    option(
        "paths PATH", "The wheels, NuGet packages or binaries to check, or folders that hold them.", Path, nargs="+"
    ),
    option("--pipeline FILE", "Also apply the rules and waivers of this pipeline file.", Path),
    WAIVERS,
    option(
        "--accept FILE", "Add waivers for today's findings to this file and apply it, so that only new ones fail.", Path
    ),
    PREVIOUS,
    flag(
        "--compare",
        "Download the previous release's wheels from PyPI, or the index that pip or uv is configured for, and report "
        "regressions.",
    ),
    flag("--strict", "Also fail if there is a regression, or a binary whose optimization is unknown."),
    *REPORTING,
    flag("--verbose -v", "List every binary, and every place at which a finding occurs."),
)
def check(given: Namespace) -> int:
    """Check that packages are optimized and fit to ship.

    This runs the gate: the rules that a wheel or NuGet package has to pass before it is uploaded. They find debug
    builds, missing libraries and wrong platform tags, among other faults. The gate only reads the files' bytes, so it
    runs none of their code and works on packages that any tool has built.

    Example: shipway check dist --report html=report.html
    """
    tune_this_process()
    if given.compare and given.previous:
        raise UsageError("--compare fetches the previous release, and --previous names it. Give one of the two")
    reports.refuse_to_overwrite(given, [*given.paths, *given.previous, given.pipeline, given.waivers, given.accept])
    release = load_pipeline(given.pipeline).release if given.pipeline else None
    waivers = waivers_in(given.waivers, given.accept if given.accept and given.accept.exists() else None)
    with TaskProgress() as progress:
        judge = gate_for(given.paths, release, given.strict, given.previous, progress.checking, given.compare)
    outcome = judge(waivers)
    if given.accept and outcome.exit_status != 3:
        from shipway.pipeline.adding_waivers import add_waivers
        from shipway.rules.acceptance import waivers_for

        add_waivers(list(waivers_for(outcome.findings)), given.accept)
        outcome = judge(waivers_in(given.waivers, given.accept))
    return reports.show(outcome, given)


@command(
    option("rule RULE", "The id of the rule to explain. If you give none, all rules are listed.", nargs="?"),
    flag("--all", "Explain every rule, as one Markdown page.", dest="everything"),
)
def explain(given: Namespace) -> None:
    """Explain a rule of `shipway check`, and how to satisfy it.

    This says why the rule exists, and how to fix its findings with each toolchain.

    Example: shipway explain native-optimized
    """
    from shipway.report import explain
    from shipway.rules import all_rules

    if given.everything or given.rule:
        sys.stdout.write(explain.explain(given.rule.lower()) if given.rule else explain.rules_page())
    else:
        print(table([(rule_id, f"fails when {found.summary}") for rule_id, found in all_rules().items()]))
