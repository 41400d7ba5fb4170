"""GitHub Actions annotations, one for each cause."""

from shipway.report.grouping import by_cause, headline, place, summary
from shipway.rules.gate import Outcome
from shipway.terminal import printable

_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}
_PLACES_SHOWN = 10


def render(outcome: Outcome) -> str:
    """Return the findings as GitHub Actions annotation commands, one for each cause, followed by a summary line."""
    commands = []
    for group in by_cause(outcome.findings):
        first = group[0]
        lines = [first.message, *(f"{place(f)} {f.detail or ''}".strip() for f in group[:_PLACES_SHOWN])]
        if len(group) > _PLACES_SHOWN:
            lines.append(f"and {len(group) - _PLACES_SHOWN} more")
        lines.append(f"waived: {first.waived}" if first.waived else f"fix: {first.full_fix}")
        body = "%0A".join(printable(line).replace("%", "%25") for line in lines)
        commands.append(f"::{_COMMANDS[first.severity]} title=shipway {first.rule}::{body}")
    return "\n".join([*commands, f"{headline(outcome)}: {summary(outcome)}"]) + "\n"
