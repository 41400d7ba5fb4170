"""Resolve one cell, and find its package in the cache or build it."""

import posixpath
import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import TypeAdapter

from shipway import files
from shipway.builders.compiler_cache import with_compiler_cache
from shipway.builders.job import BuildRequest, Inputs, Job
from shipway.builders.steps.sharing import staged
from shipway.errors import BuildError, MissingToolError, StepError
from shipway.host import cache
from shipway.host.processes import Log
from shipway.packages.registry import PACKAGE_KINDS
from shipway.packages.signing import sign_packages
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import is_staged
from shipway.pipeline.cells.nuget import packs_a_project
from shipway.pipeline.kinds import kind_in_an_output_folder
from shipway.pipeline.release import Release
from shipway.release.building.profiling import make_with_profile
from shipway.release.building.training_runs import training_runs
from shipway.release.cell_result import Built
from shipway.release.manifest import CellRecord, FileRecord
from shipway.sources.staging import Sources

_RECORD = ".shipway-product"
_ENTRY = TypeAdapter(tuple[CellRecord, list[FileRecord]])


@dataclass(frozen=True)
class CellBuilder:
    release: Release
    sources: Sources
    scratch: Path | None = None
    """The folder for built packages when the cache is bypassed, or None when the cache is used."""
    keeps_failures: bool = False
    object_stores: Mapping[str, Path] = field(default_factory=dict)
    """The folder of compiled objects for each cell, by id, that shares them with other cells in this run."""
    started: float = field(default_factory=time.time)

    def job_for(self, cell: Cell, builder: str, log: Log, inputs: Inputs, sdist: Path | None = None) -> Job:
        """Resolve the cell's specification on this machine, and return the job that builds it.

        If an `sdist` is given, it is built in place of the sources.
        """
        cell = replace(cell, build_from=None) if sdist else cell
        sources = self.sources.at(self.release.folder_of(cell.variant))
        sources = sources.with_history() if packs_a_project(cell) else sources
        request = BuildRequest(cell, self.release.of_variant(cell.variant), sources, log, inputs, sdist)
        # An sdist is proved beside the libraries that the steps made for the release's own wheel.
        reuses_steps = self.scratch is None or sdist is not None

        def resolved(since: float) -> Job:
            spec = PACKAGE_KINDS[cell.kind].resolve(replace(request, since=since), builder)
            return Job(spec, sources, log, inputs, sdist, since, reuses_steps, notes=list(spec.recipe.notes))

        # Only a cached package is taken without asking the indexes. A new one gets today's build requirements.
        remembered = resolved(0) if self.scratch is None else None
        if remembered and is_cached(remembered.spec.key):
            return remembered
        try:
            return resolved(self.started)
        except BuildError as error:
            if remembered is None:
                raise
            log.write(f"== the build requirements of an earlier run are used, because {error}")
            remembered.reused.add("its build requirements")
            return remembered

    def build(self, job: Job) -> Built:
        key = job.spec.key
        with cache.workspace(job.work, job.log):
            if self.scratch is None and (cached := find_cached(key)):
                return cached
            try:
                made, profile = self._make(job)
                signatures = sign_packages(job, made)
            except (BuildError, OSError) as error:
                if self.keeps_failures and is_staged(job.cell, job.release) and not isinstance(error, StepError):
                    cache.keep_workspace(job.work, key)
                raise
            folder = (self.scratch or cache.root() / "cells") / key
            return keep_built(folder, job, made, signatures, profile)

    def _make(self, job: Job) -> tuple[list[Path], str | None]:
        """Make the job's packages, and return them with the digest of their profile, if they were trained."""
        try:
            cases = [] if job.sdist else training_runs(job.release, job.cell, job.spec.builder)
        except MissingToolError as error:
            job.notes.append(f"it was built without a profile: {error}")
            cases = []
        if cases:
            return make_with_profile(job, cases)
        job = with_compiler_cache(job, self.object_stores.get(job.cell.id), may_persist=self.scratch is None)
        with staged(job) if is_staged(job.cell, job.release) else nullcontext():
            return PACKAGE_KINDS[job.cell.kind].make(job), None

    def kept_project(self, job: Job, error: Exception) -> Path | None:
        spec = job.spec.steps if isinstance(error, StepError) and job.spec.steps else job.spec
        project = spec.staged_root / spec.subfolder
        return project if self.keeps_failures and project.is_dir() else None


def is_cached(key: str) -> bool:
    return (cache.root() / "cells" / key / _RECORD).is_file()


def find_cached(key: str) -> Built | None:
    """Return a cell's result by its cache key, or None if its files are absent or have been altered."""
    folder = cache.root() / "cells" / key
    try:
        record, own = _ENTRY.validate_json((folder / _RECORD).read_bytes())
        is_intact = all(files.sha256(folder / file.name) == file.sha256 for file in own)
    except (OSError, ValueError):
        return None
    record.cached = True
    return Built(record, own, {file.name: folder / file.name for file in own}) if is_intact else None


def keep_built(folder: Path, job: Job, made: list[Path], signatures: list[Path], profile: str | None) -> Built:
    files.remove_tree(folder)
    record = CellRecord(
        id=job.cell.id, status="built", builder=job.spec.builder, reused=sorted(job.reused), notes=job.notes
    )
    record.profile = profile
    own = []
    for file in (*made, *signatures):
        kind = kind_in_an_output_folder(file.name)
        if kind.name == "signature" and file not in signatures:
            raise BuildError(f"the build made {file.name}, which is no kind of package that shipway knows")
        name = posixpath.join(kind.folder or "", file.name)
        files.copy(file, folder / name)
        own.append(FileRecord.of(file, name, job.cell.id, job.spec.builder, job.spec.tools | job.tools))
    files.write_text(folder / _RECORD, _ENTRY.dump_json((record, own)).decode())
    return Built(record, own, {file.name: folder / file.name for file in own})
