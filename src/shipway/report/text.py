"""The report for a terminal. Findings with one cause are one paragraph."""

import textwrap
from collections.abc import Iterable, Iterator

from shipway.pipeline.rule_ids import TRIALS
from shipway.report.grouping import by_cause, change_rows, change_title, headline, label, place, summary
from shipway.rules.cpu_needs import level_of
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding
from shipway.terminal import printable, printable_lines, table
from shipway.wording import plural

_WIDTH = 110
_PLACES_SHOWN = 8


def render(outcome: Outcome, verbose: bool = False, subject: str = "") -> str:
    """Return the outcome as plain text for a terminal.

    `verbose` adds each binary's verdict, and lists every place of a finding. `subject` is put before the summary line.
    """
    lines = [*_verdicts(outcome), ""] if verbose else []
    lines += paragraphs(outcome.findings, verbose)
    if title := change_title(outcome):
        rows = [("lost" if row[4] else "", *row[:4]) for row in change_rows(outcome)]
        lines += [title, table([("", "package", "what", "before", "now"), *rows]), ""] if rows else [title, ""]
    if any(result.trial in TRIALS for result in outcome.trials):
        from shipway.report.trials import timing_table, trial_table

        lines += [f"{table(rows)}\n" for rows in (trial_table(outcome), timing_table(outcome)) if rows]
    if outcome.exit_status == 3 and not outcome.only_trials:
        lines.append(headline(outcome))
    else:
        lines.append(f"{subject}{headline(outcome)}: {summary(outcome)}")
    return printable_lines("\n".join(lines)) + "\n"


def paragraphs(findings: Iterable[Finding], verbose: bool = False) -> Iterator[str]:
    """Yield the lines that show the findings, with one paragraph for each cause."""
    for group in by_cause(findings):
        yield from _paragraph(group, len(group) if verbose else _PLACES_SHOWN)
        yield ""


def _verdicts(outcome: Outcome) -> Iterator[str]:
    for row in outcome.rows():
        where = ": ".join(dict.fromkeys((row.package.artifact.name, row.binary.path)))
        level = level_of(row.package, row.binary) if row.code == "native" else None
        yield printable(
            f"{row.facts.verdict:<12}{where} ({row.binary.arch}, {row.code}){f', runs on {level}' if level else ''}"
        )
        yield _wrap(row.facts.evidence, " " * 12)


def _paragraph(group: list[Finding], shown: int) -> Iterator[str]:
    """Yield the lines for findings that share a cause: the message, at most `shown` of their places, and the fix."""
    first = group[0]
    if len(group) == 1:
        yield printable(f"{label(first)}[{first.rule}]  {place(first)}")
        is_output = "\n" in (first.detail or "")
        yield _wrap(first.message if is_output else first.full_message, "  ")
        if is_output:
            yield _detail(str(first.detail), "  ")
    else:
        yield f"{label(first)}[{first.rule}]  {plural(len(group), 'place')}"
        yield _wrap(first.message, "  ")
        previous = None
        for finding in group[:shown]:
            if place(finding) != previous:
                yield printable(f"    {(previous := place(finding))}")
            if finding.detail:
                yield _detail(finding.detail, "      ")
        if len(group) > shown:
            yield f"    and {len(group) - shown:,} more (--verbose lists all)"
    yield _wrap(f"waived: {first.waived}" if first.waived else f"fix: {first.fix}", "  ")
    if first.command and not first.waived:
        yield printable(f"  reproduce: {first.command}")


def _detail(text: str, indent: str) -> str:
    """Indent a finding's detail, and wrap it unless it has several lines, as a tool's output does."""
    return textwrap.indent(text.rstrip(), indent) if "\n" in text else _wrap(text, indent)


def _wrap(text: str, indent: str) -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
