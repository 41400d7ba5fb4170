"""The JSON report, which is meant for programs. report.schema.json describes it."""

import json
from typing import Any

from shipway.inspect.facts import DeviceCode, NativeCode, Region
from shipway.report.grouping import headline
from shipway.rules.change import Change
from shipway.rules.cpu_needs import level_of
from shipway.rules.gate import Outcome, VerdictRow
from shipway.rules.rule import Finding, Package

_OF_A_TRIAL = ("artifact", "trial", "machine", "python", "status", "reason", "obstacle")


def render(outcome: Outcome) -> str:
    return json.dumps(document(outcome), indent=1) + "\n"


def document(outcome: Outcome) -> dict[str, Any]:
    """Return the JSON report as a dictionary, in the form that report.schema.json describes."""
    return {
        "schema": 1,
        "ok": outcome.ok,
        "result": headline(outcome),
        "summary": outcome.counts(),
        "artifacts": [_artifact(package) for package in outcome.packages],
        "binaries": [binary_row(row) for row in outcome.rows()],
        "findings": [finding_row(finding) for finding in outcome.findings],
        "previous": outcome.comparison.version if outcome.comparison else None,
        "changes": [_change(change) for change in outcome.comparison.changes] if outcome.comparison else [],
        "trials": [{key: getattr(trial, key) for key in _OF_A_TRIAL} for trial in outcome.trials],
        "benchmarks": benchmark_rows(outcome),
    }


def benchmark_rows(outcome: Outcome) -> list[dict[str, Any]]:
    return [{"artifact": r.artifact, **vars(t), "verdict": t.verdict} for r in outcome.trials for t in r.timings]


def _change(change: Change) -> dict[str, Any]:
    return {
        "package": change.package,
        "what": change.subject,
        "before": change.before,
        "now": change.now,
        "loss": change.is_loss,
        "items": list(change.items),
    }


def _artifact(package: Package) -> dict[str, Any]:
    artifact = package.artifact
    metadata = package.artifact.metadata
    return {
        "artifact": artifact.name,
        "kind": artifact.kind,
        "size": artifact.size,
        "name": metadata.name if metadata else None,
        "version": metadata.version if metadata else None,
        "variant": package.variant,
        "platform": package.platform(),
    }


def binary_row(row: VerdictRow) -> dict[str, Any]:
    facts = row.facts
    return {
        "artifact": row.package.artifact.name,
        "path": row.binary.path,
        "format": row.binary.format,
        "arch": row.binary.arch,
        "code": row.code,
        "verdict": facts.verdict,
        "evidence": facts.evidence,
        "size": row.binary.size,
        "regions": [_region(region) for region in facts.regions] if isinstance(facts, NativeCode) else [],
        "architectures": list(map(str, facts.targets)) if isinstance(facts, DeviceCode) else [],
        "cpu": level_of(row.package, row.binary) if isinstance(facts, NativeCode) else None,
    }


def _region(region: Region) -> dict[str, Any]:
    return region._asdict() | {"names": list(region.names), "sources": list(region.sources)}


def finding_row(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "artifact": finding.artifact,
        "path": finding.path,
        "message": finding.full_message,
        "fix": finding.full_fix,
        "symbol": finding.symbol,
        "variant": finding.variant,
        "platform": finding.platform,
        "waived": finding.waived,
    }
