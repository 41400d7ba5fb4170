"""The summary at the end of a build: what went wrong, the gate's report, and one table of the cells."""

import shlex
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from shipway.cli.messages import print_json
from shipway.host.tool_output import first_compiler_error
from shipway.pipeline.cells.building import needs_staging
from shipway.pipeline.flags import join
from shipway.pipeline.kinds import MANIFEST
from shipway.pipeline.smoke_cases import unused_tests
from shipway.release.manifest import Manifest
from shipway.release.output import unrecorded_packages
from shipway.release.own_files import report_file
from shipway.release.reporting import cell_table
from shipway.release.result import PASSED, Result
from shipway.report import text
from shipway.report.json import benchmark_rows
from shipway.report.trials import timing_table, trial_table
from shipway.rules.trial_results import Obstacle, Status
from shipway.terminal import printable_lines, table
from shipway.wording import plural


def show(result: Result, folder: Path, format: str, shell: Sequence[str] = ()) -> None:
    """Print the result of `build`, `collect` or `smoke`, as text or as JSON."""
    if format == "json":
        print_json(_document(result))
    else:
        _print(result, folder, None, shell)


def show_release(result: Result, folder: Path, format: str, dry_run: bool, shell: Sequence[str]) -> None:
    """Print the result of `release`, as text or as JSON, with the upload states and the `pip install` commands."""
    from shipway.release.publishing.install_lines import UNKNOWN_ADDRESS, install_lines

    receipt = result.packages.receipt
    lines = (
        install_lines(result.packages.manifest, None if dry_run else receipt.routes)
        if receipt and result.status == PASSED
        else []
    )
    if format == "json":
        print_json(
            _document(result)
            | {"dry_run": dry_run, "published": receipt.to_json() if receipt else [], "install": lines}
            | {"choices": result.packages.choices[1:]}
        )
    else:
        _print(result, folder, result.published, shell)
        if result.packages.choices:
            print(f"\n{table(list(result.packages.choices))}")
        if lines:
            print(printable_lines("\n  ".join(["\nUsers will type:", *lines])))
        if any(UNKNOWN_ADDRESS in line for line in lines):
            print(
                f'{UNKNOWN_ADDRESS} stands for the URL at which you serve the index. State it as "publish.pypi.index".'
            )


def _document(result: Result) -> dict[str, Any]:
    manifest = result.packages.manifest
    own = {"schema": 1, "ok": result.status == PASSED, "benchmarks": benchmark_rows(manifest.judged_trials())}
    return own | manifest.model_dump(mode="json")


def _print(result: Result, folder: Path, published: Mapping[str, str] | None, shell: Sequence[str]) -> None:
    """Print a result as text: the failures, the findings of the gate and the trials, and the table of cells.

    The mapping `published` says for each cell what became of its files, and `shell` is the command that enters a failed
    cell.
    """
    manifest = result.packages.manifest
    print_findings(result, folder, shell)
    print(table(cell_table(manifest, published)), end="\n\n")
    absent = sum(cell.status != "built" for cell in manifest.cells)
    if absent:
        print(f"Incomplete, so it cannot be published: {absent} of {len(manifest.cells)} cells are not built.")
    print(
        printable_lines(
            f"{folder} holds {plural(len(manifest.files), 'file')}, {MANIFEST} and {report_file(folder).name}."
        )
    )


def print_findings(result: Result, folder: Path, shell: Sequence[str] = ()) -> None:
    manifest = result.packages.manifest
    outcome = result.packages.gate
    for paragraph in (*_failures(manifest, folder, shell), *_troubles(manifest, folder)):
        print(printable_lines(paragraph), end="\n\n")
    has_failed = any(cell.status == "failed" for cell in manifest.cells)
    if outcome and manifest.files and outcome.exit_status != 3:
        print(text.render(outcome, subject="on the cells that were built, the gate " if has_failed else "gate "))
    _print_trials(manifest)


def _print_trials(manifest: Manifest) -> None:
    """Print the trials' errors, warnings and waived findings, and their table. The notes are in the report."""
    tried = manifest.judged_trials()
    if tried.trials:
        findings = tuple(f for f in tried.findings if f.artifact and (f.severity != "note" or f.waived))
        print(printable_lines("\n".join(text.paragraphs(findings))), end="\n" if findings else "")
    if any(cell.trials for cell in manifest.cells):
        ids = {manifest.package_name(cell.id): cell.id for cell in manifest.cells}
        for rows in filter(None, (trial_table(tried, ids), timing_table(tried))):
            print(textwrap.indent(table(rows), "  "), end="\n\n")


def _failures(manifest: Manifest, folder: Path, shell: Sequence[str]) -> Iterator[str]:
    """Yield a paragraph for each failed cell. It opens with the compiler's first error, whose context is shown once."""
    shown: set[str | None] = {None}
    in_a_shell = {cell.id for cell in manifest.expanded().cells if needs_staging(cell)}
    for cell in (cell for cell in manifest.cells if cell.status == "failed"):
        error = first_compiler_error(str(cell.reason))
        lines = [f"failed: {cell.id}: {error or cell.reason}"]
        if error not in shown:
            lines.append(textwrap.indent(str(cell.reason), "  "))
        shown.add(error)
        lines.append(f"  The whole log is {folder / 'logs' / cell.id}.log")
        if cell.kept:
            lines.append(f"  Its project folder is kept: {cell.kept}")
        if shell and cell.id in in_a_shell:
            lines.append(f"  To debug it: {join('', [*shell, '--cell', cell.id], sys.platform == 'win32')}")
        yield "\n".join(lines)


def _troubles(manifest: Manifest, folder: Path) -> list[str]:
    """Return the summary's paragraphs about everything but failed builds and findings.

    They cover cells that were not built, tests that were not run, and notes.
    """
    paragraphs = []
    together: dict[tuple[str, str], list[str]] = {}
    for cell in manifest.cells:
        remarks = [("not built", str(cell.reason))] if cell.status == "not built" else []
        remarks += [("note", note) for note in cell.notes]
        unrun = (result for result in cell.results if result.is_open and result.obstacle != Obstacle.WENT_WRONG)
        remarks += [(Status.NOT_RUN, str(result.reason)) for result in unrun]
        for remark in dict.fromkeys(remarks):
            together.setdefault(remark, []).append(cell.id)
    by_heading: dict[str, list[str]] = {}
    for (label, words), cells in together.items():
        by_heading.setdefault(f"{label}: {', '.join(cells)}", []).append(words)
    paragraphs += ["\n  ".join([heading, *texts]) for heading, texts in by_heading.items()]
    for test in unused_tests(manifest.expanded()):
        paragraphs.append(f"note: this {test.title} applies to no cell: {test.dotnet or shlex.join(test.run or ())}")
    if others := unrecorded_packages(folder, manifest):
        paragraphs.append(f"note: not of this build, and neither checked nor published: {', '.join(others)}")
    return paragraphs
