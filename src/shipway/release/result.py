"""What a command comes to: its report and its exit status."""

from collections.abc import Collection
from dataclasses import dataclass

from shipway.release.output import Packages
from shipway.release.reporting import write_report
from shipway.rules.gate import GateOptions, Outcome

PASSED, FAILED, NOTHING_DONE, UNCONFIRMED = 0, 1, 3, 4


@dataclass(frozen=True)
class Result:
    packages: Packages
    status: int
    report: Outcome | None
    """The gate's findings, with those of building and of the trials."""
    published: dict[str, str]
    """What became of each cell's package, by cell id."""


def exit_status(packages: Packages, required: Collection[str], with_trials: bool = True) -> int:
    """Return the exit status that the packages have earned. A `required` cell also fails if it was not built."""
    manifest = packages.manifest
    failed = any(cell.status == "failed" or (cell.id in required and cell.status != "built") for cell in manifest.cells)
    if failed or not packages.passed_the_gate or (with_trials and manifest.trial_errors()):
        return FAILED
    if packages.receipt and packages.receipt.is_unconfirmed:
        return UNCONFIRMED
    return PASSED if manifest.files else NOTHING_DONE


def is_ready_for_trials(packages: Packages, required: Collection[str], is_prebuilt: bool) -> bool:
    """Return whether the packages are worth trying. A test that failed on another machine is not overruled."""
    has_failed = is_prebuilt and any(not error.unknown for error in packages.manifest.trial_errors())
    return not has_failed and exit_status(packages, required, with_trials=False) == PASSED


def concluded(packages: Packages, required: Collection[str] = ()) -> Result:
    """Write the HTML report of a command that uploads nothing, and return its result. A receipt is a rehearsal's.

    If an earlier command ran the gate, a folder that passed is judged again, and the report of any other stays.
    """
    manifest = packages.manifest
    status = exit_status(packages, required)
    states = packages.receipt.by_cell() if packages.receipt and status == PASSED else {}
    published = {cell: f"{state} (rehearsal)" for cell, state in states.items()}
    gate = packages.gate
    if gate is None and packages.passed_the_gate:
        gate = packages.judge(GateOptions(sees_symbols=manifest.complete))
    report = write_report(packages.folder, manifest, gate, required, published) if gate else None
    return Result(packages, status, report, published)
