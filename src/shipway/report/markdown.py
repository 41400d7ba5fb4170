"""The Markdown report, which is meant for a CI job's summary."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from shipway.pipeline.rule_ids import TRIALS
from shipway.report.grouping import by_cause, change_rows, change_title, headline, label, place, summary
from shipway.report.trials import timing_table, trial_table
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding
from shipway.terminal import printable
from shipway.wording import format_size

# These limits keep the report short, because a job summary may hold only 1 MiB.
_GROUPS = 40
_PLACES = 10
_FILES = 400
_TEXT = 600


def render(outcome: Outcome) -> str:
    lines = [f"## shipway: {headline(outcome)}", "", summary(outcome), ""]
    lines += changes(outcome)
    groups = by_cause(outcome.findings)
    for group in groups[:_GROUPS]:
        first = group[0]
        lines += [f"### {label(first)}: {first.rule}", "", escape(first.message), ""]
        lines += [f"- {escape(place(finding))} {_detail(finding)}".strip() for finding in group[:_PLACES]]
        if len(group) > _PLACES:
            lines.append(f"- and {len(group) - _PLACES} more")
        lines += ["", f"Waived: {escape(first.waived)}" if first.waived else f"Fix: {escape(first.full_fix)}", ""]
    if len(groups) > _GROUPS:
        lines += [f"{len(groups) - _GROUPS} more causes are in the full report.", ""]
    if any(result.trial in TRIALS for result in outcome.trials):
        heading, *rows = trial_table(outcome)
        lines += _table(heading, (map(escape, row) for row in rows[:_FILES]))
    if timings := timing_table(outcome):
        # The bar needs letters of one width.
        cells = ([*map(escape, row[:4]), f"`{row[4]}`", row[5]] for row in timings[1:_FILES])
        lines += _table(timings[0], cells)
    if outcome.only_trials:
        return "\n".join(lines)
    verdicts: dict[int, Counter[str]] = {}
    for row in outcome.rows():
        verdicts.setdefault(id(row.package), Counter())[row.facts.verdict] += 1
    lines += ["| File | Size | Verdicts |", "|---|--:|---|"]
    for package in outcome.packages[:_FILES]:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.get(id(package), Counter()).items())
        lines.append(f"| {escape(package.artifact.name)} | {format_size(package.artifact.size)} | {counts} |")
    return "\n".join(lines) + "\n"


def _table(heading: Sequence[str], rows: Iterable[Iterable[str]]) -> list[str]:
    """Return the lines of a table whose cells are Markdown already."""
    first, *others = (f"| {' | '.join(row)} |" for row in (heading, *rows))
    return [first, "|---" * len(heading) + "|", *others, ""]


def _detail(finding: Finding) -> str:
    """Return a finding's detail as escaped Markdown, with <br> between lines so that it stays within one list item."""
    return "<br>".join(escape(line.strip()) for line in (finding.detail or "")[:_TEXT].splitlines())


def changes(outcome: Outcome) -> list[str]:
    """Return the Markdown lines that show the changes since the previous release, or none if nothing was compared."""
    if (title := change_title(outcome)) is None:
        return []
    lines = [f"### {escape(title)}", ""]
    rows = change_rows(outcome)
    if rows:
        lines += ["| Package | What | Before | Now |", "|---|---|---|---|"]
    for package, subject, before, now, is_loss in rows[:_GROUPS]:
        what = f"**{escape(subject)}** (lost)" if is_loss else escape(subject)
        lines.append(f"| {escape(package)} | {what} | {escape(before)} | {escape(now)} |")
    if len(rows) > _GROUPS:
        lines += ["", f"{len(rows) - _GROUPS} more changes are in the full report."]
    return [*lines, ""]


def escape(text: str) -> str:
    """Return text cut to a maximum length, with all ASCII punctuation escaped for Markdown.

    Escaping every punctuation mark also stops links and mentions.
    """
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(text)[:_TEXT])
