"""Merge what several machines built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from shipway import files
from shipway.build import cache, output
from shipway.build.processes import Log, Processes
from shipway.errors import BuildError, NothingToDoError, UsageError
from shipway.manifest import FILE_NAME, CellRecord, FileRecord, Manifest, read_manifest
from shipway.rules.gate import Outcome


@dataclass
class Built:
    """One cell's result, and where its files are now."""

    record: CellRecord
    files: list[FileRecord] = field(default_factory=list)
    paths: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def of(cls, manifest: Manifest, cell_id: str, folder: Path) -> Self:
        own = [record for record in manifest.files if record.cell == cell_id]
        return cls(manifest.cell(cell_id), own, {record.name: folder / record.name for record in own})

    @property
    def package(self) -> Path:
        return next(self.paths[record.name] for record in self.files if record.kind in ("wheel", "nuget", "sdist"))

    @property
    def hashes(self) -> set[str]:
        return {record.sha256 for record in self.files}


def same_release(one: Manifest, other: Manifest) -> str | None:
    """What differs, if the two are not parts of one release."""
    if one.source.revision != other.source.revision:
        return f"another source revision ({one.source.revision} against {other.source.revision})"
    if one.pipeline != other.pipeline:
        return "another plan: the pipeline or the project's settings differ"
    if one.source.digest == other.source.digest:
        return None
    if one.source.revision is None or one.source.dirty or other.source.dirty:
        return "other source files"
    # A build's patterns can pick up any file. Without such files, two checkouts differ only in git's conversions.
    ours, theirs = set(one.source.untracked), set(other.source.untracked)
    if untracked := ours ^ theirs or ours:
        return f"other source files. Commit, ignore or remove what git does not track: {', '.join(sorted(untracked))}"
    return None


def keep_failures(earlier: Manifest | None, cells: Mapping[str, Built]) -> None:
    """Bringing the same bytes into a folder again does not undo a smoke test that failed there."""
    if earlier is None:
        return
    for cell_id, result in earlier.failed_smoke_tests():
        if cell_id in cells and Built.of(earlier, cell_id, Path()).hashes == cells[cell_id].hashes:
            cells[cell_id].record.merge_smoke([result])


def find_builds(paths: Sequence[Path]) -> list[Path]:
    """Each path is an output folder, or holds some, as downloaded CI artifacts do."""
    folders = []
    for path in paths:
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder")
        folders += (
            [path] if (path / FILE_NAME).exists() else sorted(file.parent for file in path.glob(f"*/{FILE_NAME}"))
        )
    if not folders:
        raise NothingToDoError(f"nothing to collect: no {FILE_NAME} is in {', '.join(map(str, paths))}")
    return list({folder.resolve(): folder for folder in folders}.values())


def read_builds(paths: Sequence[Path], reference: Manifest, reference_name: str) -> dict[str, Built]:
    """The cells in these folders. Refuses another release, and a doubled or altered file."""
    cells: dict[str, Built] = {}
    homes: dict[str, Path] = {}
    faults = []
    for folder in find_builds(paths):
        manifest = read_manifest(folder)
        if difference := same_release(manifest, reference):
            faults.append(f"compared with {reference_name}, {folder} was built from {difference}")
            continue
        faults += manifest.altered_files(folder)
        for record in manifest.files:
            if (home := homes.setdefault(record.name, folder)) != folder:
                faults.append(f"{record.name} is doubled: it is in both {home} and {folder}")
        for cell in manifest.cells:
            known = cells.get(cell.id)
            if known and known.record.status == cell.status == "built":
                faults.append(f"the cell {cell.id} is doubled: {folder} has it too")
            elif known is None or cell.status == "built" or known.record.status == "not selected":
                cells[cell.id] = Built.of(manifest, cell.id, folder)
    if faults:
        raise BuildError("\n  ".join(["these builds cannot be merged:", *faults]))
    return cells


def collect(paths: Sequence[Path], folder: Path, smoke_results: Sequence[Path] = ()) -> tuple[Manifest, Outcome]:
    """`smoke_results` are folders whose manifests hold further smoke results for the same files."""
    builds = [build for build in find_builds(paths) if build.resolve() != folder.resolve()]
    if not builds or any(path.resolve() == folder.resolve() and (path / FILE_NAME).exists() for path in paths):
        raise UsageError("the output folder cannot be one of those that are collected")
    manifest = read_manifest(builds[0])
    cells = read_builds(builds, manifest, str(builds[0]))
    for other in find_builds(smoke_results) if smoke_results else ():
        _add_smoke_results(cells, read_manifest(other), other)
    manifest.cells = [cells[cell.id].record for cell in manifest.cells]
    manifest.files = [record for cell in manifest.cells for record in cells[cell.id].files]
    manifest.complete, manifest.gate = all(cell.status == "built" for cell in manifest.cells), None
    with cache.locked(f"another run in {folder.resolve()}", Log(Processes())):
        keep_failures(output.earlier_manifest(folder), cells)
        output.fill(folder, manifest, {name: path for built in cells.values() for name, path in built.paths.items()})
        for log in (log for build in builds for log in build.glob("logs/*.log")):
            files.copy(log, folder / "logs" / log.name)
        return manifest, output.run_gate(folder, manifest, whole=True)


def _add_smoke_results(cells: dict[str, Built], other: Manifest, folder: Path) -> None:
    for cell in other.cells:
        if cell.status != "built" or cell.id not in cells or cells[cell.id].record.status != "built":
            continue
        if Built.of(other, cell.id, folder).hashes != cells[cell.id].hashes:
            raise BuildError(f"the smoke results in {folder} are for another build of {cell.id}")
        cells[cell.id].record.merge_smoke(cell.smoke)
