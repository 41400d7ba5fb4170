"""What the formats that people read have in common."""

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
    return f"{'Changes' if outcome.comparison.changes else 'No change'} since {outcome.comparison.version}"


def headline(outcome: Outcome) -> str:
    return {0: "passed", 3: "nothing to inspect"}.get(outcome.exit_status, "failed")


def summary(outcome: Outcome) -> str:
    counts = outcome.counts()
    verdicts = ", ".join(f"{counts[name]:,} {name}" for name in ("optimized", "unoptimized", "mixed", "unknown"))
    if counts["facades"]:
        verdicts += f", {plural(counts['facades'], 'facade')}"
    findings = [plural(counts[f"{name}s"], name) for name in ("error", "warning")]
    if counts["waived"]:
        findings.append(f"{counts['waived']:,} waived")
    return f"{plural(len(outcome.packages), 'file')}; verdicts: {verdicts}; {', '.join(findings)}"
