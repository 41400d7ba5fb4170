"""The top-level flow of `build`, `collect`, `smoke` and `release`, and the exit status that each earns."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from shipway.errors import BuildError, UsageError
from shipway.host.progress import Progress, Say
from shipway.inspect.previous import read_previous
from shipway.pipeline.indexes import IndexLimits, check_stated_addresses, index_limits
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.nightly import as_nightly
from shipway.pipeline.planning import expand
from shipway.pipeline.versions import check_tag
from shipway.publish.receipt import Receipt, upload_state
from shipway.publish.routing import Overrides, find_destinations
from shipway.release import build_run, collecting, nightly, output
from shipway.release.additions import Addition
from shipway.release.build_run import Options
from shipway.release.cell_trials import TrialRun
from shipway.release.manifest import Manifest, read_manifest
from shipway.release.prefetch import fetching_ahead
from shipway.release.reporting import write_report
from shipway.release.smoke_tests import SmokeRun, skip_smoke_tests
from shipway.rules.gate import Outcome
from shipway.smoke.cases import Origin
from shipway.sources.history import revision_of
from shipway.sources.listing import repository_of
from shipway.sources.staging import Sources, read_sources

PASSED, FAILED, NOTHING_DONE, UNCONFIRMED = 0, 1, 3, 4


@dataclass(frozen=True)
class Result:
    """The outcome of a command: the manifest, the exit status, the findings, and the receipt of any upload."""

    manifest: Manifest
    status: int
    gate: Outcome | None
    """The gate's findings, or None if an earlier command ran the gate."""
    report: Outcome | None
    """The gate's findings, with those of building and smoke tests."""
    receipt: Receipt | None = None


def exit_status(manifest: Manifest, required: Collection[str], with_tests: bool = True) -> int:
    """Return FAILED if a cell, the gate or a test failed, NOTHING_DONE if there are no files, or else PASSED.

    A `required` cell also fails if it was not built, as for lack of a tool. Smoke tests and trials count only if
    `with_tests` is set.
    """
    failed = any(cell.status == "failed" or (cell.id in required and cell.status != "built") for cell in manifest.cells)
    if failed or not (manifest.gate and manifest.gate.ok):
        return FAILED
    if with_tests and (manifest.failed_smoke_tests() or manifest.trial_errors()):
        return FAILED
    return PASSED if manifest.files else NOTHING_DONE


def publication_states(receipt: Receipt | None, rehearsal: bool) -> dict[str, str]:
    """Return each cell's upload state as text for the table of cells, marked as such in a rehearsal."""
    states = receipt.by_cell() if receipt else {}
    return {cell: f"{state} (rehearsal)" if rehearsal else str(state) for cell, state in states.items()}


def _concluded(
    manifest: Manifest, gate: Outcome | None, folder: Path, required: Collection[str], receipt: Receipt | None = None
) -> Result:
    """Write the HTML report, and return the command's result with its exit status. A `receipt` is a rehearsal's."""
    report = _report(folder, manifest, gate, required, publication_states(receipt, rehearsal=True))
    return Result(manifest, exit_status(manifest, required), gate, report, receipt)


def _report(
    folder: Path, manifest: Manifest, gate: Outcome | None, required: Collection[str], published: dict[str, str]
) -> Outcome | None:
    """Write the HTML report, and return its findings, or None if none was written.

    If `gate` is None, an earlier command ran the gate. A folder that passed then is judged again, and the report of one
    that failed stays as it is.
    """
    if gate is None and manifest.gate and manifest.gate.ok:
        gate = output.judge_folder(folder, manifest, whole=manifest.complete, sees_symbols=manifest.complete)
    return write_report(folder, manifest, gate, required, published) if gate else None


def _saying(progress: Progress, task: str) -> Say:
    """Return a function that prints a message through the progress display, under a task's name."""
    return lambda text: progress(task, text, True)


def build(
    pipeline: Pipeline, folder: Path, options: Options, progress: Progress, smoke: bool, trials: bool = False
) -> Result:
    """Carry out `shipway build`: build the selected cells, run the gate, and run smoke tests and trials as asked."""
    plan = expand(pipeline.release)
    cells = build_run.select(plan, options)
    sources = read_sources(pipeline, folder)
    with (
        output.locked(folder, _saying(progress, "build")),
        fetching_ahead(pipeline, plan, cells, progress, smoke, trials),
    ):
        manifest, gate = build_run.build(pipeline, plan, sources, folder, options, progress)
        manifest = _run_smoke_tests(
            manifest, pipeline, folder, options, progress, None if smoke else "--no-smoke was given"
        )
        if trials and manifest.gate and manifest.gate.ok:
            given = collecting.wheels_in(options.inputs) if options.inputs else ()
            trial_run = TrialRun(manifest, folder, pipeline, progress, options.use_cache, options.jobs, given)
            manifest = trial_run.run(with_sdists=False)
        selected = [record.id for record in manifest.cells if record.status != "not selected"]
        return _concluded(manifest, gate, folder, selected if options.strict else options.cells)


