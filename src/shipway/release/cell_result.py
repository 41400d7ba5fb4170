"""A cell's result, and where its files are now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from shipway.pipeline.kinds import kind_named
from shipway.release.manifest import CellRecord, FileRecord, Manifest
from shipway.rules.trial_results import SMOKE, Status, TrialResult


@dataclass(frozen=True)
class Built:
    record: CellRecord
    files: list[FileRecord] = field(default_factory=list)
    paths: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Manifest, cell_id: str, folder: Path) -> Self:
        """Return a cell's result as a manifest records it, with paths in the output folder `folder`."""
        own = [record for record in manifest.files if record.cell == cell_id]
        return cls(manifest.cell(cell_id), own, {record.name: folder / record.name for record in own})

    @property
    def package(self) -> Path:
        """Return the path of the cell's main package, as opposed to its symbols or signatures."""
        return next(self.paths[record.name] for record in self.files if kind_named(record.kind).fills_a_cell)

    @property
    def hashes(self) -> set[str]:
        return {record.sha256 for record in self.files}

    def with_results(self, results: list[TrialResult]) -> Self:
        return replace(self, record=self.record.with_results(results))


def with_earlier_failures(
    earlier: Manifest | None, cells: Mapping[str, Built], trials: Sequence[str]
) -> dict[str, Built]:
    """Return the cells with the failures that the earlier manifest records for the same bytes.

    Bringing the same bytes into a folder again does not undo a smoke test, or one of `trials`, that failed there.
    """
    result = dict(cells)
    for record in earlier.cells if earlier else ():
        failed = [r for r in record.results if r.status == Status.FAILED and r.trial in (SMOKE, *trials)]
        if earlier and record.id in cells and Built.of(earlier, record.id, Path()).hashes == cells[record.id].hashes:
            result[record.id] = result[record.id].with_results(failed)
    return result
