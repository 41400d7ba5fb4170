"""Run the smoke tests and the trials of an output folder's packages, and record the results."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from shipway.builders.selection import choose_builder
from shipway.errors import MissingToolError, ToolError
from shipway.host import interpreters
from shipway.host.package_source import PackageSource
from shipway.host.processes import Log
from shipway.host.progress import Progress, task_log
from shipway.machines.installable import read_installable
from shipway.pipeline.cells import Cell
from shipway.pipeline.indexes import stated_destinations
from shipway.pipeline.pins import Pin
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.release import Release
from shipway.pipeline.rule_ids import TRIALS
from shipway.pipeline.smoke_cases import cases_for, pythons_of
from shipway.pipeline.specifying import specify
from shipway.publish.routing import Overrides, find_destinations
from shipway.release.building.cell_builder import CellBuilder
from shipway.release.cell_result import Built
from shipway.release.checkout import Checkout
from shipway.release.manifest import ELSEWHERE, CellRecord, Manifest
from shipway.release.output import Packages
from shipway.release.proving import earlier_wheels
from shipway.release.reporting import tally
from shipway.release.scheduler import run_tasks
from shipway.rules.trial_results import SMOKE, SPEED, Obstacle, TrialResult
from shipway.trials.given_files import likely_pythons_for
from shipway.trials.run import planned, run_trials
from shipway.trials.subject import Asked, Previous, Subject

EVERY_TRIAL = (SMOKE, *TRIALS)
Build = Callable[[Path, Log], tuple[Path, Path]]


@dataclass(frozen=True)
class Proof:
    """Which trials to run on an output folder, and where they install from."""

    checkout: Checkout | None
    progress: Progress
    names: Collection[str] = EVERY_TRIAL
    selects: Callable[[Cell, TrialResult], bool] = lambda cell, result: True
    only_open: bool = False
    """Whether a trial that has run on these bytes is left alone."""
    left_out: str | None = None
    """A reason to record the trials as not run, in place of running them."""
    use_cache: bool = False
    jobs: int | None = None
    other_wheels: tuple[Path, ...] = ()
    """Wheels of the same release that lie in other folders."""
    indexes: Mapping[str | None, str] = field(default_factory=dict)
    """A rehearsal's index for each variant that has one of its own, and under None for the others."""
    feed: Path | None = None
    originals: Mapping[str, Path] = field(default_factory=dict)
    """Where the user has each file, by name, if the folder's copies are not kept."""
    previous: Sequence[Path] = ()
    """The previous release's files. Without them, it is read from the destinations."""
    is_for_the_gain: bool = False
    """Whether `previous` is a plain build. Its timings never stand in for those against the previous release."""
    overrides: Overrides = field(default_factory=Overrides)
    may_log_in: bool = False
    """Whether the destinations are read with their credentials, which a rehearsal never sends."""


def prove(packages: Packages, proof: Proof) -> Packages:
    cells = {cell.id: cell for cell in packages.manifest.new_cells() if cell.traits.is_uploaded}
    # Nothing else may run beside a benchmark.
    jobs = 1 if SPEED in proof.names and packages.manifest.pipeline.settings.benchmarks else proof.jobs
    done = run_tasks(lambda name, _: _prove_cell(packages, proof, cells[name]), dict.fromkeys(cells, ()), jobs)
    return packages.with_cells(done)


