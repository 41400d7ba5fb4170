"""How a build ends: what went wrong, the gate's report, and one table of the cells."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shipway.cli.options import Format, print_json
from shipway.pipeline.kinds import MANIFEST
from shipway.printable import printable_lines
from shipway.release.flow import PASSED, Result, publication_states
from shipway.release.manifest import Manifest
from shipway.release.output import strangers
from shipway.release.own_files import report_file
from shipway.release.reporting import cell_table
from shipway.report import text
from shipway.smoke.cases import unused_tests
from shipway.tables import table
from shipway.wording import plural


def show(result: Result, folder: Path, format: Format) -> None:
    if format == Format.JSON:
        print_json(_document(result))
    else:
        _print(result, folder, None)


def show_release(result: Result, folder: Path, format: Format, dry_run: bool) -> None:
    from shipway.release.install_lines import install_lines

    receipt = result.receipt
    lines = install_lines(result.manifest) if receipt and result.status == PASSED else []
    if format == Format.JSON:
        print_json(
            _document(result)
            | {"dry_run": dry_run, "published": receipt.to_json() if receipt else [], "install": lines}
        )
    else:
        _print(result, folder, publication_states(receipt, dry_run))
        if lines:
            print(printable_lines("\n  ".join(["\nUsers will type:", *lines])))


def _document(result: Result) -> dict[str, Any]:
    return {"schema": 1, "ok": result.status == PASSED} | result.manifest.model_dump(mode="json")


def _print(result: Result, folder: Path, published: Mapping[str, str] | None) -> None:
    """`published` says for each cell what became of its files."""
    manifest, outcome = result.manifest, result.gate
    for paragraph in _troubles(manifest, folder):
        print(printable_lines(paragraph), end="\n\n")
    if outcome and manifest.files and outcome.exit_status != 3:
        print(text.render(outcome, subject="gate "))
    print(table(cell_table(manifest, published)), end="\n\n")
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
