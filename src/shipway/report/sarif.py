"""SARIF 2.1.0, for code scanning."""

import json
from typing import Any
from urllib.parse import quote

import shipway
from shipway.report.explain import explain, tidy
from shipway.rules import all_rules
from shipway.rules.gate import Outcome
from shipway.rules.rule import Finding


def render(outcome: Outcome) -> str:
    rules = [
        {
            "id": rule_id,
            "shortDescription": {"text": f"Fails when {rule.summary}."},
            "fullDescription": {"text": tidy(rule.why)},
            "help": {"text": explain(rule_id)},
        }
        for rule_id, rule in all_rules().items()
    ]
    files = {package.artifact.name: package.artifact.file for package in outcome.packages}
    uris = {name: file.as_uri() if file.is_absolute() else _uri(file.as_posix()) for name, file in files.items()}
    run = {
        "tool": {"driver": {"name": "shipway", "version": shipway.__version__, "rules": rules}},
        "invocations": [{"executionSuccessful": outcome.exit_status < 2, "exitCode": outcome.exit_status}],
        "results": [_result(finding, uris) for finding in outcome.findings],
        "properties": {"summary": outcome.counts()},
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _uri(path: str) -> str:
    return quote(path, errors="replace")


def _result(finding: Finding, uris: dict[str, str]) -> dict[str, Any]:
    """Return the SARIF result for one finding. `uris` maps each artifact's name to its URI."""
    fix = finding.full_fix if finding.command else f"{finding.fix}."
    text = f"{finding.path + ': ' if finding.path else ''}{finding.full_message} Fix: {fix}"
    location: dict[str, Any] = {
        "physicalLocation": {"artifactLocation": {"uri": uris.get(finding.artifact) or _uri(finding.artifact or ".")}}
    }
    if finding.path:
        location["logicalLocations"] = [{"fullyQualifiedName": finding.path, "kind": "module"}]
    # In a SARIF message, square brackets make a link.
    message = {"text": text.replace("[", "\\[").replace("]", "\\]")}
    result = {"ruleId": finding.rule, "level": finding.severity, "message": message, "locations": [location]}
    waiver = {"suppressions": [{"kind": "external", "justification": finding.waived}]} if finding.waived else {}
    return result | waiver
