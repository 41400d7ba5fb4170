"""The table of trial results that the human-readable reports share."""

import math
import re
from collections.abc import Mapping, Sequence

from shipway.pipeline.rule_ids import TRIALS
from shipway.pipeline.wheel_variants import split_label
from shipway.rules.gate import Outcome
from shipway.rules.trial import findings_of
from shipway.rules.trial_results import THIS_MACHINE, Status, Timing, TrialResult


def trial_table(outcome: Outcome, shown_as: Mapping[str, str] | None = None) -> list[tuple[str, ...]]:
    """Return a table of trial results: a heading, then a row for each package with a column for each trial.

    `shown_as` has other names for the packages.
    """
    names = [name for name in TRIALS if any(result.trial == name for result in outcome.trials)]
    results: dict[str, dict[str, list[TrialResult]]] = {}
    for result in (result for result in outcome.trials if result.trial in names):
        results.setdefault(result.artifact, {}).setdefault(result.trial, []).append(result)
    rows = [
        ((shown_as or {}).get(name) or _short_name(name), *(verdict_of(own.get(n, []), outcome) for n in names))
        for name, own in results.items()
    ]
    return [("trials of", *names), *rows]


def _short_name(artifact: str) -> str:
    """Return a wheel's file name without .whl, and with only the first of its platform tags."""
    plain, label = split_label(artifact)
    return "-".join(filter(None, [re.sub(r"(-\w+)(\.\w+)*\.whl$", r"\1", plain), label]))


def verdict_of(results: Sequence[TrialResult], outcome: Outcome) -> str:
    """Return the word that sums up these results once waivers apply, naming the machine if it is not this one."""
    severities = {
        (part.artifact, part.path, part.message): "waived" if part.waived else part.severity
        for finding in outcome.findings
        for part in finding.parts or (finding,)
    }

    def word(result: TrialResult) -> str:
        found = {severities.get((own.artifact, own.path, own.message)) for own in findings_of(result)}
        if "error" in found:
            return "FAILED"
        if result.status == Status.FAILED:
            return "warning" if "warning" in found else "waived"
        return result.status if result.exists else "-"

    order = ["FAILED", "warning", "waived", Status.PASSED, Status.NOT_RUN, "-"]
    if (worst := min(results, key=lambda result: order.index(word(result)), default=None)) is None:
        return "-"
    is_elsewhere = worst.machine != THIS_MACHINE and worst.status != Status.NOT_RUN
    return f"{word(worst)} ({worst.machine})" if is_elsewhere else word(worst)


def timings_of(outcome: Outcome) -> list[tuple[str, Timing]]:
    return [(result.artifact, timing) for result in outcome.trials for timing in result.timings]


def position_of(ratio: float) -> float:
    """Return where a ratio lies on a bar, from 0 to 1. The scale is logarithmic, from half the time to twice."""
    return min(max((math.log2(ratio) + 1) / 2, 0), 1)


def timing_table(outcome: Outcome) -> list[tuple[str, ...]]:
    """Return a table of the timings, with a heading, or an empty list. A bar of characters shows each interval."""

    def bar(timing: Timing) -> str:
        low, middle, high = (round(position_of(ratio) * 20) for ratio in (timing.low, timing.ratio, timing.high))
        marks = {10: ":"} | dict.fromkeys(range(low, high + 1), "=") | {middle: "#"}
        return "".join(marks.get(place, ".") for place in range(21))

    rows = [
        (_short_name(name), t.name, _short_name(t.previous), t.figures, bar(t), t.verdict)
        for name, t in timings_of(outcome)
    ]
    return (
        [("package", "benchmark", "against", "time, new / old", "0.5       1       2.0", "result"), *rows]
        if rows
        else []
    )
