"""Describe packages that were built elsewhere as the cells of a release, so that the usual stages can take them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name, canonicalize_version

import shipway
from shipway import files
from shipway.errors import NothingToDoError, UsageError
from shipway.inspect.blob import MalformedError
from shipway.inspect.previous import known_by_name
from shipway.machines.installable import Installable, read_installable
from shipway.pipeline.cells import Cell
from shipway.pipeline.kinds import MANIFEST, kind_by_suffix
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.checks import Waiver
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.planning import Plan
from shipway.pipeline.project import NO_PYTHON, Project
from shipway.pipeline.release import Release
from shipway.publish.uploading import refuse
from shipway.release.cell_result import Built
from shipway.release.manifest import ELSEWHERE, CellRecord, FileRecord, Manifest, StoredPlan
from shipway.rules.gate import with_variant
from shipway.rules.release_complete import fills
from shipway.sources.record import Source
from shipway.terminal import say
from shipway.wording import some


@dataclass(frozen=True)
class Foreign:
    planned: Manifest
    cells: list[Built]
    pipeline: Pipeline | None


def read_foreign(
    paths: Sequence[Path], pipeline: Pipeline | None, waivers: Sequence[Waiver], skipped: Collection[str]
) -> Foreign:
    """Read the packages among these files and in these folders, and give each a cell.

    The cells are the pipeline's, and have to be filled. With no pipeline, each package makes its own.
    """
    given = _files_by_name(paths)
    packages = [_read(file) for name, file in given.items() if _is_a_package(name)]
    if not packages:
        raise NothingToDoError(f"no {MANIFEST}, wheel, sdist or NuGet package is in {some(list(map(str, paths)))}")
    _refuse_several_versions(packages)
    release = pipeline.release if pipeline else _implied_release(packages)
    trials = tuple(name for name in release.settings.trials if name not in skipped)
    amended = release.settings.model_copy(update={"waivers": (*release.settings.waivers, *waivers), "trials": trials})
    release = replace(release, settings=amended)
    pipeline = pipeline and replace(pipeline, release=release)
    plan = pipeline.plan if pipeline else _implied_plan(release, packages)
    cells = [_built(plan, cell, own, given) for cell, own in _by_cell(plan, packages)]
    taken = {record.name: record.sha256 for built in cells for record in built.files}
    if others := [name for name in given if name not in taken]:
        if named := [name for name in others if given[name] in paths]:
            raise UsageError(f"{some(named)} is no wheel, sdist or NuGet package, and goes with none that is given")
        say(f"warning: neither checked nor published: {', '.join(others)}")
    manifest = Manifest(
        shipway=shipway.__version__,
        configuration=release.configuration.name,
        source=Source(revision=None, dirty=None, digest=files.digest(taken)),
        pipeline=release.without_secrets(),
        plan=StoredPlan.of(plan),
        cells=[],
        files=[],
    )
    return Foreign(manifest, cells, pipeline)


def _is_a_package(name: str) -> bool:
    kind = kind_by_suffix(name)
    return bool(kind and kind.is_uploaded and kind.fills_a_cell)


def _files_by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Return these files, and those that `FOLDER/*` finds in these folders."""
    found: dict[str, Path] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist")
        # Otherwise naming the files would lead round a failed test, or a Debug configuration.
        if (folder := path if path.is_dir() else path.parent).joinpath(MANIFEST).exists():
            raise UsageError(f"{folder} holds a {MANIFEST}, so it is taken only as a whole. Name that folder alone")
        inside = (file for file in sorted(path.glob("[!.]*")) if not file.is_dir())
        for file in inside if path.is_dir() else [path]:
            first = found.setdefault(file.name, file)
            if first != file and files.sha256(first) != files.sha256(file):
                raise UsageError(f"{first} and {file} have the same name, and other bytes")
    return dict(sorted(found.items()))


def _read(file: Path) -> Installable:
    try:
        return replace(read_installable(file), file=file)
    except MalformedError as error:
        raise UsageError(f"{file} cannot be read: {error}") from None


def _refuse_several_versions(packages: Sequence[Installable]) -> None:
    """Raise UsageError if an earlier build has left its files among these. A NuGet id has only one package."""
    firsts: dict[tuple[bool, str], tuple[str, str]] = {}
    for package in packages:
        is_nuget = package.kind == "nuget"
        name = package.metadata.name.lower() if is_nuget else canonicalize_name(package.metadata.name)
        version = package.file.name if is_nuget else canonicalize_version(package.metadata.version.partition("+")[0])
        first_version, first = firsts.setdefault((is_nuget, name), (version, package.file.name))
        if first_version != version:
            raise UsageError(f"{first} and {package.file.name} are not of one release. Name the files of one version")


def _implied_release(packages: Sequence[Installable]) -> Release:
    """Return a release that has the default settings, and the name of the first Python package or else the first."""
    first = min(packages, key=lambda package: package.kind == "nuget")
    backend = NO_PYTHON if first.kind == "nuget" else "unknown"
    project = Project(first.metadata.name, first.metadata.version, backend, "cpython")
    return Release(Settings.model_validate({"configuration": "Release"}), project, is_implied=True)


def _implied_plan(release: Release, packages: Sequence[Installable]) -> Plan:
    cells = tuple(
        Cell(p.file.name, p.kind, p.metadata.name, release.configuration.name, platform=p.target and p.target.platform)
        for p in packages
    )
    return Plan(release, cells, (), {cell.id: {} for cell in cells})


def _by_cell(plan: Plan, packages: Sequence[Installable]) -> Iterator[tuple[Cell, list[Path]]]:
    """Yield each cell with the packages that fill it. Raise PublishError if a cell or a package is left over."""
    outlines = (known_by_name(p.file.name, p.metadata.name, p.metadata.version) for p in packages)
    left = {p.file: with_variant(outline, plan.release) for p, outline in zip(packages, outlines, strict=True)}
    faults = []
    for cell in plan.cells:
        is_implied = plan.release.is_implied
        own = [f for f, package in left.items() if (f.name == cell.id if is_implied else fills(package, cell, plan))]
        left = {file: package for file, package in left.items() if file not in own}
        if cell.traits.is_uploaded and not own:
            faults.append(f"release-complete: nothing fills the cell {cell.id} ({cell.name})")
        yield cell, own
    refuse([*faults, *(f"release-complete: {file.name} fills no cell of the pipeline" for file in left)])


def _built(plan: Plan, cell: Cell, packages: Sequence[Path], given: dict[str, Path]) -> Built:
    names = [package.name for package in packages]
    stems = [name.removesuffix(str(cell.traits.suffix)) for name in names]
    names += [stem + suffix for stem in stems for suffix in (".snupkg", ".symbols.zip") if stem + suffix in given]
    names += [n for n in given if n.endswith((".asc", ".attestation")) and n.startswith(tuple(f"{p}." for p in names))]
    records = [FileRecord.of(given[name], name, cell.id, ELSEWHERE) for name in names]
    record = CellRecord(id=cell.id, status="built", builder=ELSEWHERE, unsigned=bool(plan.release.settings.sign))
    return Built(record, records, {name: given[name] for name in names})
