"""JUnit XML: a suite for each file, with a case for each verdict and each finding."""

from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from shipway.rules.gate import Outcome
from shipway.terminal import printable

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(outcome: Outcome) -> str:
    """Return the outcome as JUnit XML, with a test suite for each file and a failed test case for each error."""
    root = Element("testsuites", name="shipway")
    suites: dict[str, Element] = {}

    def add_case(artifact: str, name: str) -> Element:
        if artifact not in suites:
            suites[artifact] = SubElement(root, "testsuite", name=printable(artifact or "waivers"))
        return SubElement(
            suites[artifact], "testcase", classname=suites[artifact].get("name", ""), name=printable(name)
        )

    for artifact, name, evidence in _passes(outcome):
        SubElement(add_case(artifact, name), "system-out").text = printable(evidence)
    for finding in outcome.findings:
        case = add_case(finding.artifact, ": ".join(filter(None, (finding.rule, finding.path, finding.symbol))))
        message = printable(finding.full_message)
        if finding.severity == "error":
            SubElement(case, "failure", message=message, type=finding.rule).text = printable(f"fix: {finding.full_fix}")
        elif finding.waived or finding.unknown:
            SubElement(case, "skipped", message=printable(f"waived: {finding.waived}" if finding.waived else "unknown"))
        SubElement(case, "system-out").text = f"{finding.severity}: {message}"
    for package in outcome.packages:
        if package.artifact.name not in suites:
            add_case(package.artifact.name, "readable")
    if outcome.exit_status == 3:
        SubElement(add_case("shipway", "input"), "failure", message="nothing to inspect")
    for element in (root, *suites.values()):
        element.attrib |= {attribute: str(len(element.findall(f".//{tag}"))) for attribute, tag in _COUNTS.items()}
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True)
    return document.decode() + "\n"


def _passes(outcome: Outcome) -> Iterator[tuple[str, str, str]]:
    """Yield the file, the test case's name and the evidence for each optimized binary and each trial that passed."""
    for row in outcome.rows():
        if row.facts.verdict == "optimized":
            name = f"{row.code}-optimized: {row.binary.path} ({row.binary.arch})"
            yield row.package.artifact.name, name, row.facts.evidence
    for trial in outcome.trials:
        if trial.status == "passed":
            yield trial.artifact, f"trial: {trial.trial} (Python {trial.python})", trial.machine
