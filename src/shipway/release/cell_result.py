"""A cell's result, and where its files are now."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from shipway.pipeline.cells import Cell
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.pins import Pin
from shipway.release.manifest import CellRecord, FileRecord, Manifest
from shipway.rules.trial_results import Trial
from shipway.smoke.results import SmokeResult


@dataclass(frozen=True)
class Built:
    """A cell's result: its record, its files' records, and the path of each file by name."""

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
        """Return the SHA-256 of each of the cell's files."""
        return {record.sha256 for record in self.files}

    def with_results(self, smoke: list[SmokeResult], trials: list[Trial]) -> Self:
        """Return a copy with these smoke test and trial results merged into its record."""
        return replace(self, record=self.record.with_smoke(smoke).with_trials(trials))


def siblings_of(manifest: Manifest, cell: Cell, folder: Path) -> tuple[Path, ...]:
    """Return the release's other packages that can be installed beside a cell's."""
    beside = (other for other in manifest.built_cells() if other.kind == cell.kind and other.name != cell.name)
    fitting = (
        other for other in beside if other.traits.is_restored_by_dotnet or other.platform in (None, cell.platform)
    )
    return tuple(Built.of(manifest, other.id, folder).package.resolve() for other in fitting)


def pins_of(manifest: Manifest, cell: Cell, pipeline: Pipeline) -> tuple[Pin, ...]:
    """Return a wheel's `build-against` dependencies, pinned to the exact versions that the manifest records."""
    tools = next((record.tools for record in manifest.files if record.cell == cell.id), {})
    project = pipeline.of_variant(cell.variant).project_folder
    pins = pipeline.release.built_against(cell.variant) if cell.traits.is_installed_by_pip else ()
    return tuple(
        replace(pin, version=tools.get(pin.name, pin.version), is_exact=pin.name in tools).located(project)
        for pin in pins
    )


def with_earlier_failures(
    earlier: Manifest | None, cells: Mapping[str, Built], trials: Sequence[str]
) -> dict[str, Built]:
    """Return the cells with the failures that the earlier manifest records for the same bytes.

    Bringing the same bytes into a folder again does not undo a smoke test, or one of `trials`, that failed there.
    """
    result = dict(cells)
    for record in earlier.cells if earlier else ():
        smoke = [test for test in record.smoke_tests if test.status == "failed"]
        failed = [trial for trial in record.trials if trial.status == "failed" and trial.trial in trials]
        if earlier and record.id in cells and Built.of(earlier, record.id, Path()).hashes == cells[record.id].hashes:
            result[record.id] = result[record.id].with_results(smoke, failed)
    return result


def recording(manifest: Manifest, cells: list[Built]) -> Manifest:
    """Return a copy of the manifest that records these cells and their files, and has no result of the gate yet."""
    return manifest.model_copy(
        update={
            "cells": [built.record for built in cells],
            "files": [record for built in cells for record in built.files],
            "complete": all(built.record.status == "built" for built in cells),
            "gate": None,
        }
    )


def paths_of(cells: list[Built]) -> dict[str, Path]:
    """Return the present path of each of these cells' files, keyed by its name in the output folder."""
    return {name: path for built in cells for name, path in built.paths.items()}
