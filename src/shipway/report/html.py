"""One self-contained page, with no script."""

from dataclasses import dataclass, field
from typing import Any

import jinja2
from markupsafe import Markup

from shipway.pipeline.kinds import kind_named
from shipway.printable import printable
from shipway.report import grouping
from shipway.rules.gate import Outcome, Row
from shipway.rules.rule import Finding, Package
from shipway.sizes import format_size

_ANY = "any"


@dataclass
class _File:
    number: int
    package: Package
    findings: list[Finding]
    rows: list[Row] = field(default_factory=list)

    def status(self, platform: str | None = None) -> str:
        """A NuGet package spans platforms, and a fault on one is no fault on another."""
        severities = {f.severity for f in self.findings if platform is None or f.platform in (None, platform)}
        return next((name for name in ("error", "warning") if name in severities), "passed")


def render(outcome: Outcome) -> str:
    files = {
        id(package): _File(number, package, [f for f in outcome.findings if f.artifact == package.artifact.name])
        for number, package in enumerate(outcome.packages)
    }
    for row in outcome.rows():
        files[id(row.package)].rows.append(row)
    grid = _grid(list(files.values()))
    for finding in outcome.findings:
        if finding.rule in ("release-complete", "build") and finding.variant and finding.platform:
            grid.setdefault(finding.variant, {}).setdefault(finding.platform, [])
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shipway.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.filters |= {"size": format_size, "place": grouping.place, "label": grouping.label}
    return environment.get_template("report.html").render(
        headline=grouping.headline(outcome),
        summary=grouping.summary(outcome),
        ok=outcome.ok,
        grid=grid,
        platforms=sorted({platform for cells in grid.values() for platform in cells}, key=lambda p: (p == _ANY, p)),
        groups=grouping.by_cause(outcome.findings),
        files=files.values(),
    )


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _grid(files: list[_File]) -> dict[str, dict[str, list[_File]]]:
    """By variant, then by platform. Without a pipeline, a package's name stands in for its variant."""
    grid: dict[str, dict[str, list[_File]]] = {}
    has_variants = any(file.package.variant for file in files)
    for file in files:
        package, artifact = file.package, file.package.artifact
        if kind_named(artifact.kind).holds_symbols:
            continue
        name = "shared" if has_variants else artifact.metadata.name if artifact.metadata else "binaries"
        own = package.platform() or (target.label if (target := package.target()) else None)
        platforms = {own} if own else {package.platform(binary) for binary in artifact.binaries} - {None}
        for platform in platforms or {_ANY}:
            grid.setdefault(package.variant or name, {}).setdefault(str(platform), []).append(file)
    return grid
