"""The source distribution."""

import gzip
import os
import re
import tarfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from shipway import files
from shipway.builders.frontend import Frontend
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.pipeline.backends import backend_named
from shipway.sources import history
from shipway.terminal import printable
from shipway.wording import some

_INCLUDING = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".pyx", ".pxd", ".pxi")
_SEARCHED = 1 << 20
_INCLUDE = re.compile(rb'^[ \t]*(?:#[ \t]*include|include|cdef extern from)[ \t]*"([^"\n]+)"', re.MULTILINE)


def make_sdist(job: Job) -> list[Path]:
    """Build the sdist from the files that git tracks, and note those that it may wrongly lack."""
    sources = job.sources
    epoch = job.spec.variables["SOURCE_DATE_EPOCH"]
    _remove_untracked(job)
    if backend_named(job.spec.backend).packs_only_commits:
        history.commit(sources.root, job.spec.staged_root, sources.tracked, job.log, epoch)
    strays = sorted(map(printable, _within(sources.project, sources.strays)))
    left_out = [f"the sdist leaves out {some(strays)}, which git does not track"] if strays else []
    try:
        sdist = Frontend(job, "sdist").build()
    except BuildError as error:
        raise BuildError("\n".join([str(error), *left_out])) from error
    make_repeatable(sdist, int(epoch or 0))
    job.notes.extend([*left_out, *_review(job, sdist)])
    return [sdist]


def _remove_untracked(job: Job) -> None:
    for name in job.sources.hashes.keys() - set(job.sources.tracked):
        (file := job.spec.staged_root / name).unlink()
        with suppress(OSError):
            os.removedirs(file.parent)


def make_repeatable(sdist: Path, epoch: int) -> None:
    """Repack an sdist without owners or times later than `epoch`, so that equal sources give equal bytes."""
    with (
        files.replacing(sdist) as partial,
        tarfile.open(sdist) as old,
        partial.open("wb") as stream,
        gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as compressed,
        tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as new,
    ):
        for member in old:
            member.mtime = min(int(member.mtime), epoch)
            member.uid = member.gid = 0
            member.uname = member.gname = ""
            member.pax_headers = {}
            new.addfile(member, old.extractfile(member) if member.isfile() else None)


def _review(job: Job, sdist: Path) -> Iterator[str]:
    """Yield a note if the sdist lacks files that its sources include."""
    packed, included = _read_sdist(sdist)
    own = _within(job.sources.project, job.sources.hashes)
    # Include paths are not known here, so a file counts as present if the sdist has its name anywhere.
    absent = included - {PurePosixPath(name).name for name in packed}
    if lacking := [name for name in own if PurePosixPath(name).name in absent]:
        yield f"the sdist's sources include {some(sorted(lacking))}, which it lacks, so it may not build"


def _within(folder: Path, names: Collection[str]) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in map(Path, names) if path.is_relative_to(folder)}


def _read_sdist(sdist: Path) -> tuple[set[str], set[str]]:
    """Return the paths of an sdist's files, and the base names of the files that its C and Cython sources include."""
    packed, included = set(), set()
    with tarfile.open(sdist) as archive:
        for member in archive:
            packed.add(member.name.partition("/")[2])
            if member.isfile() and member.name.endswith(_INCLUDING) and (stream := archive.extractfile(member)):
                paths = _INCLUDE.findall(stream.read(_SEARCHED))
                included |= {PurePosixPath(path.decode(errors="replace")).name for path in paths}
    return packed, included
