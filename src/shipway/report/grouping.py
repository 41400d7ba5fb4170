"""The grouping, tables and wording that the human-readable reports share."""

from collections import Counter
from collections.abc import Iterable

from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding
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
    """Return where a finding is, as "artifact" or "artifact: path", or "waivers" if it is about a waiver."""
    if finding.path in (None, finding.artifact):
        return finding.artifact or "waivers"
    return f"{finding.artifact}: {finding.path}"


def change_rows(outcome: Outcome) -> list[tuple[str, str, str, str, bool]]:
    """Return the rows of the table of changes since the previous release, with the losses first.

    A row holds the package, what changed, the old value, the new value, and whether it is a loss. Platforms that
    changed in the same way share a row.
    """
    alike: dict[tuple[str, str, str, str, bool], list[str]] = {}
    for change in outcome.comparison.changes if outcome.comparison else ():
        name, _, platform = change.package.partition(" ")
        alike.setdefault((name, change.subject, change.before, change.now, change.is_loss), []).append(platform)
    rows = [(f"{key[0]} {some(platforms, 3)}".strip(), *key[1:]) for key, platforms in alike.items()]
    return sorted(rows, key=lambda row: not row[4])


def change_title(outcome: Outcome) -> str | None:
    """Return the title for the changes since the previous release, or None if no comparison was made."""
    if outcome.comparison is None:
        return None
    changes = outcome.comparison.changes
    version = outcome.comparison.version
    unread = outcome.comparison.unread
    if unread:
        return f"Changes since {version}, of which {plural(len(unread), 'member')} could not be compared"
    return f"{'Changes' if changes else 'No change'} since {version}"


def headline(outcome: Outcome) -> str:
    """Return the overall result in words: "passed", "failed", or that nothing was inspected or tried."""
    return {
        0: "passed",
        3: "nothing was tried"
        if outcome.only_trials
        else "nothing to inspect: found no wheel, NuGet package or binary",
    }.get(outcome.exit_status, "failed")


def summary(outcome: Outcome) -> str:
    """Return one line that counts the files, the optimization verdicts or trial results, and the findings."""
    counts = outcome.counts()
    verdicts = ", ".join(f"{counts[name]:,} {name}" for name in ("optimized", "unoptimized", "mixed", "unknown"))
    if counts["facades"]:
        verdicts += f", {plural(counts['facades'], 'facade')}"
    verdicts = f"verdicts: {verdicts}"
    if outcome.only_trials:
        from shipway.rules.trial_results import Status

        statuses = Counter(trial.status for trial in outcome.trials if trial.exists)
        verdicts = "trials: " + ", ".join(f"{statuses[name]} {name}" for name in Status)
    findings = [plural(counts[f"{name}s"], name) for name in ("error", "warning")]
    if counts["waived"]:
        findings.append(f"{counts['waived']:,} waived")
    return f"{plural(len(outcome.packages), 'file')}; {verdicts}; {', '.join(findings)}"
