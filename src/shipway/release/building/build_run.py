"""Build the cells of a plan, then judge the result and record it."""

import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import shipway
from shipway.builders.against import disk_needed
from shipway.builders.job import Inputs
from shipway.builders.metadata import project_version
from shipway.builders.selection import choose_builder
from shipway.errors import BuildError, MissingToolError, NothingToDoError, UsageError, unknown_word
from shipway.files import describe_os_error
from shipway.host.processes import Log
from shipway.host.progress import Progress, task_log
from shipway.inspect.previous import read_previous
from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.release import Release
from shipway.pipeline.sharing import sharing_groups, takes_turns
from shipway.pipeline.versions import nuget_version
from shipway.release import output
from shipway.release.building.cell_builder import CellBuilder
from shipway.release.building.collecting import read_builds, why_not_same_release
from shipway.release.cell_result import Built, with_earlier_failures
from shipway.release.checkout import Checkout
from shipway.release.manifest import PUBLISHED, CellRecord, Manifest, SpecRecord, StoredPlan
from shipway.release.output import Packages
from shipway.release.scheduler import run_tasks
from shipway.rules.gate import GateOptions
from shipway.sources.staging import Sources
from shipway.terminal import say, show_if_asked
from shipway.wording import some


@dataclass(frozen=True)
class Options:
    variants: Sequence[str] = ()
    platforms: Sequence[str] = ()
    cells: Sequence[str] = ()
    builder: str | None = None
    jobs: int | None = None
    use_cache: bool = True
    strict: bool = False
    inputs: Sequence[Path] = ()
    """Output folders that hold the wheels from which NuGet packages are made."""
    sign: bool = True
    previous: Sequence[Path] = ()
    """The files of the previous release."""
    keep: bool = False
    """Whether a failed cell's work folder is kept."""
    measures_gain: bool = False
    builders: Mapping[str, str] = field(default_factory=dict)
    """The builder of single cells, by id."""


def select(plan: Plan, options: Options, published: Collection[str] = ()) -> list[Cell]:
    """Return the cells that the options select and all that these need, except those that are `published`."""
    for what, given, known in (
        ("cell", options.cells, [cell.id for cell in plan.cells]),
        ("variant", options.variants, list(plan.release.settings.variants)),
        ("platform", options.platforms, list(plan.release.settings.platforms or ())),
    ):
        if wrong := next((name for name in given if name not in known), None):
            raise UsageError(unknown_word(what, wrong, known))
    filters = (("id", options.cells), ("variant", options.variants), ("platform", options.platforms))
    wanted = {c.id for c in plan.cells if all(not given or getattr(c, key) in given for key, given in filters)}
    if not wanted:
        reasons = "".join(f"\n  skipped {s.variant} {s.platform}: {s.reason}" for s in plan.skipped)
        raise NothingToDoError(f"nothing to build: no cell of the plan is selected{reasons}")
    given_elsewhere = {cell.id for cell in plan.cells if options.inputs and cell.traits.builds_code} - wanted
    return plan.with_needs(wanted, {*given_elsewhere, *published})


def empty_manifest(checkout: Checkout) -> Manifest:
    plan = checkout.plan
    sources = checkout.sources
    return Manifest(
        pipeline_file=checkout.pipeline_file,
        shipway=shipway.__version__,
        configuration=plan.release.configuration.name,
        source=sources.source,
        project_digest=sources.project_digest,
        pipeline=plan.release.without_secrets(),
        plan=StoredPlan.of(plan),
        cells=[],
        files=[],
    )


