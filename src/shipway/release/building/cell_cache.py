"""The cache of finished cells."""

import posixpath
from pathlib import Path

from pydantic import TypeAdapter

from shipway import files
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.host import cache
from shipway.pipeline.kinds import kind_by_suffix, kind_named
from shipway.release.cell_result import Built
from shipway.release.manifest import CellRecord, FileRecord

_RECORD = ".shipway-product"
_ENTRY = TypeAdapter(tuple[CellRecord, list[FileRecord]])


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
    """Copy a cell's packages and signatures into a cache folder, and record and return its result."""
    files.remove_tree(folder)
    record = CellRecord(
        id=job.cell.id, status="built", builder=job.spec.builder, reused=sorted(job.reused), notes=job.notes
    )
    record.profile = profile
    own = []
    for file in (*made, *signatures):
        kind = kind_by_suffix(file.name) or kind_named("signature")
        if kind.name == "signature" and file not in signatures:
            raise BuildError(f"the build made {file.name}, which is no kind of package that shipway knows")
        name = posixpath.join(kind.folder or "", file.name)
        files.copy(file, folder / name)
        own.append(
            FileRecord(
                name=name,
                kind=kind.name,
                sha256=files.sha256(file),
                size=file.stat().st_size,
                cell=job.cell.id,
                builder=job.spec.builder,
                tools=job.spec.tools | job.tools,
            )
        )
    files.write_text(folder / _RECORD, _ENTRY.dump_json((record, own)).decode())
    return Built(record, own, {file.name: folder / file.name for file in own})
