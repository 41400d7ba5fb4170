"""How a build ends: what went wrong, the gate's report, and one table of the cells."""

import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shipway.cli.options import Format, print_json, table
from shipway.pipeline.kinds import MANIFEST
from shipway.printable import printable_lines
from shipway.release.flow import PASSED, Result
from shipway.release.manifest import CellRecord, Manifest
from shipway.release.output import strangers
from shipway.release.own_files import report_file
from shipway.report import text
from shipway.smoke.cases import tally, unused_tests
from shipway.wording import plural


def show(result: Result, folder: Path, format: Format) -> None:
    if format == Format.JSON:
        print_json(_document(result))
    else:
        _print(result, folder, None)


def show_release(result: Result, folder: Path, format: Format, dry_run: bool) -> None:
    receipt = result.receipt
    if format == Format.JSON:
        print_json(_document(result) | {"dry_run": dry_run, "published": receipt.to_json() if receipt else []})
    else:
        states = receipt.by_cell() if receipt else {}
        _print(result, folder, {cell: f"{state} (rehearsal)" if dry_run else state for cell, state in states.items()})


def _document(result: Result) -> dict[str, Any]:
    return {"schema": 1, "ok": result.status == PASSED} | result.manifest.model_dump(mode="json")


def _print(result: Result, folder: Path, published: Mapping[str, str] | None) -> None:
    """`published` says for each cell what became of its files."""
    manifest, outcome = result.manifest, result.gate
    for paragraph in _troubles(manifest, folder):
        print(printable_lines(paragraph), end="\n\n")
    if outcome and manifest.files and outcome.exit_status != 3:
        print(text.render(outcome, subject="gate "))
    shared = {cell.id for cell in manifest.plan.cells if cell.abi != "cpython"}
    shown = [cell for cell in manifest.cells if cell.status != "not selected"]
    heading = ("cell", "built by", "checked", "run")
    rows: list[tuple[str, ...]] = [heading if published is None else (*heading, "published")]
    for cell in shown:
        row = (cell.id, _built(cell), _checked(manifest, cell), tally(cell.smoke, cell.id in shared))
        rows.append(row if published is None else (*row, published.get(cell.id, "no")))
    print(table(rows), end="\n\n")
    absent = sum(cell.status != "built" for cell in manifest.cells)
    if absent:
        print(f"Incomplete, so it cannot be published: {absent} of {len(manifest.cells)} cells are not built.")
    print(
        printable_lines(
            f"{folder} holds {plural(len(manifest.files), 'file')}, {MANIFEST} and {report_file(folder).name}."
        )
    )


def _troubles(manifest: Manifest, folder: Path) -> list[str]:
    paragraphs = []
    together: dict[tuple[str, str], list[str]] = {}
    for cell in manifest.cells:
        if cell.status == "failed":
            paragraphs.append(f"failed: {cell.id}: {cell.reason}\n  The whole log is {folder / 'logs' / cell.id}.log")
        for result in cell.smoke:
            if result.status == "failed":
                paragraphs.append(f"smoke test failed: {cell.id}: {result.command}\n{result.reason}")
        remarks = [("not built", str(cell.reason))] if cell.status == "not built" else []
        remarks += [("note", note) for note in cell.notes]
        remarks += [("not run", str(result.reason)) for result in cell.smoke if result.status == "not run"]
        for remark in dict.fromkeys(remarks):
            together.setdefault(remark, []).append(cell.id)
    paragraphs += [f"{label}: {', '.join(cells)}\n  {remark}" for (label, remark), cells in together.items()]
    for test in unused_tests(manifest.expanded()):
        paragraphs.append(f"note: this smoke test applies to no cell: {test.dotnet or shlex.join(test.run or ())}")
    if others := strangers(folder, manifest):
        paragraphs.append(f"note: not of this build, and neither checked nor published: {', '.join(others)}")
    return paragraphs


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