def build(
    checkout: Checkout, options: Options, progress: Progress, published: Mapping[str, Built] | None = None
) -> output.Packages:
    """Build the selected cells into the output folder, and run the gate on it.

    The `published` cells come from an earlier release of this version, and join the folder without being built.
    """
    plan = checkout.plan
    sources = checkout.sources
    folder = checkout.folder
    release = plan.release
    published = dict(published or {})
    earlier = output.earlier_manifest(folder)
    previous = read_previous(options.previous)
    empty = empty_manifest(checkout)
    given = published | (read_builds(options.inputs, empty, "this checkout") if options.inputs else {})
    selected = select(plan, options, [name for name, built in given.items() if built.record.builder == PUBLISHED])
    is_for_nuget = not options.cells or any(cell.traits.is_restored_by_dotnet for cell in selected)
    if release.dotnet and release.has_python and is_for_nuget:
        # A version that NuGet cannot express is refused before anything is built.
        nuget_version(project_version(release, sources, Log()))
    if needed := disk_needed(release, selected):
        say(needed)
    if unsigned := release.settings.sign is not None and not options.sign:
        release = release.without_signing()
    groups = sharing_groups(release, selected)
    with tempfile.TemporaryDirectory(prefix="shipway-build-", ignore_cleanup_errors=True) as scratch:
        stores = {cell.id: Path(scratch, str(number)) for number, group in enumerate(groups) for cell in group}
        builder = CellBuilder(release, sources, None if options.use_cache else Path(scratch), options.keep, stores)
        leaders = _leaders(release, sources, groups)
        run = _BuildRun(checkout, builder, options, progress, unsigned, given)
        tasks = {cell.id: (*cell.needs, *leaders.get(cell.id, ())) for cell in selected}
        done = published | run_tasks(run.cell, tasks, options.jobs)
        packages = output.fill(folder, empty, in_plan_order(plan, _with_earlier_cells(earlier, empty, folder, done)))
    return output.run_gate(
        packages, GateOptions(sees_symbols=not options.inputs, strict=options.strict, previous=previous)
    )


def _leaders(release: Release, sources: Sources, groups: Sequence[Sequence[Cell]]) -> dict[str, list[str]]:
    """Return, by cell id, the cells of other Pythons that a cell waits for, to reuse their objects or work folder."""
    leaders = {}
    for group in groups:
        one_at_a_time = takes_turns(release, group[0], sources.hashes)
        if one_at_a_time or release.settings.compiler_cache != "none":
            for position, cell in enumerate(group[1:], 1):
                leaders[cell.id] = [other.id for other in group[: position if one_at_a_time else 1]]
    return leaders


def inputs_of(cell: Cell, plan: Plan, available: Mapping[str, Built]) -> Inputs:
    """Return the cells that a cell needs, with their packages. Raise MissingToolError if one was not built."""
    if absent := [name for name in cell.needs if name not in available or available[name].record.status != "built"]:
        raise MissingToolError(f"it is made from {', '.join(absent)}, which was not built")
    return [(other, available[other.id].package) for other in plan.cells if other.id in cell.needs]


def _with_earlier_cells(
    earlier: Manifest | None, manifest: Manifest, folder: Path, done: dict[str, Built]
) -> dict[str, Built]:
    """Return `done` plus the cells that an earlier run built into the same folder, from the same sources and plan."""
    if earlier is None or earlier.source != manifest.source or why_not_same_release(earlier, manifest):
        return done
    if earlier.altered_files(folder):
        return done
    kept = {cell.id: Built.of(earlier, cell.id, folder) for cell in earlier.new_cells()}
    changed = {name for name, built in done.items() if name not in kept or kept[name].hashes != built.hashes}
    still_valid = {c.id: kept[c.id] for c in manifest.plan.cells if c.id in kept and changed.isdisjoint(c.needs)}
    return still_valid | with_earlier_failures(earlier, done, manifest.pipeline.settings.chosen_trials)


def in_plan_order(plan: Plan, results: Mapping[str, Built]) -> list[Built]:
    """Return a result for every cell of the plan, in the plan's order.

    A cell without a result is marked "not selected", and one that built the same file name as an earlier cell is marked
    as failed.
    """
    cells = []
    makers: dict[str, str] = {}
    for cell in plan.cells:
        built = results.get(cell.id) or Built(CellRecord(id=cell.id, status="not selected"))
        if doubled := next((name for name in built.paths if name in makers), None):
            advice = "Set the pipeline's abi to what the project builds, such as abi3 or cp312-abi3"
            reason = f"it built {doubled}, as {makers[doubled]} did. {advice}"
            built = Built(CellRecord(id=cell.id, status="failed", builder=built.record.builder, reason=reason))
        makers |= dict.fromkeys(built.paths, cell.id)
        cells.append(built)
    return cells