def _prove_cell(packages: Packages, proof: Proof, cell: Cell) -> CellRecord:
    record = packages.manifest.cell(cell.id)
    subject = _subject(packages, proof, cell)
    if proof.is_for_the_gain:
        # A gain is wanted as a figure, which takes more runs than a verdict.
        subject = replace(subject, benchmarks=tuple(replace(case, fewest_runs=40) for case in subject.benchmarks))
        against_plain = [
            (part, replace(blank, part=f"{blank.part}, gain")) for part, blank in planned(subject, [SPEED])
        ]
        results = run_trials(against_plain, lambda _: task_log(None, proof.progress, cell.id))
        named = (replace(r, timings=tuple(replace(t, previous="a plain build") for t in r.timings)) for r in results)
        return record.with_results(named, is_rerun=True)
    every = list(planned(subject, (SMOKE, *packages.manifest.pipeline.settings.chosen_trials)))
    unsettled = {r.key for r in record.results if r.is_open or (subject.previous and r.may_hide_a_regression)}
    settled = {result.key for result in record.results if proof.only_open} - unsettled
    if proof.checkout is None:
        # What could not be built with the pipeline at hand cannot be built without it.
        settled |= {r.key for r in record.trials if r.obstacle == Obstacle.CANNOT and cell.traits.holds_sources}
    wanted = (run for run in every if run[1].trial in proof.names and proof.selects(cell, run[1]))
    due = [(part, blank) for part, blank in wanted if blank.key not in settled]
    if proof.left_out:
        return record.with_results(replace(blank, reason=proof.left_out) for _, blank in due)

    @cache
    def log_for(is_smoke: bool) -> Log:
        name = f"{cell.id}.{'smoke' if is_smoke else 'trial'}.log"
        return task_log(packages.folder / "logs" / name, proof.progress, cell.id)

    results = run_trials(due, lambda trial: log_for(trial == SMOKE))
    if smoke := [result for result in results if result.trial == SMOKE]:
        proof.progress(cell.id, f"smoke tests: {tally(smoke, cell.abi != 'cpython')}", True)
    if others := dict.fromkeys(f"{r.trial} {r.status}" for r in results if r.exists and r.trial != SMOKE):
        proof.progress(cell.id, f"trials: {', '.join(others)}", True)
    record = record.with_results(results, is_rerun=True)
    known = {result.key for result in record.results if result.obstacle or not result.is_open}
    return record.model_copy(update={"was_tried": all(blank.key in known for _, blank in every)})


def _subject(packages: Packages, proof: Proof, cell: Cell) -> Subject:
    """Return what a cell's trials run on. An sdist is tried as the wheel that is built from it."""
    manifest = packages.manifest
    checkout = proof.checkout
    # The manifest's pipeline has its secrets hidden, and a test needs them.
    plan = replace(manifest.expanded(), release=checkout.pipeline.release if checkout else manifest.pipeline)
    release, is_release = plan.release, manifest.pipeline.nightly is None
    file = Built.of(manifest, cell.id, packages.folder).package
    package = read_installable(file)
    wheel, build = (
        build_from_sdist(packages, checkout, cell, proof.use_cache) if cell.traits.holds_sources else (cell, None)
    )
    stated = pythons_of(release, wheel) if wheel.python else ()
    # A wheel that admits none of its own Pythons has to fail on them.
    pythons = tuple(filter(package.admits, dict.fromkeys([*stated, interpreters.this_python().version]))) or stated
    pythons = pythons or likely_pythons_for(package)
    is_nuget = package.kind == "nuget"
    kind = "nuget" if is_nuget else "wheel"
    beside = (other for other in manifest.built_cells() if other.kind == kind and other.name != wheel.name)
    siblings = [
        Built.of(manifest, o.id, packages.folder).package
        for o in beside
        if o.platform in (None, wheel.platform) or wheel.platform is None
    ]
    pipeline = checkout.pipeline.of_variant(cell.variant) if checkout else None
    return Subject(
        package,
        file.name,
        # The command that repeats a NuGet package's trial has to name the packages that it depends on.
        tuple(str(proof.originals.get(path.name, path)) for path in (*siblings * is_nuget, file)),
        Asked(use_cache=proof.use_cache, arguments=("--pipeline", str(checkout.pipeline.file)) if checkout else ()),
        pythons,
        later_pythons=tuple(python for python in stated[:0:-1] if cell is wheel and python in pythons),
        siblings=(*(sibling.resolve() for sibling in siblings), *proof.other_wheels * (not is_nuget)),
        relatives=tuple(packages.folder / other.name for other in manifest.files if other.kind == "wheel"),
        previous=_previous(release, wheel, proof),
        variant=wheel.variant,
        platform=wheel.platform,
        release=release,
        pipeline=pipeline,
        sources=(lambda: checkout.sources.at(release.folder_of(cell.variant))) if checkout else None,
        against=_pins(manifest, wheel, pipeline.project_folder if pipeline else Path()),
        image=_tools(manifest, wheel).get("image"),
        index_url=proof.indexes.get(cell.variant, proof.indexes.get(None)),
        feed=proof.feed,
        cases=tuple(cases_for(plan, cell)),
        # A nightly is compared with no release, so it has nothing to be timed against.
        benchmarks=tuple(cases_for(plan, cell, release.settings.benchmarks if proof.previous or is_release else ())),
        build=build,
    )


