"""The source distribution."""

import re
import tarfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from shipway.builders import local
from shipway.builders.backends.recipe import Recipe
from shipway.builders.backends.recipes import backend_named
from shipway.builders.builder import Toolset
from shipway.builders.interpreter import python_for_metadata
from shipway.builders.job import Job
from shipway.builders.selection import Choice
from shipway.host.processes import Log
from shipway.packages.kind import Inputs, PackageKind, built_against
from shipway.packages.wheel.cells import with_siblings
from shipway.pipeline.cells import Cell, SdistCell, WheelCell
from shipway.pipeline.loading import Pipeline, Release
from shipway.sources import history
from shipway.sources.staging import Sources
from shipway.wording import some

_INCLUDING = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".pyx", ".pxd", ".pxi")
_SEARCHED = 1 << 20
_INCLUDE = re.compile(rb'^[ \t]*(?:#[ \t]*include|include|cdef extern from)[ \t]*"([^"\n]+)"', re.MULTILINE)


class Sdist(PackageKind[SdistCell]):
    def cells(self, release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
        if release.nightly:
            # What is built from an sdist would have the version that its sources state.
            return
        first_variants: dict[str, str] = {}
        for wheel in (cell for cell in earlier if release.settings.sdist and isinstance(cell, WheelCell)):
            first_variants.setdefault(release.folder_of(wheel.variant), wheel.variant)
        # Its build requirements come from where the wheels' do.
        index = {k: v for k, v in release.settings.environment.items() if k.startswith("PIP_") and v is not None}
        for folder, variant in first_variants.items():
            name, own = release.project_of(variant).name, None if folder == "." else variant
            cell = SdistCell(
                f"sdist-{own}" if own else "sdist", "sdist", name, release.configuration.name, own, environment=index
            )
            yield with_siblings(cell, (s for s in release.siblings.get(variant, ()) if s.to_build), earlier)

    def typed(self, cell: Cell) -> SdistCell:
        return SdistCell(**vars(cell))

    def flags(self, release: Release, cell: SdistCell) -> dict[str, list[str]]:
        return {}

    def choose(self, cell: SdistCell, pipeline: Pipeline, builder: str | None) -> Choice:
        return Choice("host")

    def toolset(self, cell: SdistCell, builder: str, sources: Sources, log: Log) -> Toolset:
        return local.python_toolset(python_for_metadata(sources, log), cell, sources, log)

    def make(self, job: Job[SdistCell], inputs: Inputs) -> list[Path]:
        job.stage_sources()
        job = replace(job, wheels=built_against(job.cell, inputs))
        variables = job.environment()
        if backend_named(job.release.project.backend).packs_only_commits:
            epoch = variables["SOURCE_DATE_EPOCH"]
            history.commit(job.sources.root, job.staged_root, job.sources.tracked, job.log, epoch)
        sdist = local.run_backend(job, python_for_metadata(job.sources, job.log), variables, Recipe(), "sdist")
        job.note(_review(job, sdist))
        return [sdist]


def _review(job: Job[SdistCell], sdist: Path) -> Iterator[str]:
    packed, included = _read_sdist(sdist)
    own, tracked = (_within(job.sources.project, names) for names in (job.sources.hashes, job.sources.tracked))
    if untracked := (packed & own) - tracked:
        yield f"the sdist holds files that git does not track: {some(sorted(untracked))}"
    # Include paths are not known here, so a file counts as present if the sdist has its name anywhere.
    absent = included - {PurePosixPath(name).name for name in packed}
    if lacking := [name for name in own if PurePosixPath(name).name in absent]:
        yield f"the sdist's sources include {some(sorted(lacking))}, which it lacks, so it may not build"


def _within(folder: Path, names: Collection[str]) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in map(Path, names) if path.is_relative_to(folder)}


def _read_sdist(sdist: Path) -> tuple[set[str], set[str]]:
    """The paths of its files, and the names of those that they include."""
    packed, included = set(), set()
    with tarfile.open(sdist) as archive:
        for member in archive:
            packed.add(member.name.partition("/")[2])
            if member.isfile() and member.name.endswith(_INCLUDING) and (stream := archive.extractfile(member)):
                paths = _INCLUDE.findall(stream.read(_SEARCHED))
                included |= {PurePosixPath(path.decode(errors="replace")).name for path in paths}
    return packed, included


PACKAGE_KIND = Sdist()
