"""The job summary."""

import re
from collections import Counter

from shipway.printable import printable
from shipway.report.grouping import by_cause, change_rows, change_title, headline, label, place, summary, trial_table
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding
from shipway.sizes import format_size

# A job summary may hold 1 MiB.
_GROUPS, _PLACES, _FILES, _TEXT = 40, 10, 400, 600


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
    if outcome.trials:
        heading, *rows = trial_table(outcome.trials)
        lines += [f"| {' | '.join(heading)} |", "|---" * len(heading) + "|"]
        lines += [*(f"| {' | '.join(map(escape, row))} |" for row in rows[:_FILES]), ""]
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


def _detail(finding: Finding) -> str:
    """Keep the lines of a tool's output apart, within the item of a list."""
    return "<br>".join(escape(line.strip()) for line in (finding.detail or "")[:_TEXT].splitlines())


def changes(outcome: Outcome) -> list[str]:
    if (title := change_title(outcome)) is None:
        return []
    lines, rows = [f"### {escape(title)}", ""], change_rows(outcome)
    if rows:
        lines += ["| Package | What | Before | Now |", "|---|---|---|---|"]
    for package, subject, before, now, is_loss in rows[:_GROUPS]:
        what = f"**{escape(subject)}** (lost)" if is_loss else escape(subject)
        lines.append(f"| {escape(package)} | {what} | {escape(before)} | {escape(now)} |")
    if len(rows) > _GROUPS:
        lines += ["", f"{len(rows) - _GROUPS} more changes are in the full report."]
    return [*lines, ""]


def escape(text: str) -> str:
    """Every ASCII punctuation mark can be escaped, which also stops links and mentions."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(text)[:_TEXT])