def _previous(release: Release, wheel: Cell, proof: Proof) -> Previous | None:
    """Return where the trials get a package's previous release, or None if they do not compare."""
    if proof.previous:
        return earlier_wheels.given_in(proof.previous)
    publish, by_variant = stated_destinations(release)
    is_nuget = wheel.traits.is_restored_by_dotnet
    index = publish.pypi or wheel.variant in by_variant or proof.overrides.repository_url
    has_a_source = proof.may_log_in or ((publish.nuget or proof.overrides.nuget_source) if is_nuget else index)
    if publish.regressions == "ignore" or not has_a_source:
        return None

    def destination() -> PackageSource:
        found = find_destinations(release, proof.overrides).for_kind("nuget" if is_nuget else "wheel", wheel.variant)
        found.may_log_in = proof.may_log_in
        return found

    return earlier_wheels.published_at(destination)


def _tools(manifest: Manifest, cell: Cell) -> dict[str, str]:
    return next((record.tools for record in manifest.files if record.cell == cell.id), {})


def _pins(manifest: Manifest, cell: Cell, project: Path) -> tuple[Pin, ...]:
    """Return a wheel's `build-against` dependencies, pinned to the exact versions that the manifest records."""
    tools = _tools(manifest, cell)
    pins = manifest.pipeline.built_against(cell.variant) if cell.traits.is_installed_by_pip else ()
    exact = (replace(pin, version=tools.get(pin.name, pin.version), is_exact=pin.name in tools) for pin in pins)
    return tuple(pin.located(project) for pin in exact)


def build_from_sdist(
    packages: Packages, checkout: Checkout | None, sdist: Cell, use_cache: bool
) -> tuple[Cell, Build | None]:
    """Return the cell of the CPU wheel that an sdist is built into, and the function that does so.

    A wheel for this machine's platform is preferred. If none can be built here, the function raises the reason.
    There is no function if the pipeline is not at hand and adds nothing to the build, as pip's way then does as well.
    Nor is there one for another tool's sdist, whose wheels the pipeline did not build.
    """
    manifest = packages.manifest
    if manifest.cell(sdist.id).builder == ELSEWHERE:
        return sdist, None
    release = manifest.pipeline
    host = host_platform()
    own = (
        cell for cell in manifest.built_cells() if release.folder_of(cell.variant) == release.folder_of(sdist.variant)
    )
    wheels = [cell for cell in own if cell.traits.is_installed_by_pip and not cell.accelerator]
    wheels.sort(key=lambda c: (c.platform not in (None, host and host.name), c.build_from or "", not c.platform))
    if checkout is None and wheels and wheels[0].platform in (None, host and host.name):
        spec = specify(release, wheels[0])
        if not (spec.steps or spec.against or wheels[0].needs or wheels[0].environment):
            return wheels[0], None
    # The manifest's cells have their secrets hidden.
    planned = {cell.id: cell for cell in checkout.plan.cells} if checkout else {}
    choices = (
        (wheel, choose_builder(wheel, checkout.pipeline.of_variant(wheel.variant), asked).builder)
        for wheel in (planned.get(cell.id, cell) for cell in wheels)
        for asked in (manifest.cell(wheel.id).builder, None)
        if checkout
    )
    wheel, builder = next((choice for choice in choices if choice[1]), (sdist, None))

    def package(cell_id: str) -> Path:
        return Built.of(manifest, cell_id, packages.folder).package.resolve()

    def build(work: Path, log: Log) -> tuple[Path, Path]:
        if wheels and checkout is None:
            raise ToolError("it is built with the pipeline's settings. Name the pipeline file with --pipeline")
        if builder is None or checkout is None:
            raise MissingToolError("the release has no CPU wheel that can be built here")
        inputs = [(other, package(other.id)) for other in manifest.built_cells() if other.id in wheel.needs]
        cells = CellBuilder(checkout.pipeline.release.without_signing(), checkout.sources, None if use_cache else work)
        built = cells.build(cells.job_for(wheel, builder, log, inputs, package(sdist.id)))
        return built.package, package(wheel.id)

    return wheel, build
