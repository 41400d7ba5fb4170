"""Everything that can be known before the first byte is uploaded."""

import sys
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from shipway.build import output
from shipway.build.processes import Log, Processes
from shipway.errors import BuildError, PublishError, UsageError
from shipway.manifest import PACKAGE_KINDS, Manifest
from shipway.pipeline.indexes import IndexLimits
from shipway.publish.destination import Destination, Presence, Upload
from shipway.publish.python_index import described
from shipway.report.grouping import place
from shipway.smoke.cases import cases_for


def refuse(faults: list[str]) -> None:
    if faults:
        raise PublishError("\n  ".join(["nothing was uploaded, because:", *dict.fromkeys(faults)]))


def check_record(manifest: Manifest, folder: Path, rehearsal: bool) -> None:
    """A rehearsal takes what could be built here, and runs the smoke tests afterwards."""
    faults = manifest.altered_files(folder)
    if not manifest.pipeline.configuration.optimized:
        faults.append("a Debug build is never published")
    if manifest.gate is None or not manifest.gate.ok:
        faults.append("the build did not pass the gate" if manifest.gate else "the build did not finish: run it again")
    for name, result in () if rehearsal else manifest.failed_smoke_tests():
        faults.append(f"the smoke test of {name} failed: {result.command}")
    plan, records = manifest.expanded(), {record.id: record for record in manifest.cells}
    for cell in () if rehearsal else plan.cells:
        record = records.get(cell.id)
        if record is None or record.status != "built":
            faults.append(
                f"release-complete: the cell {cell.id} is missing ({record.status if record else 'not recorded'})"
            )
        elif record.unsigned:
            faults.append(f"{cell.id} was built with --no-sign, and the pipeline asks for signatures")
        elif {case.key for case in cases_for(plan, cell)} - {result.key for result in record.smoke}:
            faults.append(f"the smoke tests of {cell.id} did not finish: run the build again")
    refuse(faults)


def describe(manifest: Manifest) -> Iterator[str]:
    """What to know before an upload: a folder can be older than the sources, and a test can have been left out."""
    source = manifest.source
    origin = f", built from revision {source.revision[:12]}" if source.revision else ""
    origin += " with uncommitted changes" * bool(source.dirty)
    yield f"{manifest.pipeline.project.name} {manifest.version}{origin}"
    if source.untracked:
        yield f"warning: the build could see files that git does not track, such as {', '.join(source.untracked[:5])}"
    untested: dict[str | None, dict[str, None]] = {}
    for cell in manifest.cells:
        for result in (result for result in cell.smoke if result.status == "not run"):
            untested.setdefault(result.reason, {})[cell.id] = None
    yield from (f"warning: smoke tests were not run for {', '.join(cells)}: {why}" for why, cells in untested.items())


def check_packages(
    manifest: Manifest, folder: Path, limits: Mapping[str, IndexLimits], rehearsal: bool
) -> list[Upload]:
    """Runs the gate again, as waivers expire and destinations differ. Returns the uploads, in their order."""
    whole = manifest.complete or not rehearsal
    outcome = output.judge_folder(folder, manifest, whole=whole, sees_symbols=True, indexes=limits)
    records, artifacts = output.inspected(manifest.files), [package.artifact for package in outcome.packages]
    blocking = (f for f in outcome.findings if f.severity == "error" or (f.blocks_publishing and not f.waived))
    # A pull request is rehearsed between two tags, with whatever version it has there.
    blocking = (f for f in blocking if not (rehearsal and f.rule == "index-ready" and f.blocks_publishing))
    faults = [f"{f.rule}: {place(f)}: {f.full_message} Fix: {f.fix}" for f in blocking]
    refuse(faults)
    uploads = []
    for record, artifact in zip(records, artifacts, strict=True):
        if record.kind in PACKAGE_KINDS and (metadata := artifact.metadata):
            requires = (
                *(Requirement(text).name for text in metadata.requires),
                *(name for name, _ in metadata.dependencies),
            )
            uploads.append(
                Upload(
                    artifact.file, record.kind, record.cell, record.sha256, metadata.name, metadata.version, requires
                )
            )
        elif record.kind in PACKAGE_KINDS:
            faults.append(f"{record.name} has no metadata")
    refuse([*faults, *_twine_objections([upload for upload in uploads if upload.kind in ("wheel", "sdist")])])
    return _in_order(uploads)


def _twine_objections(uploads: list[Upload]) -> Iterator[str]:
    try:
        for upload in uploads:
            described(upload)
        if uploads:
            names = [upload.file.name for upload in uploads]
            Log(Processes()).run(
                [sys.executable, "-m", "twine", "--no-color", "check", "--", *names], uploads[0].file.parent
            )
    except (BuildError, PublishError) as error:
        yield f"index-ready: twine check: {error}"


def _in_order(uploads: list[Upload]) -> list[Upload]:
    """A package follows what it depends on. An sdist comes after all wheels, or pip would try to build it meanwhile."""
    graph: dict[str, set[str]] = {}
    for upload in uploads:
        name = canonicalize_name(upload.name)
        graph.setdefault(name, set()).update(set(map(canonicalize_name, upload.requires)) - {name})
    try:
        order = list(TopologicalSorter({name: sorted(needs) for name, needs in graph.items()}).static_order())
    except CycleError:
        order = list(graph)

    def rank(upload: Upload) -> tuple[int, int, bool]:
        stage = {"wheel": 1, "sdist": 2}.get(upload.kind, 0)
        return stage, order.index(canonicalize_name(upload.name)), upload.kind == "nuget-symbols"

    return sorted(uploads, key=rank)


def check_builders(manifest: Manifest, routes: Mapping[Upload, Destination]) -> None:
    cells, faults = {cell.id: cell for cell in manifest.expanded().cells}, []
    for upload, destination in routes.items():
        for cell in (cells[name] for name in (upload.cell, *cells[upload.cell].needs) if not destination.is_local):
            builder = manifest.cell(cell.id).builder
            if cell.platform and builder in ("host", "cross") and cell.requested_builder != builder:
                faults.append(
                    f"{cell.id} was built by the {builder} builder, which is for rehearsals. Use cibuildwheel, "
                    f'or set "builder: {builder}" in the pipeline, to publish it to {destination.address}'
                )
    refuse(faults)


def ask_destinations(routes: Mapping[Upload, Destination]) -> dict[Upload, Presence]:
    presence: dict[Upload, Presence] = {}
    faults = []
    for destination in dict.fromkeys(routes.values()):
        uploads = [upload for upload, target in routes.items() if target is destination]
        try:
            destination.connect()
            presence |= destination.presence(uploads)
        except (PublishError, UsageError) as error:
            faults.append(str(error))
            continue
        faults += [conflict(upload, destination) for upload in uploads if presence[upload] == Presence.DIFFERENT]
        faults += destination.objections([upload for upload in uploads if presence[upload] == Presence.ABSENT])
    refuse(faults)
    return presence


def conflict(upload: Upload, destination: Destination) -> str:
    return (
        f"conflict: {destination.address} already has {upload.file.name}, with other bytes. "
        "If the sources have changed, release a new version. If not, publish the folder from which that one came"
    )
