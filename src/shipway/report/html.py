"""The HTML report, which is one self-contained page with no script."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from shipway.inspect.demangling import function_name
from shipway.pipeline.kinds import kind_named
from shipway.report import grouping
from shipway.report.trials import position_of, timings_of, trial_table
from shipway.rules import python_tags
from shipway.rules.cpu_needs import level_of
from shipway.rules.gate import Outcome, VerdictRow, most_severe_first
from shipway.rules.offers import offers_of
from shipway.rules.rule import Finding, Package
from shipway.terminal import printable
from shipway.wording import format_size, some

_ANY = "any"


@dataclass
class _File:
    """One package as the page shows it, with its findings and its rows of verdicts."""

    number: int
    package: Package
    findings: list[Finding]
    rows: list[VerdictRow] = field(default_factory=list)

    def status(self, platform: str | None = None) -> str:
        """Return "error", "warning" or "passed" for the file, on one platform if that is given.

        A NuGet package spans platforms, and a fault on one is not a fault on another.
        """
        severities = {finding.severity for finding in self._findings_on(platform)}
        return next((name for name in ("error", "warning") if name in severities), "passed")

    def reasons(self, platform: str) -> list[str]:
        return list(dict.fromkeys(f.rule for f in self._findings_on(platform) if f.severity == self.status(platform)))

    def _findings_on(self, platform: str | None) -> list[Finding]:
        return [finding for finding in self.findings if platform is None or finding.platform in (None, platform)]


@dataclass(frozen=True)
class Run:
    """The details of a build that the page shows beside the gate's outcome."""

    title: str
    facts: dict[str, str]
    table: list[tuple[str, ...]]
    """The table of cells that the terminal shows, with its heading row."""
    findings: tuple[Finding, ...]
    """The findings from building and from smoke tests."""
    logs: dict[tuple[str, str], str] = field(default_factory=dict)
    """The path of the log that belongs to a failure, by its rule and artifact."""


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shipway.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.filters |= {
        "size": format_size,
        "function_name": function_name,
        "place": grouping.place,
        "label": grouping.label,
        "tone": _tone,
        "lines": _lines,
    }
    return environment.get_template("report.html")


def render(outcome: Outcome, run: Run | None = None) -> str:
    findings = most_severe_first([*outcome.findings, *(run.findings if run else ())])
    files = {
        id(package): _File(number, package, [f for f in findings if f.artifact == package.artifact.name])
        for number, package in enumerate(outcome.packages)
    }
    for row in outcome.rows():
        files[id(row.package)].rows.append(row)
    grid = _grid(list(files.values()))
    for finding in findings:
        if finding.rule in ("release-complete", "build") and finding.variant and finding.platform:
            grid.setdefault(finding.variant, {}).setdefault(finding.platform, [])
    failed = any(finding.severity == "error" for finding in findings)
    return _template().render(
        headline="failed" if failed else grouping.headline(outcome),
        title=run.title if run else _title(outcome),
        run=run,
        gate=f"{grouping.headline(outcome)}: {grouping.summary(outcome)}",
        build_failed=any(finding.rule == "build" and finding.severity == "error" for finding in findings),
        ok=outcome.ok and not failed,
        subject="trials" if outcome.only_trials else "gate",
        trials=trial_table(outcome),
        timings=timings_of(outcome),
        position_of=position_of,
        needs=_requirement_rows(outcome),
        change_title=grouping.change_title(outcome),
        changes=grouping.change_rows(outcome),
        level_of=level_of,
        grid=grid,
        platforms=sorted({platform for cells in grid.values() for platform in cells}, key=lambda p: (p == _ANY, p)),
        groups=grouping.by_cause(findings),
        files=files.values(),
    )


def _title(outcome: Outcome) -> str:
    described = (p.artifact.metadata for p in outcome.packages if not kind_named(p.artifact.kind).holds_symbols)
    names = dict.fromkeys(f"{metadata.name} {metadata.version}" for metadata in described if metadata)
    return some(list(names) or [package.artifact.name for package in outcome.packages], 3)


def _requirement_rows(outcome: Outcome) -> list[tuple[str, ...]]:
    """Return the rows of the table of what each package with native code needs from a user's machine.

    A row holds the package, its platform, Pythons, oldest system, CPU level and GPUs. Wheels that differ only in Python
    share a row.
    """
    pythons: dict[tuple[str, ...], list[str]] = {}
    for package in (package for package in outcome.packages if package.artifact.kind in ("wheel", "nuget")):
        for offer in offers_of(package):
            if any(binary.native or binary.device for binary in offer.binaries):
                name = package.artifact.metadata.name if package.artifact.metadata else package.artifact.name
                asked = (offer.system() or "", ", ".join(offer.cpu_levels()), " ".join(offer.gpu_targets()))
                pythons.setdefault((name, offer.platform, *asked), []).extend(
                    map(python_tags.shown, sorted(offer.pythons()))
                )
    return [(*key[:2], " ".join(dict.fromkeys(tags)), *key[2:]) for key, tags in pythons.items()]


def _tone(text: str) -> str:
    """Return the CSS class that colours a status text: "error", "warning", "passed", or "" for none."""
    if "failed" in text.lower():
        return "error"
    if any(word in text for word in ("warning", "not ", "lost")):
        return "warning"
    return "passed" if any(word in text for word in ("passed", "published", "already there")) else ""


def _lines(text: str) -> Markup:
    return Markup("\n").join(printable(line.expandtabs(4)) for line in text.splitlines())


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _grid(files: list[_File]) -> dict[str, dict[str, list[_File]]]:
    """Group the files by variant and then by platform, for the overview table.

    A package's name stands in for its variant if there is no pipeline. Symbol archives are left out.
    """
    grid: dict[str, dict[str, list[_File]]] = {}
    has_variants = any(file.package.variant for file in files)
    for file in files:
        package = file.package
        artifact = file.package.artifact
        if kind_named(artifact.kind).holds_symbols:
            continue
        name = "shared" if has_variants else artifact.metadata.name if artifact.metadata else "binaries"
        own = package.platform() or (target.label if (target := package.target()) else None)
        platforms = {own} if own else {package.platform(binary) for binary in artifact.binaries} - {None}
        for platform in platforms or {_ANY}:
            grid.setdefault(package.variant or name, {}).setdefault(str(platform), []).append(file)
    return grid
