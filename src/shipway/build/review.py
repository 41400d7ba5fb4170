"""Notes on a build that succeeded, for likely mistakes that its packages do not prove."""

import re
import tarfile
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from shipway.build.job import Job

_NATIVE_CPU = re.compile(r"-m(?:arch|cpu)=native|target-cpu=native|-xHost")
_UNUSED_BY_CMAKE = re.compile(r"Manually-specified variables were not used by the project:((?:\s+\w+$)+)", re.MULTILINE)
_INCLUDING = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".pyx", ".pxd", ".pxi")
_INCLUDE = re.compile(rb'^[ \t]*(?:#[ \t]*include|include|cdef extern from)[ \t]*"([^"\n]+)"', re.MULTILINE)
_NAMES_SHOWN = 5


def review_wheel(job: Job) -> Iterator[str]:
    for name, value in job.environment().items():
        if name.endswith(("FLAGS", "_ARGS")) and (flag := _NATIVE_CPU.search(value)):
            yield f"{name} has {flag[0]}, so the code can crash on a processor other than the builder's"
    log = job.log.file.read_text(encoding="utf-8") if job.log.file else ""
    unused = {name for names in _UNUSED_BY_CMAKE.findall(log) for name in names.split()}
    # CMake's own variables are often set for languages or systems that this cell lacks.
    if ours := [name for name in job.cell.cmake if name in unused and not name.startswith("CMAKE_")]:
        yield f'CMake did not use {_some(ours)}. Check the spelling under "cmake" in the pipeline'


def review_sdist(job: Job, sdist: Path) -> Iterator[str]:
    packed, included = _read_sdist(sdist)
    own, tracked = (_within(job.sources.project, names) for names in (job.sources.hashes, job.sources.tracked))
    if untracked := (packed & own) - tracked:
        yield f"the sdist holds files that git does not track: {_some(untracked)}"
    # Include paths are not known here, so a file counts as present if the sdist has its name anywhere.
    absent = included - {PurePosixPath(name).name for name in packed}
    if lacking := [name for name in own if PurePosixPath(name).name in absent]:
        yield f"the sdist's sources include {_some(lacking)}, which it lacks, so it may not build"


def _within(folder: Path, names: Collection[str]) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in map(Path, names) if path.is_relative_to(folder)}


def _read_sdist(sdist: Path) -> tuple[set[str], set[str]]:
    """The paths of its files, and the names of those that they include."""
    packed, included = set(), set()
    with tarfile.open(sdist) as archive:
        for member in archive:
            packed.add(member.name.partition("/")[2])
            if member.isfile() and member.name.endswith(_INCLUDING) and (stream := archive.extractfile(member)):
                paths = _INCLUDE.findall(stream.read())
                included |= {PurePosixPath(path.decode(errors="replace")).name for path in paths}
    return packed, included


def _some(names: Collection[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + f" and {more} more" * (more > 0)
