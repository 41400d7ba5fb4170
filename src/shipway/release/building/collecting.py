"""Merge what several machines built."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from shipway import files
from shipway.errors import BuildError, NothingToDoError, UsageError
from shipway.inspect.facts import Artifact
from shipway.pipeline.kinds import MANIFEST
from shipway.release import output
from shipway.release.cell_result import Built, with_earlier_failures
from shipway.release.manifest import Manifest, read_manifest
from shipway.rules.gate import GateOptions


def why_not_same_release(one: Manifest, other: Manifest) -> str | None:
    """Return how two manifests differ in revision, plan or source files, or None if they are of the same release."""
    if one.source.revision != other.source.revision:
        return f"another source revision ({one.source.revision} against {other.source.revision})"
    if (one.pipeline, one.expanded().cells) != (other.pipeline, other.expanded().cells):
        return "another plan: the pipeline, the project's settings or shipway's version differ"
    if one.source.digest == other.source.digest:
        return None
    if one.source.revision is None or one.source.dirty or other.source.dirty:
        return "other source files"
    # A build's patterns can pick up any file. Without such files, two checkouts differ only in git's conversions.
    ours, theirs = set(one.source.untracked), set(other.source.untracked)
    if untracked := ours ^ theirs or ours:
        return f"other source files. Commit, ignore or remove what git does not track: {', '.join(sorted(untracked))}"
    return None


def find_builds(paths: Sequence[Path]) -> list[Path]:
    """Return the output folders among these paths and their direct subfolders, where downloaded CI artifacts lie."""
    folders = []
    for path in paths:
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder")
        folders += [path] if (path / MANIFEST).exists() else sorted(file.parent for file in path.glob(f"*/{MANIFEST}"))
    if not folders:
        raise NothingToDoError(f"nothing to collect: no {MANIFEST} is in {', '.join(map(str, paths))}")
    return list({folder.resolve(): folder for folder in folders}.values())


def foreign_folders(paths: Sequence[Path], output: Path) -> list[Path]:
    """Return these folders and their direct subfolders, or nothing if shipway has built any of them."""
    if any(path.resolve() == output.resolve() for path in paths) and not (output / MANIFEST).exists():
        raise UsageError("the output folder cannot be one of those that are collected. Name another with --output")
    inside = (
        folder for path in paths for folder in sorted(path.glob("[!.]*/")) if folder.resolve() != output.resolve()
    )
    folders = [*paths, *inside]
    return folders if all(folder.is_dir() and not (folder / MANIFEST).exists() for folder in folders) else []


def read_builds(paths: Sequence[Path], reference: Manifest, reference_name: str) -> dict[str, Built]:
    """Return the results of the cells in these output folders, by cell id.

    Raise BuildError if a folder is of another release than `reference`, or if a file is doubled or altered.
    """
    cells: dict[str, Built] = {}
    homes: dict[str, Path] = {}
    faults = []
    for folder in find_builds(paths):
        manifest = read_manifest(folder)
        if difference := why_not_same_release(manifest, reference):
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


def wheels_in(paths: Sequence[Path]) -> tuple[Path, ...]:
    return tuple(
        (folder / f.name).resolve()
        for folder in find_builds(paths)
        for f in read_manifest(folder).files
        if f.kind == "wheel"
    )


def builds_to_collect(paths: Sequence[Path], folder: Path) -> list[Path]:
    """Return the output folders to merge into `folder`. Raise UsageError if `folder` is itself given as an input."""
    builds = [build for build in find_builds(paths) if build.resolve() != folder.resolve()]
    if not builds or any(path.resolve() == folder.resolve() and (path / MANIFEST).exists() for path in paths):
        raise UsageError("the output folder cannot be one of those that are collected")
    return builds


def collect(
    builds: Sequence[Path], folder: Path, smoke_results: Sequence[Path], previous: Sequence[Artifact] = ()
) -> output.Packages:
    """Merge several output folders into `folder`, run the gate on it, and return the result.

    The manifests in the `smoke_results` folders hold further smoke test and trial results for the same files.
    """
    first = read_manifest(builds[0])
    cells = read_builds(builds, first, str(builds[0]))
    failed_elsewhere = []
    for other in find_builds(smoke_results) if smoke_results else ():
        cells = _with_smoke_results(cells, other)
        if read_manifest(other).trial_errors():
            failed_elsewhere.append(other)
    cells = with_earlier_failures(output.earlier_manifest(folder), cells, first.pipeline.settings.chosen_trials)
    packages = output.fill(folder, first, [cells[cell.id] for cell in first.cells])
    # The report links to the log of a failure, so that log comes last and replaces a passing run's.
    for build in (*builds, *failed_elsewhere):
        for log in build.glob("logs/*.log"):
            files.copy(log, folder / "logs" / log.name)
    return output.run_gate(packages, GateOptions(sees_symbols=True, previous=previous), whole=True)


def _with_smoke_results(cells: Mapping[str, Built], folder: Path) -> dict[str, Built]:
    result = dict(cells)
    other = read_manifest(folder)
    for cell in other.cells:
        if cell.status != "built" or cell.id not in cells or cells[cell.id].record.status != "built":
            continue
        if Built.of(other, cell.id, folder).hashes != cells[cell.id].hashes:
            raise BuildError(f"the smoke results in {folder} are for another build of {cell.id}")
        result[cell.id] = cells[cell.id].with_results(cell.results)
    return result
