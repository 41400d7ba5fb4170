"""Build the cells of a plan in parallel, then judge the result and record it."""

import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import shipway
from shipway import secrets
from shipway.build import cache, output
from shipway.build.cells import CellBuilder
from shipway.build.collecting import Built, keep_failures, read_builds, same_release
from shipway.build.processes import Log, Processes
from shipway.build.selection import Machine
from shipway.build.staging import read_sources
from shipway.errors import BuildError, MissingToolError, NothingToDoError, UsageError, unknown_word
from shipway.manifest import CellRecord, FileRecord, Manifest
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Cell, Plan, expand
from shipway.pipeline.versions import nuget_version
from shipway.rules.gate import Outcome

T = TypeVar("T")


class Progress(Protocol):
    def __call__(self, task: str, text: str, finished: bool = False) -> None: ...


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
    """Output folders that hold the cells from which NuGet packages are made."""
    sign: bool = True


def in_parallel(tasks: Sequence[Callable[[], T]], processes: Processes, jobs: int | None) -> list[T]:
    """Ctrl-C ends every process, and waits until each task has cleaned up."""
    with ThreadPoolExecutor(jobs or os.cpu_count() or 1) as pool:
        try:
            return list(pool.map(lambda task: task(), tasks))
        except BaseException:
            processes.stop()
            pool.shutdown(cancel_futures=True)
            raise


def select(plan: Plan, options: Options) -> list[Cell]:
    for what, given, known in (
        ("cell", options.cells, [cell.id for cell in plan.cells]),
        ("variant", options.variants, list(plan.release.settings.variants)),
        ("platform", options.platforms, list(plan.release.settings.platforms or ())),
    ):
        if wrong := next((name for name in given if name not in known), None):
            raise UsageError(unknown_word(what, wrong, known))
    filters = (("id", options.cells), ("variant", options.variants), ("platform", options.platforms))
    chosen = [cell for cell in plan.cells if all(not given or getattr(cell, key) in given for key, given in filters)]
    if not chosen:
        reasons = "".join(f"\n  skipped {s.variant} {s.platform}: {s.reason}" for s in plan.skipped)
        raise NothingToDoError(f"nothing to build: no cell of the plan is selected{reasons}")
    wanted = {cell.id for cell in chosen} | {
        need for cell in chosen for need in cell.needs if not options.inputs or need == "nuget-managed"
    }
    return [cell for cell in plan.cells if cell.id in wanted]


def build(pipeline: Pipeline, folder: Path, options: Options, progress: Progress) -> tuple[Manifest, Outcome]:
    plan = expand(pipeline.release)
    selected = select(plan, options)
    secrets.reserve_for_signing(plan.release.settings.ci.secrets)
    unsigned = plan.release.settings.sign is not None and not options.sign
    output.earlier_manifest(folder)
    sources = read_sources(pipeline, folder)
    manifest = Manifest(
        shipway=shipway.__version__,
        configuration=plan.release.configuration.name,
        source=sources.source,
        pipeline=plan.release,
        plan=plan.to_json(),
        cells=[],
        files=[],
    )
    processes = Processes()
    log = Log(processes, report=lambda text: progress("build", text, True))
    with (
        cache.locked(f"another run in {folder.resolve()}", log),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
    ):
        builder = CellBuilder(
            _without_signing(plan) if unsigned else plan, sources, None if options.use_cache else Path(scratch)
        )
        if plan.release.dotnet and any(cell.kind == "nuget" or not options.cells for cell in selected):
            in_parallel([lambda: nuget_version(builder.version(log))], processes, 1)
        run = _Run(builder, Machine(pipeline, options.builder), folder, processes, progress, unsigned)
        run.given = read_builds(options.inputs, manifest, "this checkout") if options.inputs else {}
        for wave in ([cell for cell in selected if not cell.needs], [cell for cell in selected if cell.needs]):
            results = in_parallel([partial(run.cell, cell) for cell in wave], processes, options.jobs)
            run.done |= {built.record.id: built for built in results}
        _record(manifest, plan, _still_valid(folder, manifest, plan, run.done) | run.done, folder)
        outcome = output.run_gate(
            folder, manifest, whole=manifest.complete, sees_symbols=not options.inputs, strict=options.strict
        )
    return manifest, outcome


