"""What a whole run came to: the table of its cells, and report.html."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from shipway import files
from shipway.pipeline.kinds import kind_named
from shipway.release.manifest import CellRecord, Manifest
from shipway.release.own_files import report_file
from shipway.report import html
from shipway.rules.gate import Outcome, most_severe_first
from shipway.rules.rule import Finding
from shipway.smoke.cases import tally
from shipway.wording import plural


def write_report(
    folder: Path,
    manifest: Manifest,
    gate: Outcome,
    required: Collection[str] = (),
    published: Mapping[str, str] | None = None,
) -> Outcome:
    """`required` are the cells that have to be built. Returns the gate's findings, and the cells' own."""
    source, tried = manifest.source, manifest.judged_trials()
    # The gate has reported the expired waivers already.
    findings = (*_findings(manifest, required), *(finding for finding in tried.findings if finding.artifact))
    gate = replace(gate, trials=tried.trials)
    revision = source.revision[:12] if source.revision else "not in git"
    facts = {
        "configuration": manifest.configuration,
        "revision": f"{revision}, with uncommitted changes" if source.dirty else revision,
        "cells built": f"{sum(cell.status == 'built' for cell in manifest.cells)} of {len(manifest.cells)}",
        "shipway": manifest.shipway,
    }
    title = f"{manifest.pipeline.project.name} {manifest.version or ''}".strip()
    run = html.Run(title, facts, cell_table(manifest, published or {}), findings, _logs(folder, manifest))
    files.write_text(report_file(folder), html.render(gate, run))
    return replace(gate, findings=most_severe_first([*gate.findings, *findings]))


def cell_table(manifest: Manifest, published: Mapping[str, str] | None) -> list[tuple[str, ...]]:
    """With its heading. `published` says for each cell what became of its files."""
    shared = {cell.id for cell in manifest.plan.cells if cell.abi != "cpython"}
    never_uploaded = {cell.id for cell in manifest.plan.cells if kind_named(cell.kind).ecosystem is None}
    heading = ("cell", "built by", "checked", "run")
    rows: list[tuple[str, ...]] = [heading if published is None else (*heading, "published")]
    for cell in (cell for cell in manifest.cells if cell.status != "not selected"):
        row = (cell.id, _built(cell), _checked(manifest, cell), tally(cell.smoke, cell.id in shared))
        otherwise = "-" if cell.id in never_uploaded else "no"
        rows.append(row if published is None else (*row, published.get(cell.id, otherwise)))
    return rows


def _built(cell: CellRecord) -> str:
    if cell.status != "built":
        return cell.status
    return f"{cell.builder} (cached)" if cell.cached else str(cell.builder)


def _checked(manifest: Manifest, cell: CellRecord) -> str:
    if cell.status != "built" or manifest.gate is None:
        return "-"
    names = {Path(record.name).name for record in manifest.files if record.cell == cell.id}
    found = Counter(finding.severity for finding in manifest.gate.findings if finding.artifact in names)
    if found["error"]:
        return "FAILED"
    return f"passed, {plural(found['warning'], 'warning')}" if found["warning"] else "passed"


def _artifact_of(manifest: Manifest, cell_id: str) -> str:
    return next((file.name for file in manifest.files if file.cell == cell_id), cell_id)


def _logs(folder: Path, manifest: Manifest) -> dict[tuple[str, str], str]:
    paths = {
        (rule, _artifact_of(manifest, cell.id)): f"logs/{cell.id}{suffix}"
        for cell in manifest.cells
        for rule, suffix in (("build", ".log"), ("smoke", ".smoke.log"), ("trial", ".trial.log"))
    }
    return {failure: path for failure, path in paths.items() if (folder / path).is_file()}


def _findings(manifest: Manifest, required: Collection[str]) -> Iterator[Finding]:
    cells = {cell.id: cell for cell in manifest.expanded().cells}
    for record in manifest.cells:
        cell = cells[record.id]
        base = Finding(
            "error", _artifact_of(manifest, cell.id), None, "", "", variant=cell.variant, platform=cell.platform
        )
        if record.status == "failed":
            fix = "read the cell's log, under logs/"
            yield replace(base, rule="build", message="The build failed.", fix=fix, detail=record.reason)
        elif record.status == "not built":
            yield replace(
                base,
                rule="build",
                severity="error" if cell.id in required else "note",
                message=f"It was not built: {record.reason}",
                fix="`shipway doctor` says what to install",
            )
        for result in record.smoke_tests:
            if result.status == "failed":
                detail, fix = f"{result.command}: {result.reason}", "read the cell's smoke log, under logs/"
                yield replace(base, rule="smoke", message="A smoke test failed.", fix=fix, detail=detail)
            elif result.status == "not run":
                message, fix = f"A smoke test was not run: {result.reason}", "run `shipway smoke` where it can run"
                yield replace(base, rule="smoke", severity="note", message=message, fix=fix, detail=result.command)
