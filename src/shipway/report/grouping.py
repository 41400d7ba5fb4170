"""What the formats that people read have in common."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from shipway.rule_ids import TRIALS
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding
from shipway.rules.trial_results import THIS_MACHINE, Trial
from shipway.wording import plural, some


def by_cause(findings: Iterable[Finding]) -> list[list[Finding]]:
    groups: dict[tuple[object, ...], list[Finding]] = {}
    for finding in findings:
        cause = (finding.severity, finding.rule, finding.message, finding.fix, finding.waived)
        groups.setdefault(cause, []).append(finding)
    return list(groups.values())


def label(finding: Finding) -> str:
    return "waived" if finding.waived else finding.severity


def place(finding: Finding) -> str:
    if finding.path in (None, finding.artifact):
        return finding.artifact or "waivers"
    return f"{finding.artifact}: {finding.path}"


def change_rows(outcome: Outcome) -> list[tuple[str, str, str, str, bool]]:
    """The package, what changed, before, now, and whether it is a loss. Platforms that changed alike share a row."""
    alike: dict[tuple[str, str, str, str, bool], list[str]] = {}
    for change in outcome.comparison.changes if outcome.comparison else ():
        name, _, platform = change.package.partition(" ")
        alike.setdefault((name, change.subject, change.before, change.now, change.is_loss), []).append(platform)
    rows = [(f"{key[0]} {some(platforms, 3)}".strip(), *key[1:]) for key, platforms in alike.items()]
    return sorted(rows, key=lambda row: not row[4])


def change_title(outcome: Outcome) -> str | None:
    if outcome.comparison is None:
        return None
    changes, version, unread = outcome.comparison.changes, outcome.comparison.version, outcome.comparison.unread
    if unread:
        return f"Changes since {version}, of which {plural(len(unread), 'member')} could not be compared"
    return f"{'Changes' if changes else 'No change'} since {version}"


def trial_table(trials: Sequence[Trial]) -> list[tuple[str, ...]]:
    """Return a heading, and a row for each package with a column for each trial."""
    names = [name for name in TRIALS if any(trial.trial == name for trial in trials)]
    results: dict[str, dict[str, list[Trial]]] = {}
    for trial in trials:
        results.setdefault(trial.artifact, {}).setdefault(trial.trial, []).append(trial)
    rows = [(_short(artifact), *(_result(own.get(name, [])) for name in names)) for artifact, own in results.items()]
    return [("trials of", *names), *rows]


def _short(artifact: str) -> str:
    """Leave out a wheel's suffix, and all of its platform tags but the first."""
    return re.sub(r"(-\w+)(\.\w+)*\.whl$", r"\1", artifact)


def _result(runs: list[Trial]) -> str:
    """Return the result of one trial on all its Pythons, with the machine where that is an emulated one."""
    for status in ("failed", "passed"):
        if trial := next((trial for trial in runs if trial.status == status), None):
            is_error = any(problem.severity == "error" for run in runs for problem in run.problems)
            word = "FAILED" if is_error else "warning" if status == "failed" else status
            return word if trial.machine == THIS_MACHINE else f"{word} ({trial.machine})"
    return "not run" if any(trial.exists for trial in runs) else "-"


def headline(outcome: Outcome) -> str:
    return {0: "passed", 3: "nothing was tried" if outcome.only_trials else "nothing to inspect"}.get(
        outcome.exit_status, "failed"
    )


def summary(outcome: Outcome) -> str:
    counts = outcome.counts()
    verdicts = ", ".join(f"{counts[name]:,} {name}" for name in ("optimized", "unoptimized", "mixed", "unknown"))
    if counts["facades"]:
        verdicts += f", {plural(counts['facades'], 'facade')}"
    verdicts = f"verdicts: {verdicts}"
    if outcome.only_trials:
        statuses = Counter(trial.status for trial in outcome.trials if trial.exists)
        verdicts = "trials: " + ", ".join(f"{statuses[name]} {name}" for name in ("passed", "failed", "not run"))
    findings = [plural(counts[f"{name}s"], name) for name in ("error", "warning")]
    if counts["waived"]:
        findings.append(f"{counts['waived']:,} waived")
    return f"{plural(len(outcome.packages), 'file')}; {verdicts}; {', '.join(findings)}"
