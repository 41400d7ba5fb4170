"""The commands `build`, `collect`, `smoke` and `release`, each as a row of stages."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from shipway.errors import BuildError, UsageError
from shipway.host import cache
from shipway.host.processes import Log
from shipway.host.progress import Progress
from shipway.inspect.previous import read_previous
from shipway.pipeline.cells import Cell
from shipway.pipeline.indexes import check_stated_addresses, index_limits
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.versions import check_tag
from shipway.publish.receipt import Receipt, read_receipt
from shipway.publish.routing import find_destinations
from shipway.publish.uploading import refuse
from shipway.release import output
from shipway.release.building import build_run, collecting
from shipway.release.building.build_run import Options, renewed
from shipway.release.building.foreign import Foreign
from shipway.release.checkout import Checkout, checkout_of
from shipway.release.manifest import read_manifest
from shipway.release.output import Packages
from shipway.release.proving.cell_trials import EVERY_TRIAL, Proof, prove
from shipway.release.publishing import nightly
from shipway.release.publishing.additions import Addition, find_addition
from shipway.release.publishing.rehearsal import compared, rehearse
from shipway.release.publishing.sending import Publishing, PublishOptions
from shipway.release.result import NOTHING_DONE, PASSED, Result, concluded, exit_status, is_ready_for_trials
from shipway.rules.gate import GateOptions
from shipway.rules.trial_results import SMOKE, SPEED, Status, TrialResult
from shipway.sources.history import revision_of
from shipway.sources.listing import repository_of
from shipway.terminal import say


def build(pipeline: Pipeline, folder: Path, options: Options, progress: Progress, smoke: bool, trials: bool) -> Result:
    checkout = Checkout(pipeline, folder)
    # A wrong selection or a wrong folder is refused before anything is written.
    build_run.select(checkout.plan, options)
    _ = checkout.sources
    with output.locked(folder):
        packages = build_run.build(checkout, options, progress)
        given = collecting.wheels_in(options.inputs) if options.inputs else ()
        proof = Proof(checkout, progress, use_cache=options.use_cache, jobs=options.jobs, other_wheels=given)
        proof = replace(proof, previous=options.previous)
        if not (smoke and packages.passed_the_gate):
            reason = "--no-smoke was given" if packages.passed_the_gate else "the gate failed"
            packages = prove(packages, replace(proof, names=[SMOKE], left_out=reason))
        names = [name for name in EVERY_TRIAL if name != "sdist" and (smoke if name == SMOKE else trials)]
        if names and packages.passed_the_gate:
            packages = prove(packages, replace(proof, names=names))
        if options.measures_gain and packages.passed_the_gate:
            packages = with_gain(packages, checkout, options, proof)
        selected = [record.id for record in packages.manifest.cells if record.status != "not selected"]
        return concluded(packages, selected if options.strict else options.cells)


def collect(
    paths: Sequence[Path], folder: Path, smoke_results: Sequence[Path], previous: Sequence[Path] = ()
) -> Result:
    builds = collecting.builds_to_collect(paths, folder)
    earlier = read_previous(previous)
    with output.locked(folder):
        packages = collecting.collect(builds, folder, smoke_results, earlier)
        return concluded(packages, [cell.id for cell in packages.manifest.cells])


def collect_foreign(foreign: Foreign, folder: Path, previous: Sequence[Path], progress: Progress) -> Result:
    proof = Proof(None, progress, previous=previous)
    return take_in(foreign, folder, proof, GateOptions(previous=read_previous(previous)))


def publish_foreign(
    foreign: Foreign, asked: PublishOptions, progress: Progress, show: Callable[[Result], None]
) -> Receipt:
    """Collect packages that were built elsewhere, `show` the findings, and publish them if they have passed.

    The output folder is in the cache, under the digest of the files. So the user's folder stays as it is, and a second
    run finds the receipt. The copies of the files are not kept.
    """
    planned = foreign.planned
    destinations = find_destinations(planned.pipeline, asked.overrides, tag=asked.tag)
    destinations.for_cells(planned.expanded().cells)
    originals = {name: path for built in foreign.cells for name, path in built.paths.items()}
    folder = cache.root() / "uploads" / planned.source.digest[:16]
    with cache.locked(f"another run on the files in {folder}", Log()):
        try:
            proof = Proof(None, progress, originals=originals, overrides=asked.overrides, may_log_in=True)
            result = take_in(foreign, folder, proof, GateOptions(indexes=destinations.limits))
            show(result)
            say(f"the report, the logs and any receipt are in {folder}")
            if result.status != PASSED:
                refuse(["the gate or a trial has found an error. Mend it, or accept it with --waivers"])
            if asked.tag:
                check_tag(asked.tag, planned.pipeline.settings.ci.tags, result.packages.manifest.version)
            return Publishing(result.packages, destinations, asked).run()
        finally:
            for name in originals:
                (folder / name).unlink(missing_ok=True)


def take_in(foreign: Foreign, folder: Path, proof: Proof, gate: GateOptions) -> Result:
    """Copy packages that were built elsewhere into `folder`, and run the gate, the smoke tests and the trials.

    Results for the same bytes and settings are kept, unless one was an error: its cause may lie outside the packages.
    """
    planned = foreign.planned
    checkout = Checkout(foreign.pipeline, folder) if foreign.pipeline else None
    planned = planned.model_copy(update={"pipeline_file": checkout and checkout.pipeline_file})
    with output.locked(folder):
        cells = foreign.cells
        earlier = output.earlier_manifest(folder)
        if earlier and not (collecting.why_not_same_release(earlier, planned) or earlier.trial_errors()):
            cells = [replace(built, record=earlier.cell(built.record.id)) for built in cells]
        packages = output.run_gate(output.fill(folder, planned, cells), gate, whole=True)
        if packages.passed_the_gate:
            packages = prove(packages, replace(proof, checkout=checkout, only_open=True))
        return concluded(packages)


def smoke(pipeline: Pipeline, folder: Path, only_gpu: bool, progress: Progress, only_dotnet: bool) -> Result:
    def selects(cell: Cell, result: TrialResult) -> bool:
        return (result.gpu or not only_gpu) and (cell.traits.is_restored_by_dotnet or not only_dotnet)

    checkout = checkout_of(read_manifest(folder), folder, pipeline)
    with output.locked(folder):
        proof = Proof(checkout, progress, EVERY_TRIAL if only_dotnet else [SMOKE, *[SPEED] * only_gpu], selects)
        result = concluded(prove(_prebuilt(checkout), proof))
    manifest = result.packages.manifest
    tests = [
        test for cell in manifest.cells for test in cell.results if test.gpu or (test.trial == SMOKE and not only_gpu)
    ]
    # The packages that are added to a release can all be ones without a test of this kind.
    needs_none = only_dotnet or (only_gpu and manifest.published_files() and not tests)
    has_run = needs_none or any(test.status != Status.NOT_RUN for test in tests)
    return result if has_run or result.status != PASSED else replace(result, status=NOTHING_DONE)


def _prebuilt(checkout: Checkout) -> Packages:
    """Return the packages in the output folder, once their files have proved intact. Warn of another revision."""
    folder = checkout.folder
    manifest = read_manifest(folder)
    if faults := manifest.altered_files(folder):
        raise BuildError("\n".join(faults))
    built = manifest.source.revision
    repository = repository_of(checkout.pipeline.project_folder) if built else None
    present = revision_of(repository) if repository else None
    if built and present and built != present:
        say(f"warning: {folder} was built from revision {built[:12]}, and the checkout is at {present[:12]}")
    return Packages(folder, manifest)


@dataclass(frozen=True)
class ReleaseOptions:
    building: Options
    publishing: PublishOptions
    prebuilt: bool = False
    only_missing: bool = False


def release(pipeline: Pipeline, folder: Path, asked: ReleaseOptions, progress: Progress) -> Result | str:
    """Build and rehearse a release and, unless this is a dry run, upload it. An interrupted upload is resumed.

    If there is nothing to do, return the version that is published already.
    """
    if asked.only_missing and (pipeline.release.nightly or asked.prebuilt):
        raise UsageError("--only-missing builds packages for a release, so it cannot go with --nightly or --prebuilt")
    checkout = checkout_of(read_manifest(folder), folder, pipeline) if asked.prebuilt else Checkout(pipeline, folder)
    sending = asked.publishing
    if pipeline.release.nightly and not sending.dry_run and nightly.is_published(checkout, sending.overrides):
        return str(checkout.pipeline.release.nightly_version())
    addition = find_addition(checkout, sending.overrides, sending.tag, progress) if asked.only_missing else None
    if addition and addition.is_complete():
        say(f"nothing to do: every package of {addition.version} is published")
        return addition.version
    if addition:
        checkout = addition.checkout
        asked = replace(asked, publishing=replace(sending, tag=addition.tag))
    _check_tag(checkout, asked.publishing.tag, checkout.pipeline.release.project.version)
    if not asked.prebuilt:
        # A wrong folder is refused before it is written to.
        _ = checkout.sources
    return (_dry_run if sending.dry_run else _for_real)(checkout, addition, asked, progress)


def _dry_run(checkout: Checkout, addition: Addition | None, asked: ReleaseOptions, progress: Progress) -> Result:
    options = asked.building
    check_stated_addresses(checkout.pipeline.release)
    with output.locked(checkout.folder):
        packages = _prebuilt(checkout) if asked.prebuilt else _built(checkout, addition, options, progress)
        _check_tag(checkout, asked.publishing.tag, packages.manifest.version)
        required = [cell.id for cell in packages.manifest.cells] if options.strict else []
        if packages.passed_the_gate and not options.previous:
            packages = compared(packages, asked.publishing.overrides, options.strict)
        if is_ready_for_trials(packages, required, asked.prebuilt):
            proof = Proof(checkout, progress, use_cache=options.use_cache, jobs=options.jobs)
            proof = replace(proof, previous=options.previous, overrides=asked.publishing.overrides)
            packages = rehearse(packages, proof, index_limits(checkout.pipeline.release))
        return concluded(packages, required)


def _for_real(checkout: Checkout, addition: Addition | None, asked: ReleaseOptions, progress: Progress) -> Result:
    destinations = find_destinations(checkout.pipeline.release, asked.publishing.overrides, tag=asked.publishing.tag)
    names = {destination: cell.name for cell, destination in destinations.for_cells(checkout.plan.cells)}
    # Each is read from once, so that a wrong address shows before a long build.
    for destination in () if asked.prebuilt else names:
        destination.published(names[destination])
    with output.locked(checkout.folder):
        has_begun = _upload_has_begun(checkout, asked.prebuilt)
        proof = Proof(checkout, progress, only_open=has_begun, jobs=asked.building.jobs)
        proof = replace(proof, previous=asked.building.previous, overrides=asked.publishing.overrides, may_log_in=True)
        if has_begun:
            say(f"the upload of these sources from {checkout.folder} has begun already, so nothing is built again")
        if has_begun or asked.prebuilt:
            packages = renewed(_prebuilt(checkout), checkout, progress)
        else:
            # Nothing from an earlier run's cache is published.
            packages = _built(checkout, addition, replace(asked.building, use_cache=False), progress)
        everything = [cell.id for cell in packages.manifest.cells]
        if is_ready_for_trials(packages, everything, asked.prebuilt):
            packages = prove(packages, proof) if has_begun else rehearse(packages, proof, destinations.limits)
        result = concluded(replace(packages, receipt=None), everything)
        if result.status != PASSED:
            return result
        _check_tag(checkout, asked.publishing.tag, packages.manifest.version)
        receipt = Publishing(packages, destinations, asked.publishing).run()
        packages = replace(packages, receipt=receipt)
        return Result(packages, exit_status(packages, everything), result.report, dict(receipt.by_cell()))


def _built(checkout: Checkout, addition: Addition | None, options: Options, progress: Progress) -> Packages:
    with ExitStack() as stack:
        published = stack.enter_context(addition.downloaded()) if addition else {}
        return build_run.build(checkout, options, progress, published)


def _check_tag(checkout: Checkout, tag: str, version: str | None) -> None:
    """Raise PublishError if a tag is given that does not publish this version. Only a build tells some versions."""
    if tag:
        check_tag(tag, checkout.pipeline.release.settings.ci.tags, version)


def _upload_has_begun(checkout: Checkout, is_prebuilt: bool) -> bool:
    """Return whether the folder holds this same release, with a receipt that shows that its upload has started."""
    earlier = output.earlier_manifest(checkout.folder) if read_receipt(checkout.folder).files else None
    if earlier is None or is_prebuilt:
        return earlier is not None
    return checkout.pipeline.release.is_same_as(earlier.pipeline) and earlier.source == checkout.sources.source


def with_gain(packages: Packages, checkout: Checkout, options: build_run.Options, proof: Proof) -> Packages:
    """Build the same cells plainly, and return the packages with the timings of the benchmarks against those."""
    release = checkout.pipeline.release
    plain = replace(release, settings=release.settings.model_copy(update={"pgo": (), "lto": False}))
    with tempfile.TemporaryDirectory(prefix="shipway-plain-", ignore_cleanup_errors=True) as folder:
        other = Checkout(replace(checkout.pipeline, release=plain), Path(folder))
        build_run.build(other, replace(options, previous=(), sign=False), proof.progress)
        return prove(packages, replace(proof, names=[SPEED], previous=[other.folder], is_for_the_gain=True))
