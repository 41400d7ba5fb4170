"""A cell's result, and where its files are now."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from shipway.pipeline.kinds import kind_named
from shipway.release.manifest import CellRecord, FileRecord, Manifest
from shipway.smoke.results import SmokeResult


@dataclass(frozen=True)
class Built:
    record: CellRecord
    files: list[FileRecord] = field(default_factory=list)
    paths: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Manifest, cell_id: str, folder: Path) -> Self:
        own = [record for record in manifest.files if record.cell == cell_id]
        return cls(manifest.cell(cell_id), own, {record.name: folder / record.name for record in own})

    @property
    def package(self) -> Path:
        return next(self.paths[record.name] for record in self.files if kind_named(record.kind).fills_a_cell)

    @property
    def hashes(self) -> set[str]:
        return {record.sha256 for record in self.files}

    def with_smoke(self, results: list[SmokeResult]) -> Self:
        return replace(self, record=self.record.with_smoke(results))


def with_earlier_failures(earlier: Manifest | None, cells: Mapping[str, Built]) -> dict[str, Built]:
    """Bringing the same bytes into a folder again does not undo a smoke test that failed there."""
    result = dict(cells)
    if earlier is None:
        return result
    for cell_id, failure in earlier.failed_smoke_tests():
        if cell_id in cells and Built.of(earlier, cell_id, Path()).hashes == cells[cell_id].hashes:
            result[cell_id] = result[cell_id].with_smoke([failure])
    return result


def recording(manifest: Manifest, cells: list[Built]) -> Manifest:
    """The manifest with these cells and their files, before the gate has seen them."""
    return manifest.model_copy(
        update={
            "cells": [built.record for built in cells],
            "files": [record for built in cells for record in built.files],
            "complete": all(built.record.status == "built" for built in cells),
            "gate": None,
        }
    )


def paths_of(cells: list[Built]) -> dict[str, Path]:
    return {name: path for built in cells for name, path in built.paths.items()}
