"""The checks that run before the first byte is uploaded."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from shipway.builders.selection import BUILDERS
from shipway.errors import NothingToDoError, PublishError, UsageError
from shipway.host.package_source import PackageSource
from shipway.inspect.facts import Artifact
from shipway.internals import twine
from shipway.pipeline.indexes import IndexLimits, nuget_limits, stated_destinations
from shipway.pipeline.kinds import kind_named, kinds_of
from shipway.pipeline.wheel_variants import MEMBER, label_of
from shipway.publish.destination import Destination, Upload
from shipway.publish.routing import Destinations
from shipway.publish.uploading import refuse
from shipway.release import output
from shipway.release.manifest import PUBLISHED, Manifest
from shipway.release.output import Packages
from shipway.release.proving.previous_release import previous_of
from shipway.report.grouping import place
from shipway.rules.gate import GateOptions, Outcome
from shipway.rules.trial_results import SMOKE
from shipway.sources.record import Source
from shipway.sources.staging import CODE_SUFFIXES
from shipway.terminal import say
from shipway.wording import some

UNCOMMITTED_NIGHTLY = (
    "a nightly's version stands for a commit, and the checkout has uncommitted changes or untracked code. "
    "Commit them, or use --dry-run"
)


def check_record(packages: Packages, rehearsal: bool) -> None:
    """Raise PublishError unless the manifest shows an intact, optimized build that passed the gate.

    A real release also has to be complete, signed and tested. A rehearsal takes what could be built here, and runs the
    trials afterwards.
    """
    manifest = packages.manifest
    faults = manifest.altered_files(packages.folder)
    if not manifest.pipeline.configuration.optimized:
        faults.append("a Debug build is never published")
    if manifest.gate is None or not manifest.gate.ok:
        faults.append("the build did not pass the gate" if manifest.gate else "the build did not finish: run it again")
    if not rehearsal:
        faults += _unfinished(manifest)
    refuse(faults)


def check_freshness(packages: Packages) -> None:
    if stale := packages.stale_cells:
        advice = "Run `shipway build` again with --no-cache, or name the unchanged pipeline file with --pipeline"
        refuse([f"{some(stale)} came from an earlier run's cache, and cannot be built anew from here. {advice}"])


def is_uncommitted(source: Source) -> bool:
    return bool(source.dirty) or any(name.endswith(CODE_SUFFIXES) for name in source.untracked)


def _unfinished(manifest: Manifest) -> Iterator[str]:
    """Yield each reason why the build is not ready for a real release, such as a missing cell or a failed test."""
    if manifest.pipeline.nightly and is_uncommitted(manifest.source):
        yield UNCOMMITTED_NIGHTLY
    for finding in (errors := manifest.trial_errors()):
        yield f"{finding.rule}: {place(finding)}: {finding.full_message.splitlines()[0]} Fix: {finding.full_fix}"
    plan = manifest.expanded()
    records = {record.id: record for record in manifest.cells}
    for cell in plan.cells:
        record = records.get(cell.id)
        if record is None or record.status != "built":
            yield f"release-complete: the cell {cell.id} is missing ({record.status if record else 'not recorded'})"
        elif record.unsigned:
            yield f"{cell.id} was built with --no-sign or by another tool, and the pipeline asks for signatures"
        elif record.builder != PUBLISHED and cell.traits.is_uploaded and not (record.was_tried or errors):
            yield f"{cell.id} has yet to be tried. Run `shipway release --dry-run --prebuilt` on this folder"


def describe(manifest: Manifest) -> Iterator[str]:
    """Yield the lines to print before an upload: the version, its revision, and warnings about what was not tested.

    A folder can be older than the sources, and a test can have been left out.
    """
    source = manifest.source
    origin = f", built from revision {source.revision[:12]}" if source.revision else ""
    if source.dirty:
        origin += " with uncommitted changes"
    yield f"{manifest.pipeline.project.name} {manifest.version}{origin}"
    if source.untracked:
        yield f"warning: the build could see files that git does not track, such as {', '.join(source.untracked[:5])}"
    untested: dict[str, dict[str, None]] = {}
    for cell in manifest.cells:
        for result in (result for result in cell.results if result.is_open):
            what = "smoke tests" if result.trial == SMOKE else "trials"
            untested.setdefault(f"{what} were not run for {{}}: {result.reason}", {})[cell.id] = None
    yield from (f"warning: {text.replace('{}', some(list(cells)), 1)}" for text, cells in untested.items())


def check_packages(
    packages: Packages, limits: Mapping[str, IndexLimits], rehearsal: bool
) -> tuple[list[Upload], Outcome]:
    """Run the gate again and `twine check`, and return the uploads with the gate's findings.

    Raise PublishError if a finding blocks publishing. The gate runs again because waivers expire and destinations
    differ.
    """
    manifest = packages.manifest
    outcome = packages.judge(GateOptions(indexes=limits, sees_symbols=True), whole=not rehearsal)
    _refuse_what_blocks(outcome, rehearsal)
    records = output.inspected(manifest.files)
    artifacts = [package.artifact for package in outcome.packages]
    faults = []
    uploads = []
    variants = {cell.id: cell.variant for cell in manifest.plan.cells}
    for record, artifact in zip(records, artifacts, strict=True):
        if kind_named(record.kind).ecosystem is None:
            continue
        if metadata := artifact.metadata:
            requires = (
                *(Requirement(text).name for text in metadata.requires),
                *(name for name, _ in metadata.dependencies),
            )
            identity = (record.cell, record.sha256, metadata.name, metadata.version)
            python = ", ".join(metadata.core.get("requires-python", ()))
            core = metadata.source if record.kind == "wheel" else b""
            upload = Upload(artifact.file, record.kind, *identity, requires, variants[record.cell], python, core)
            uploads.append(
                replace(upload, variant_document=metadata.files[MEMBER]) if label_of(record.name) else upload
            )
        else:
            faults.append(f"{record.name} has no metadata")
    refuse([*faults, *_twine_objections([upload for upload in uploads if upload.kind in kinds_of("python")])])
    if not uploads:
        raise NothingToDoError(f"nothing to publish: {packages.folder} holds no package")
    return uploads, outcome


def _refuse_what_blocks(gate: Outcome, rehearsal: bool) -> None:
    blocking = (f for f in gate.findings if f.severity == "error" or (f.blocks_publishing and not f.waived))
    # A pull request is rehearsed between two tags, with whatever version it has there.
    blocking = (f for f in blocking if not (rehearsal and f.rule == "index-ready" and f.blocks_publishing))
    refuse(f"{f.rule}: {place(f)}: {f.full_message} Fix: {f.fix}" for f in blocking)


def check_at_the_destinations(
    packages: Packages, gate: Outcome, routes: Mapping[Upload, Destination], destinations: Destinations, strict: bool
) -> Outcome:
    """Judge the packages with what only their destinations can tell: the previous release, and who is the gallery.

    The pipeline's `regressions` setting says whether to compare, and whether a loss that may be meant raises
    PublishError too. With `strict`, it does.
    """
    release = packages.manifest.pipeline
    policy = stated_destinations(release)[0].regressions
    policy = "refuse" if strict and policy == "warn" else policy
    is_gallery = any(destination.has_gallery_rules() for destination in set(routes.values()))
    limits = destinations.limits | (nuget_limits(release, gallery_rules=True) if is_gallery else {})
    previous: Sequence[Artifact] = ()
    if policy != "ignore":
        for destination in dict.fromkeys(to for upload, to in routes.items() if kind_named(upload.kind).holds_code):
            destination.connect()
        # A destination that cannot be read stops the release, and a damaged earlier file only warns.
        previous = previous_at(gate, destinations, () if policy == "refuse" else (UsageError,))
    gate = packages.judge(GateOptions(indexes=limits, sees_symbols=True, previous=previous), whole=True, known=gate)
    _refuse_what_blocks(gate, rehearsal=False)
    found = [
        f for f in gate.findings if f.rule == "regression" and f.may_be_meant and not f.waived and policy != "ignore"
    ]
    if policy == "refuse":
        refuse(f"regression: {place(f)}: {f.full_message} If that is meant, waive it" for f in found)
    for text in dict.fromkeys(finding.full_message for finding in found):
        say(f"warning: {some([place(f) for f in found if f.full_message == text], 1)}: {text}")
    return gate


def previous_at(
    gate: Outcome, destinations: Destinations, tolerated: tuple[type[Exception], ...]
) -> Sequence[Artifact]:
    """Download and inspect the previous release that the destinations hold. A `tolerated` failure only warns."""
    checked: dict[PackageSource, list[Artifact]] = {}
    for package in gate.packages:
        kind = kind_named(package.artifact.kind)
        if kind.holds_code and kind.ecosystem and (destination := destinations.find(kind.name, package.variant)):
            checked.setdefault(destination, []).append(package.artifact)
    try:
        return previous_of(checked)
    except tolerated as error:
        say(f"warning: this release was not compared with the previous one: {error}")
        return ()


def _twine_objections(uploads: list[Upload]) -> Iterator[str]:
    try:
        for upload in uploads:
            twine.check(upload.file)
    except PublishError as error:
        yield f"index-ready: twine check: {error}"


def check_builders(manifest: Manifest, routes: Mapping[Upload, Destination], to_github: bool = False) -> None:
    """Refuse to let code leave this machine if its builder is meant for rehearsals and the pipeline did not choose it.

    With `to_github`, every package also becomes an asset of a GitHub release.
    """
    cells = {cell.id: cell for cell in manifest.expanded().cells}
    faults = []
    for upload, destination in routes.items():
        if destination.is_local and not to_github:
            continue
        place = "a GitHub release" if destination.is_local else destination.address
        for cell in (cells[name] for name in (upload.cell, *cells[upload.cell].needs)):
            builder = str(manifest.cell(cell.id).builder)
            if (
                builder in BUILDERS
                and cell.platform
                and cell.requested_builder != builder
                and BUILDERS[builder].for_rehearsals
            ):
                faults.append(
                    f"{cell.id} was built by the {builder} builder, which is for rehearsals. Use cibuildwheel, "
                    f'or set "builder: {builder}" in the pipeline, to publish it to {place}'
                )
    refuse(faults)
