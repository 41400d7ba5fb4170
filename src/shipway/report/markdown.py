"""The job summary."""

import re
from collections import Counter

from shipway.printable import printable
from shipway.report.grouping import by_cause, headline, label, place, summary
from shipway.rules.gate import Outcome
from shipway.sizes import format_size

# A job summary may hold 1 MiB.
_GROUPS, _PLACES, _FILES, _TEXT = 40, 10, 400, 600


def render(outcome: Outcome) -> str:
    lines = [f"## shipway: {headline(outcome)}", "", summary(outcome), ""]
    groups = by_cause(outcome.findings)
    for group in groups[:_GROUPS]:
        first = group[0]
        lines += [f"### {label(first)}: {first.rule}", "", escape(first.message), ""]
        lines += [f"- {escape(place(finding))} {escape(finding.detail or '')}".strip() for finding in group[:_PLACES]]
        if len(group) > _PLACES:
            lines.append(f"- and {len(group) - _PLACES} more")
        lines += ["", f"Waived: {escape(first.waived)}" if first.waived else f"Fix: {escape(first.fix)}", ""]
    if len(groups) > _GROUPS:
        lines += [f"{len(groups) - _GROUPS} more causes are in the full report.", ""]
    verdicts: dict[int, Counter[str]] = {}
    for row in outcome.rows():
        verdicts.setdefault(id(row.package), Counter())[row.facts.verdict] += 1
    lines += ["| File | Size | Verdicts |", "|---|--:|---|"]
    for package in outcome.packages[:_FILES]:
        counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.get(id(package), Counter()).items())
        lines.append(f"| {escape(package.artifact.name)} | {format_size(package.artifact.size)} | {counts} |")
    return "\n".join(lines) + "\n"


def escape(text: str) -> str:
    """Every ASCII punctuation mark can be escaped, which also stops links and mentions."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", printable(text)[:_TEXT])
