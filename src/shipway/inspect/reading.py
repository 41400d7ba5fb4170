"""Open each file, split it into tasks, and join their results."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from shipway.inspect import irregularities, leaks, metadata, record, symbol_files, workers
from shipway.inspect.archives import MAX_RATIO, RATIO_APPLIES_FROM, Archive, open_archive
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Artifact, Binary, Leak, Problem, SymbolFile
from shipway.inspect.helpers import Helper
from shipway.inspect.members import ZIP, Altered, LfsPointer
from shipway.inspect.tasks import ListedMember, Result, Task, problem_of
from shipway.pipeline.kinds import IN_WHEEL_FORMAT, kind_by_suffix, kind_named

_BATCH = 2 << 20


class _Opened(NamedTuple):
    outline: Artifact
    tasks: Sequence[Task] = ()
    bad_metadata: Problem | None = None


def read_files(
    files: Sequence[Path],
    names: Mapping[Path, str],
    helpers: list[Helper],
    progress: Callable[[str, float], None] | None,
    for_an_index: bool,
) -> list[Artifact]:
    """Inspect the files in this process and in the worker processes, and return the facts about each, in order."""
    opened = [_open(file, names.get(file, file.name), for_an_index) for file in files]
    sought = leaks.wanted()
    tasks = [replace(task, secrets=sought) for file in opened for task in file.tasks]
    results = iter(workers.run_all(tasks, helpers, progress))
    return symbol_files.share_failures(
        [_merge_results(file, list(islice(results, len(file.tasks)))) for file in opened]
    )


def _open(file: Path, name: str, for_an_index: bool) -> _Opened:
    """Identify a file, and return its first facts and the tasks that will inspect it.

    A file that cannot be read gets a problem and no tasks.
    """
    by_suffix = kind_by_suffix(file.name)
    outline = Artifact(file, by_suffix.name if by_suffix else "binary", 0, label=name)
    try:
        outline = replace(outline, size=(size := file.stat().st_size))
        if not (file.is_file() or file.is_dir()):
            raise MalformedError("not a regular file")
        with file.open("rb", buffering=0) as stream:
            blob = Blob(stream, size)
            if outline.kind == "sdist" or (outline.kind == "binary" and blob.peek(0, len(ZIP)) != ZIP):
                return _Opened(outline, [Task(outline, size, size)])
            return _open_package(outline, open_archive(blob), for_an_index)
    except (MalformedError, OSError) as error:
        return _Opened(replace(outline, problems=(problem_of(error),)))


def _open_package(outline: Artifact, archive: Archive, for_an_index: bool) -> _Opened:
    """Read a zip package's member list, metadata and RECORD, and split its members into inspection tasks."""
    file = outline.file
    kind = metadata.kind_of(archive, outline.file.name)
    # NuGet escapes the names of its members as a URL does.
    is_escaped = kind_named(kind).ecosystem == "nuget"
    stored = [unquote(member.filename) if is_escaped else member.filename for member in archive.members]
    paths = tuple(path.replace("\\", "/") for path in stored)
    problems = [Problem(path, "the archive holds this name twice") for path, n in Counter(stored).items() if n > 1]
    if not paths:
        problems.append(Problem(None, "the archive is empty"))
    unpacked = sum(member.file_size for member in archive.members)
    outline = replace(outline, kind=kind, members=paths, problems=tuple(problems), unpacked_size=unpacked)
    executable = (path for path, m in zip(paths, archive.members, strict=True) if m.external_attr >> 16 & 0o111)
    outline = replace(outline, executable_members=frozenset(executable))
    entries: dict[str, record.Entry] = {}
    bad_metadata = None
    try:
        described = metadata.of_wheel(archive, file.name) if kind in IN_WHEEL_FORMAT else metadata.of_nuget(archive)
        outline = replace(outline, metadata=described)
        if kind == "wheel":
            entries, compared = record.read(archive, set(paths))
            outline = replace(outline, record=compared)
        outline = irregularities.added_to(outline, archive) if for_an_index else outline
    except MalformedError as error:
        bad_metadata = Problem(None, str(error))
    batches = list(_batches([(m, path, entries.get(path)) for m, path in zip(archive.members, paths, strict=True)]))
    tasks = []
    for batch in batches:
        size = sum(member.compress_size for member, _, _ in batch)
        allowance = max(RATIO_APPLIES_FROM // len(batches), size * MAX_RATIO)
        work = sum(member.file_size for member, _, _ in batch)
        tasks.append(Task(Artifact(file, kind, outline.size), size, work, tuple(batch), allowance))
    return _Opened(outline, tasks, bad_metadata)


def _batches(members: list[ListedMember]) -> Iterator[list[ListedMember]]:
    """Group members into batches of about 2 MiB, one for each task.

    A large member gets a batch of its own. Small members stay in the archive's order, so that one read of the file
    brings many.
    """
    batch = []
    size = 0
    for entry in members:
        if entry[0].file_size >= _BATCH:
            yield [entry]
            continue
        batch.append(entry)
        if (size := size + entry[0].file_size) >= _BATCH:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _merge_results(opened: _Opened, results: list[Result]) -> Artifact:
    """Merge the results of a file's tasks into its first facts, and return the finished artifact."""
    artifact = opened.outline
    if whole := next((result for result in results if isinstance(result, Artifact)), None):
        return replace(whole, label=artifact.label)
    found = [item for result in results if isinstance(result, list) for item in result]
    problems = [*artifact.problems, *dict.fromkeys(item for item in found if isinstance(item, Problem))]
    if opened.bad_metadata and not problems:
        problems.append(opened.bad_metadata)
    altered = sorted(item.path for item in found if isinstance(item, Altered))
    return replace(
        artifact,
        record=artifact.record._replace(altered=tuple(altered)),
        binaries=tuple(sorted((item for item in found if isinstance(item, Binary)), key=lambda binary: binary.path)),
        lfs_pointers=tuple(sorted(item.path for item in found if isinstance(item, LfsPointer))),
        leaks=tuple(sorted(item for item in found if isinstance(item, Leak))),
        problems=tuple(sorted(problems, key=lambda problem: problem.path or "")),
        symbol_files=tuple(sorted((item for item in found if isinstance(item, SymbolFile)), key=lambda s: s.path)),
    )
