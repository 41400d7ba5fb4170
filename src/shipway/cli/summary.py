"""How a build ends: what went wrong, the gate's report, and one table of the cells."""

import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shipway.build.output import REPORT, strangers
from shipway.cli.options import Format, print_json, table
from shipway.manifest import FILE_NAME, CellRecord, Manifest
from shipway.printable import printable_lines
from shipway.report import text
from shipway.report.grouping import plural
from shipway.rules.gate import Outcome
from shipway.smoke.cases import tally, unused_tests


def show(
    manifest: Manifest,
    outcome: Outcome | None,
    folder: Path,
    format: Format,
    status: int,
    published: Mapping[str, str] | None = None,
    extra: Mapping[str, Any] | None = None,
) -> None:
    """`published` says for each cell what became of its files."""
    if format == Format.JSON:
        print_json({"schema": 1, "ok": status == 0} | manifest.model_dump(mode="json") | dict(extra or {}))
        return
    for paragraph in _troubles(manifest, folder):
        print(printable_lines(paragraph), end="\n\n")
    if outcome and manifest.files and outcome.exit_status != 3:
        print(text.render(outcome, subject="gate "))
    shown = [cell for cell in manifest.cells if cell.status != "not selected"]
    rows = [("cell", "built by", "checked", "run", *["published"] * (published is not None))]
    for cell in shown:
        row = (cell.id, _built(cell), _checked(manifest, cell), tally(cell.smoke))
        rows.append(row if published is None else (*row, published.get(cell.id, "no")))
    print(table(rows), end="\n\n")
    absent = sum(cell.status != "built" for cell in manifest.cells)
    if absent:
        print(f"Incomplete, so it cannot be published: {absent} of {len(manifest.cells)} cells are not built.")
    print(printable_lines(f"{folder} holds {plural(len(manifest.files), 'file')}, {FILE_NAME} and {REPORT}."))


def _troubles(manifest: Manifest, folder: Path) -> list[str]:
    paragraphs = []
    together: dict[tuple[str, str], list[str]] = {}
    for cell in manifest.cells:
        if cell.status == "failed":
            paragraphs.append(f"failed: {cell.id}: {cell.reason}\n  The whole log is {folder / 'logs' / cell.id}.log")
        for result in cell.smoke:
            if result.status == "failed":
                paragraphs.append(f"smoke test failed: {cell.id}: {result.command}\n{result.reason}")
        remarks = [("not built", str(cell.reason))] * (cell.status == "not built")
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
    return f"{cell.builder}{' (cached)' * cell.cached}" if cell.status == "built" else cell.status


def _checked(manifest: Manifest, cell: CellRecord) -> str:
    if cell.status != "built" or manifest.gate is None:
        return "-"
    names = {Path(record.name).name for record in manifest.files if record.cell == cell.id}
    found = Counter(finding["severity"] for finding in manifest.gate.findings if finding["artifact"] in names)
    if found["error"]:
        return "FAILED"
    return f"passed, {plural(found['warning'], 'warning')}" if found["warning"] else "passed"