def _run_smoke_tests(
    manifest: Manifest,
    pipeline: Pipeline,
    folder: Path,
    options: Options,
    progress: Progress,
    why_not: str | None = None,
) -> Manifest:
    """Run the smoke tests, and return the manifest with their results.

    If the gate failed or `why_not` gives a reason, they are recorded as not run instead.
    """
    if not (manifest.gate and manifest.gate.ok):
        why_not = "the gate failed"
    if why_not:
        return skip_smoke_tests(manifest, folder, why_not)
    given = collecting.wheels_in(options.inputs) if options.inputs else ()
    return SmokeRun(manifest, Origin(folder, wheels=given), pipeline, progress, options.use_cache, options.jobs).run()


def collect(
    paths: Sequence[Path], folder: Path, smoke_results: Sequence[Path], say: Say, previous: Sequence[Path] = ()
) -> Result:
    """Carry out `shipway collect`: merge output folders into `folder`, run the gate, and write the report."""
    builds = collecting.builds_to_collect(paths, folder)
    earlier = read_previous(previous)
    with output.locked(folder, say):
        manifest, gate = collecting.collect(builds, folder, smoke_results, earlier)
        return _concluded(manifest, gate, folder, [cell.id for cell in manifest.cells])


def smoke(
    pipeline: Pipeline, folder: Path, only_gpu: bool, progress: Progress, say: Say, only_dotnet: bool = False
) -> Result:
    """Carry out `shipway smoke`: run the smoke tests of an output folder's packages, and record the results."""
    pipeline = pipeline_for_output(pipeline, folder)
    with output.locked(folder, say):
        built = _verified_manifest(pipeline, folder, say)
        run = SmokeRun(
            built, Origin(folder), pipeline, progress, use_cache=False, only_gpu=only_gpu, only_dotnet=only_dotnet
        )
        manifest = run.run()
        if only_dotnet:
            manifest = TrialRun(manifest, folder, pipeline, progress, False, None).run(False, only_dotnet=True)
        report = _report(folder, manifest, None, (), {})
    if manifest.failed_smoke_tests() or (only_dotnet and manifest.trial_errors()):
        return Result(manifest, FAILED, None, report)
    # The packages that are added to a release can all be ones without a test of this kind.
    only_adds = manifest.published_files() and not any(r.gpu for cell in manifest.cells for r in cell.smoke)
    ran = (
        only_dotnet
        or (only_gpu and only_adds)
        or any(r.status != "not run" and (r.gpu or not only_gpu) for cell in manifest.cells for r in cell.smoke)
    )
    return Result(manifest, PASSED if ran else NOTHING_DONE, None, report)


def _verified_manifest(pipeline: Pipeline, folder: Path, say: Say) -> Manifest:
    """Return an output folder's manifest, after checking that it is from this pipeline and that its files are intact.

    Warn if the checkout is at another revision.
    """
    manifest = read_manifest(folder)
    if pipeline.release.without_secrets() != manifest.pipeline.without_secrets():
        raise UsageError(f"{folder} was not built from {pipeline.file} as it is now")
    if faults := manifest.altered_files(folder):
        raise BuildError("\n".join(faults))
    built = manifest.source.revision
    repository = repository_of(pipeline.project_folder) if built else None
    present = revision_of(repository) if repository else None
    if built and present and built != present:
        say(f"warning: {folder} was built from revision {built[:12]}, and the checkout is at {present[:12]}")
    return manifest


def nightly_is_published(pipeline: Pipeline, overrides: Overrides, folder: Path, say: Say) -> bool:
    """Return whether the destinations already have every package of this nightly, and tell the user if so."""
    found = nightly.is_published(pipeline, folder, find_destinations(pipeline.release, overrides, say), say)
    if found:
        say(f"nothing to do: the nightly {pipeline.release.nightly_version()} is there already")
    return found


def pipeline_for_output(pipeline: Pipeline, folder: Path) -> Pipeline:
    """Return the pipeline as it was used to build an output folder: its nightly, if the folder holds a nightly."""
    return replace(pipeline, release=as_nightly(pipeline.release, read_manifest(folder).pipeline.nightly))


