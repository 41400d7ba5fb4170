"""report.html for a whole run: the gate's findings, and what building and smoke tests came to."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from shipway import files
from shipway.release import output
from shipway.release.manifest import Manifest
from shipway.release.own_files import report_file
from shipway.report import render
from shipway.rules.gate import Outcome, most_severe_first
from shipway.rules.rule import Finding


def write_report(folder: Path, manifest: Manifest, gate: Outcome | None, required: Collection[str]) -> Outcome | None:
    """`gate` is None if an earlier command ran it. `required` are the cells that have to be built."""
    if gate is None:
        if not (manifest.gate and manifest.gate.ok):
            return None
        gate = output.judge_folder(folder, manifest, whole=manifest.complete, sees_symbols=manifest.complete)
    outcome = replace(gate, findings=most_severe_first([*gate.findings, *_findings(manifest, required)]))
    files.write_text(report_file(folder), render(outcome, "html"))
    return outcome


def _findings(manifest: Manifest, required: Collection[str]) -> Iterator[Finding]:
    cells = {cell.id: cell for cell in manifest.expanded().cells}
    for record in manifest.cells:
        cell = cells[record.id]
        package = next((file.name for file in manifest.files if file.cell == cell.id), cell.id)
        base = Finding("error", package, None, "", "", variant=cell.variant, platform=cell.platform)
        if record.status == "failed":
            fix = "read the cell's log, under logs/"
            yield replace(base, rule="build", message="The build failed.", fix=fix, detail=record.reason)
        elif record.status == "not built":
            yield replace(
                base,
                rule="build",
                severity="error" if cell.id in required else "warning",
                message=f"It was not built: {record.reason}",
                fix="`shipway doctor` says what to install",
            )
        for result in record.smoke:
            if result.status == "failed":
                detail, fix = f"{result.command}: {result.reason}", "read the cell's smoke log, under logs/"
                yield replace(base, rule="smoke", message="A smoke test failed.", fix=fix, detail=detail)
            elif result.status == "not run":
                message, fix = f"A smoke test was not run: {result.reason}", "run `shipway smoke` where it can run"
                yield replace(base, rule="smoke", severity="warning", message=message, fix=fix, detail=result.command)
