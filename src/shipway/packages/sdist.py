"""The source distribution."""

import gzip
import os
import tarfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from shipway import files
from shipway.builders.frontend import Frontend
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.pipeline.backends import backend_named
from shipway.sources import history
from shipway.terminal import printable
from shipway.wording import some


def make_sdist(job: Job) -> list[Path]:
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
    job.notes.extend(left_out)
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


def _within(folder: Path, names: Collection[str]) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in map(Path, names) if path.is_relative_to(folder)}
