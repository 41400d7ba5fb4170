"""What a whole run came to: the table of its cells, and report.html."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from shipway import files
from shipway.pipeline.kinds import kind_named
from shipway.release.manifest import PUBLISHED, CellRecord, Manifest
from shipway.release.own_files import report_file
from shipway.report import html
from shipway.report.trials import verdict_of
from shipway.rules.gate import Outcome, most_severe_first
from shipway.rules.rule import Finding
from shipway.rules.trial_results import SMOKE, Obstacle, Status, TrialResult
from shipway.wording import plural


def write_report(
    folder: Path,
    manifest: Manifest,
    gate: Outcome,
    required: Collection[str] = (),
    published: Mapping[str, str] | None = None,
) -> Outcome:
    """Write report.html, and return the gate's findings together with those of the builds, smoke tests and trials.

    A `required` cell that was not built counts as an error.
    """
    source = manifest.source
    tried = manifest.judged_trials()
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
    """Return the rows of the table that shows how each cell was built, checked and tested, with its heading first.

    If `published` is given, a last column says what became of each cell's files.
    """
    shared = {cell.id for cell in manifest.plan.cells if cell.abi != "cpython"}
    never_uploaded = {cell.id for cell in manifest.plan.cells if kind_named(cell.kind).ecosystem is None}
    tried = manifest.judged_trials()
    heading = ("cell", "built by", "checked", "run", "tried")
    rows: list[tuple[str, ...]] = [heading if published is None else (*heading, "published")]
    for cell in (cell for cell in manifest.cells if cell.status != "not selected"):
        trials = [r for r in tried.trials if r.artifact == manifest.package_name(cell.id) and r.trial != SMOKE]
        verdict = verdict_of(trials, tried).partition(" (")[0]
        row = (cell.id, _built(cell), _checked(manifest, cell), tally(cell.smoke, cell.id in shared), verdict)
        otherwise = "-" if cell.id in never_uploaded else "no"
        rows.append(row if published is None else (*row, published.get(cell.id, otherwise)))
    return rows


def tally(results: Sequence[TrialResult], name_pythons: bool = False) -> str:
    """Summarize the results of smoke tests in a few words, such as "1 FAILED, 2 passed (wine)"."""
    passed = [result for result in results if result.status == Status.PASSED]
    places = dict.fromkeys(str(result.where) for result in passed)
    where = "" if list(places) == ["native"] else f" ({', '.join(places)})"
    if name_pythons and (pythons := dict.fromkeys(python for result in passed for python in result.pythons)):
        where += f" on {', '.join(pythons)}"
    failed = sum(result.status == Status.FAILED or result.obstacle == Obstacle.WENT_WRONG for result in results)
    counts = {"FAILED": failed, f"passed{where}": len(passed), Status.NOT_RUN: len(results) - failed - len(passed)}
    return ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "-"


def _built(cell: CellRecord) -> str:
    if cell.status != "built":
        return cell.status
    if cell.builder == PUBLISHED:
        return "an earlier run"
    return f"{cell.builder} (cached)" if cell.cached else str(cell.builder)


def _checked(manifest: Manifest, cell: CellRecord) -> str:
    own = [record for record in manifest.files if record.cell == cell.id]
    if cell.status != "built" or manifest.gate is None or not any(kind_named(record.kind).inspected for record in own):
        return "-"
    names = {Path(record.name).name for record in own}
    found = Counter(finding.severity for finding in manifest.gate.findings if finding.artifact in names)
    if found["error"]:
        return "FAILED"
    return f"passed, {plural(found['warning'], 'warning')}" if found["warning"] else "passed"


def _logs(folder: Path, manifest: Manifest) -> dict[tuple[str, str], str]:
    """Return the relative path of each log file that exists, keyed by the rule id and the artifact that it explains."""
    paths = {
        (rule, manifest.package_name(cell.id)): f"logs/{cell.id}{suffix}"
        for cell in manifest.cells
        for rule, suffix in (("build", ".log"), ("smoke", ".smoke.log"), ("trial", ".trial.log"))
    }
    return {failure: path for failure, path in paths.items() if (folder / path).is_file()}


def _findings(manifest: Manifest, required: Collection[str]) -> Iterator[Finding]:
    cells = {cell.id: cell for cell in manifest.expanded().cells}
    for record in manifest.cells:
        cell = cells[record.id]
        base = Finding(
            "error", manifest.package_name(cell.id), None, "", "", variant=cell.variant, platform=cell.platform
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