@dataclass(frozen=True)
class WholeRelease:
    """One run of `shipway release`, from the build to the rehearsal or the upload."""

    pipeline: Pipeline
    folder: Path
    options: Options
    prebuilt: bool
    progress: Progress
    say: Say
    addition: Addition | None = None
    """The published and missing packages under --only-missing, and otherwise None."""
    tag: str = ""

    def rehearse(self) -> Result:
        """Carry out a dry run, which publishes the packages to local stand-ins and tests them.

        The packages are built first, unless they are prebuilt.
        """
        check_stated_addresses(self.pipeline.release)
        self._check_tag(self.pipeline.release.project.version)
        with self._locked_folder() as sources:
            manifest, gate = self._packages(sources)
            self._check_tag(manifest.version)
            required = [cell.id for cell in manifest.cells] if self.options.strict else []
            receipt = None
            # A test that failed on another machine is not for this one to overrule.
            if exit_status(manifest, required, with_tests=self.prebuilt) == PASSED:
                manifest, receipt = self._rehearsed(manifest, index_limits(self.pipeline.release))
            return _concluded(manifest, gate, self.folder, required, receipt)

    def publish(self, overrides: Overrides, wait: float) -> Result:
        """Build and rehearse the release and, if all passes, upload it. An upload that was interrupted is resumed."""
        from shipway.release.publishing import Publishing

        self._check_tag(self.pipeline.release.project.version)
        destinations = find_destinations(self.pipeline.release, overrides, self.say, tag=self.tag)
        cells = expand(self.pipeline.release).cells
        destinations.require(cells)
        if not self.prebuilt:
            destinations.probe(cells)
        with self._locked_folder() as sources:
            begun = self._upload_has_begun(sources)
            if begun and not self.prebuilt:
                self.say(f"the upload of these sources from {self.folder} has begun already, so nothing is built again")
            manifest, gate = self._packages(None if begun else sources)
            everything = [cell.id for cell in manifest.cells]
            if not begun and exit_status(manifest, everything, with_tests=self.prebuilt) == PASSED:
                manifest, _ = self._rehearsed(manifest, destinations.limits)
            elif gate:
                manifest = _run_smoke_tests(manifest, self.pipeline, self.folder, self.options, self.progress)
            result = _concluded(manifest, gate, self.folder, everything)
            if result.status != PASSED:
                return result
            self._check_tag(manifest.version)
            publishing = Publishing(manifest, self.folder, destinations, self.say, wait, self.tag)
            receipt = publishing.run(dry_run=False)
            return replace(result, receipt=receipt, status=UNCONFIRMED if receipt.is_unconfirmed else PASSED)

    def _check_tag(self, version: str | None) -> None:
        """Raise PublishError if a tag is given that does not publish this version. Only a build tells some versions."""
        if self.tag:
            check_tag(self.tag, self.pipeline.release.settings.ci.tags, version)

    def _rehearsed(self, manifest: Manifest, limits: dict[str, IndexLimits]) -> tuple[Manifest, Receipt]:
        """Publish to local stand-ins, run the smoke tests and trials, and return the new manifest and the receipt."""
        from shipway.release.rehearsal import rehearse

        tested, receipt = rehearse(manifest, self.folder, self.pipeline, self.progress, self.options.jobs, limits)
        trials = TrialRun(tested, self.folder, self.pipeline, self.progress, self.options.use_cache, self.options.jobs)
        return trials.run(with_sdists=True), receipt

    @contextmanager
    def _locked_folder(self) -> Iterator[Sources | None]:
        """Lock the output folder, fetch tools in the background, and yield the sources, or None for prebuilt packages.

        A wrong folder is refused before it is written to.
        """
        if self.prebuilt:
            read_manifest(self.folder)
        sources = None if self.prebuilt else read_sources(self.pipeline, self.folder)
        plan = expand(self.pipeline.release)
        cells = () if self.prebuilt else self.addition.missing if self.addition else plan.cells
        with (
            output.locked(self.folder, self.say),
            fetching_ahead(self.pipeline, plan, cells, self.progress, True, True),
        ):
            yield sources

    def _packages(self, sources: Sources | None) -> tuple[Manifest, Outcome | None]:
        """Build the packages, and return the manifest and the gate's findings.

        If `sources` is None, return the folder's existing manifest and no findings instead.
        """
        if sources is None:
            return _verified_manifest(self.pipeline, self.folder, self.say), None
        plan = expand(self.pipeline.release)
        with ExitStack() as stack:
            published = stack.enter_context(self.addition.downloaded(self.folder, self.say)) if self.addition else {}
            return build_run.build(self.pipeline, plan, sources, self.folder, self.options, self.progress, published)

    def _upload_has_begun(self, sources: Sources | None) -> bool:
        """Return whether the folder holds this same release, with a receipt that shows that its upload has started."""
        earlier = output.earlier_manifest(self.folder) if upload_state(self.folder) else None
        if earlier is None or sources is None:
            return earlier is not None
        same_pipeline = earlier.pipeline.without_secrets() == self.pipeline.release.without_secrets()
        return same_pipeline and earlier.source == sources.source