def _without_signing(plan: Plan) -> Plan:
    settings = plan.release.settings.model_copy(update={"sign": None})
    return expand(replace(plan.release, settings=settings))


def _still_valid(folder: Path, manifest: Manifest, plan: Plan, done: dict[str, Built]) -> dict[str, Built]:
    """Cells that an earlier run built into the same folder, from the same sources and plan."""
    earlier = output.earlier_manifest(folder)
    if (
        earlier is None
        or earlier.source != manifest.source
        or same_release(earlier, manifest)
        or earlier.altered_files(folder)
    ):
        return {}
    kept = {cell.id: Built.of(earlier, cell.id, folder) for cell in earlier.cells if cell.status == "built"}
    keep_failures(earlier, done)
    changed = {name for name, built in done.items() if name not in kept or kept[name].hashes != built.hashes}
    return {cell.id: kept[cell.id] for cell in plan.cells if cell.id in kept and not changed & set(cell.needs)}


def _record(manifest: Manifest, plan: Plan, results: dict[str, Built], folder: Path) -> None:
    for cell in plan.cells:
        built = results.get(cell.id) or Built(CellRecord(id=cell.id, status="not selected"))
        for record in built.files:
            if other := next((other for other in manifest.files if other.name == record.name), None):
                reason = (
                    f"it built {record.name}, as {other.cell} did. Set the pipeline's abi to what the project builds"
                )
                built = Built(CellRecord(id=cell.id, status="failed", builder=built.record.builder, reason=reason))
        manifest.cells.append(built.record)
        manifest.files += built.files
    manifest.complete = all(cell.status == "built" for cell in manifest.cells)
    output.fill(folder, manifest, {file.name: results[file.cell].paths[file.name] for file in manifest.files})


@dataclass
class _Run:
    builder: CellBuilder
    machine: Machine
    folder: Path
    processes: Processes
    progress: Progress
    unsigned: bool
    done: dict[str, Built] = field(default_factory=dict)
    given: dict[str, Built] = field(default_factory=dict)

    def cell(self, cell: Cell) -> Built:
        started = time.monotonic()
        log = Log(self.processes, self.folder / "logs" / f"{cell.id}.log", lambda text: self.progress(cell.id, text))
        choice = self.machine.choose(cell)
        record = CellRecord(id=cell.id, status="not built", builder=choice.builder, reason=choice.obstacle)
        built = Built(record)
        try:
            if choice.builder:
                built = self._build(cell, record, choice.builder, log)
        except MissingToolError as error:
            record.reason = str(error)
        except (BuildError, OSError) as error:
            record.status, record.reason = "failed", str(error)
        how = (
            "found in the cache"
            if record.cached
            else f"built by {record.builder} in {time.monotonic() - started:.0f} s"
        )
        summary = how if record.status == "built" else record.status
        if not (record.cached and log.file and log.file.exists()):
            log.write(f"== {summary}{f': {record.reason}' * bool(record.reason)}")
        self.progress(cell.id, summary, True)
        return built

    def _build(self, cell: Cell, record: CellRecord, builder: str, log: Log) -> Built:
        available = {name: built for name, built in (self.given | self.done).items() if built.record.status == "built"}
        if absent := [name for name in cell.needs if name not in available]:
            raise MissingToolError(f"it is made from {', '.join(absent)}, which was not built")
        product, record.cached = self.builder.build(cell, builder, log, {n: available[n].package for n in cell.needs})
        record.status, record.notes = "built", product.notes
        record.unsigned = self.unsigned or any(available[name].record.unsigned for name in cell.needs)
        paths = {output.name_in_output(name): product.folder / name for name in product.hashes}
        files = [
            FileRecord(
                name=name,
                kind=output.kind_of(name),
                sha256=product.hashes[path.name],
                size=path.stat().st_size,
                cell=cell.id,
                builder=builder,
                tools=product.tools,
            )
            for name, path in paths.items()
        ]
        return Built(record, files, paths)