@dataclass(frozen=True)
class _BuildRun:
    checkout: Checkout
    builder: CellBuilder
    options: Options
    progress: Progress
    unsigned: bool
    given: dict[str, Built]

    def cell(self, cell_id: str, needed: Mapping[str, Built]) -> Built:
        started = time.monotonic()
        cell = next(cell for cell in self.checkout.plan.cells if cell.id == cell_id)
        log = task_log(self.checkout.folder / "logs" / f"{cell.id}.log", self.progress, cell.id)
        built = self._attempt(cell, self.given | dict(needed), log)
        record = built.record
        summary: str = record.status
        if record.cached:
            summary = "found in the cache"
        elif record.status == "built":
            summary = f"built by {record.builder} in {time.monotonic() - started:.0f} s"
        if not (record.cached and log.file and log.file.exists()):
            log.write(f"== {summary}: {record.reason}" if record.reason else f"== {summary}")
        self.progress(cell.id, summary, True)
        return built

    def _attempt(self, cell: Cell, available: Mapping[str, Built], log: Log) -> Built:
        """Choose a builder and build the cell. A failure or a missing tool becomes the status of the result."""
        choice = choose_builder(
            cell,
            self.checkout.pipeline.of_variant(cell.variant),
            self.options.builders.get(cell.id, self.options.builder),
        )
        if choice.builder is None:
            return Built(CellRecord(id=cell.id, status="not built", reason=choice.obstacle))
        record = CellRecord(id=cell.id, status="built", builder=choice.builder)
        job = None
        try:
            job = self.builder.job_for(cell, choice.builder, log, inputs_of(cell, self.checkout.plan, available))
            for other in (built.record for built in available.values()):
                if other.kept and Path(other.kept).is_relative_to(job.work):
                    raise MissingToolError(f"it builds in the folder in which --keep has left the tree of {other.id}")
            record.spec = SpecRecord.of(job.spec)
            record.unsigned = self.unsigned or any(available[name].record.unsigned for name in cell.needs)
            built = self.builder.build(job)
            return replace(
                built, record=built.record.model_copy(update={"spec": record.spec, "unsigned": record.unsigned})
            )
        except MissingToolError as error:
            return Built(record.with_outcome("not built", str(error)))
        except (BuildError, OSError) as error:
            show_if_asked(error)
            kept = job and self.builder.kept_project(job, error)
            record.kept = str(kept) if kept else None
            return Built(
                record.with_outcome("failed", describe_os_error(error) if isinstance(error, OSError) else str(error))
            )


def renewed(packages: Packages, checkout: Checkout | None, progress: Progress) -> Packages:
    """Return the packages with each stale cell built anew, together with those that are made from it.

    They stay as they are unless this machine has the same sources and the same builders. Preflight then refuses them.
    """
    manifest = packages.manifest
    stale = set(packages.stale_cells)
    if not (stale and checkout and checkout.sources.source == manifest.source) or manifest.published_files():
        return packages
    for cell in checkout.plan.cells:
        stale |= {cell.id} if stale.intersection(cell.needs) else set()
    builders = {record.id: record.builder for record in manifest.cells if record.builder}
    options = Options(cells=sorted(stale), use_cache=False, builders=builders)
    for cell in select(checkout.plan, options):
        own = checkout.pipeline.of_variant(cell.variant)
        if choose_builder(cell, own, builders.get(cell.id)).builder is None:
            return packages
    say(f"building {some(sorted(stale))} anew, since nothing from a cache is published")
    return build(checkout, options, progress)
