"""Inspect packages and bare binaries, on several cores and in flat memory."""

import errno
import os
import tempfile
import threading
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from shipway.files import naming
from shipway.inspect import metadata, symbol_files
from shipway.inspect.archives import MAX_NESTING, MAX_RATIO, RATIO_APPLIES_FROM, Archive, open_archive
from shipway.inspect.binaries import HEAD_SIZE, inspect_binary, recognise
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Artifact, Binary, Metadata, Problem, SymbolFile
from shipway.pipeline.kinds import kind_by_suffix, kind_named

ReadProgress = Callable[[str, float], None]
"""Called with the name of the file in hand, and the share of all bytes that has been read."""

_Found = Binary | SymbolFile | Problem

_IN_MEMORY = 16 << 20
_BATCH = 4 << 20
_MAX_THREADS = 4
_ZIP = b"PK\x03\x04"
_NESTED_SUFFIXES = (".whl", ".nupkg", ".zip", ".jar", ".aar", ".egg")


def find_files(paths: Iterable[Path]) -> list[Path]:
    """What to inspect: every file that is named, and the packages and binaries in each folder."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in sorted(_in_folder(path, set())) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def _in_folder(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Links are followed. A folder that cannot be listed is a result too, so that inspection reports it."""
    visited.add(os.path.realpath(folder))
    try:
        entries = sorted((entry.is_symlink(), entry, entry.is_dir()) for entry in folder.iterdir())
    except OSError:
        yield folder
        return
    for _, entry, is_folder in entries:
        if not is_folder:
            yield from filter(_is_of_interest, [entry])
        elif os.path.realpath(entry) not in visited:
            yield from _in_folder(entry, visited)


def _is_of_interest(file: Path) -> bool:
    if kind_by_suffix(file.name):
        return not file.name.startswith("._")
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            return recognise(stream.read(HEAD_SIZE), file.name) is not None
    except OSError:
        # Inspection reports why it cannot be opened.
        return True


def inspect_files(files: Sequence[Path], progress: ReadProgress | None = None) -> list[Artifact]:
    total, done = sum(file.stat().st_size for file in files if os.access(file, os.R_OK)), 0

    def advance(name: str, size: int) -> None:
        nonlocal done
        done += size
        if progress:
            progress(name, min(done / max(total, 1), 1))

    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    # Members wait for their chunks of code, so the two cannot share a pool.
    with ThreadPoolExecutor(threads) as chunks, ThreadPoolExecutor(threads) as members:
        inspector = _Inspector(members, chunks, advance)
        try:
            return symbol_files.share_failures([inspector.artifact(file) for file in files])
        finally:
            inspector.stopped.set()


class _Inspector:
    def __init__(
        self, members: ThreadPoolExecutor, chunks: ThreadPoolExecutor, advance: Callable[[str, int], None]
    ) -> None:
        self._members, self._chunks, self._advance = members, chunks, advance
        self.stopped = threading.Event()
        self._lock = threading.Lock()
        self._file_name, self._allowance, self._symbols_only = "", 0, False

    def artifact(self, file: Path) -> Artifact:
        by_suffix = kind_by_suffix(file.name)
        kind = by_suffix.name if by_suffix else "binary"
        self._file_name, size = file.name, 0
        try:
            size = file.stat().st_size
            if not (file.is_file() or file.is_dir()):
                raise MalformedError("not a regular file")
            if kind == "sdist":
                return metadata.read_sdist(file)
            with file.open("rb", buffering=0) as stream:
                blob = Blob(stream, size)
                head = blob.peek(0, HEAD_SIZE)
                if kind != "binary" or head.startswith(_ZIP):
                    return self._package(file, open_archive(blob))
                if (format := recognise(head, file.name)) is None:
                    raise MalformedError("not a wheel, a NuGet package, or an ELF, PE, Mach-O or CUDA binary")
                binaries = inspect_binary(blob, file.name, format, self._map_chunks)
                self._advance(file.name, size)
                return Artifact(file, kind, size, binaries=tuple(binaries))
        except MalformedError as error:
            return Artifact(file, kind, size, problems=(Problem(None, str(error)),))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            return Artifact(file, kind, size, problems=(Problem(None, f"cannot be read: {error.strerror}"),))

    def _map_chunks(self, function: Callable[[Any], Any], chunks: Iterable[Any]) -> Iterable[Any]:
        chunks = list(chunks)
        return self._chunks.map(function, chunks) if len(chunks) > 8 else map(function, chunks)

    def _package(self, file: Path, archive: Archive) -> Artifact:
        self._allowance = max(RATIO_APPLIES_FROM, archive.blob.size * MAX_RATIO)
        kind = metadata.kind_of(archive, file.name)
        self._symbols_only = kind == "symbols"
        # NuGet escapes the names of its members as a URL does.
        paths = [unquote(m.filename) if kind_named(kind).ecosystem == "nuget" else m.filename for m in archive.members]
        members = [(member, path.replace("\\", "/")) for member, path in zip(archive.members, paths, strict=True)]

        def inspect_batch(batch: list[tuple[zipfile.ZipInfo, str]]) -> list[_Found]:
            return [result for member, path in batch for result in self._member(archive, member, path, 0)]

        results = list(chain.from_iterable(self._members.map(inspect_batch, _batches(members))))
        results += [Problem(path, "the archive holds this name twice") for path, n in Counter(paths).items() if n > 1]
        problems = sorted((result for result in results if isinstance(result, Problem)), key=lambda p: p.path or "")
        binaries = sorted((result for result in results if isinstance(result, Binary)), key=lambda b: b.path)
        symbols = tuple(sorted((r for r in results if isinstance(r, SymbolFile)), key=lambda found: found.path))
        described: Metadata | None = None
        try:
            described = metadata.of_wheel(archive, file.name) if kind == "wheel" else metadata.of_nuget(archive)
        except MalformedError as error:
            problems = problems or [Problem(None, str(error))]
        if not members:
            problems.append(Problem(None, "the archive is empty"))
        names, unpacked = tuple(path for _, path in members), sum(member.file_size for member, _ in members)
        return Artifact(
            file, kind, archive.blob.size, described, names, tuple(binaries), tuple(problems), symbols, unpacked
        )

    def _member(self, archive: Archive, member: zipfile.ZipInfo, path: str, depth: int) -> Sequence[_Found]:
        try:
            chunks = self._tracked(archive.chunks(member), member, depth)
            head = b""
            while len(head) < HEAD_SIZE and (chunk := next(chunks, None)) is not None:
                head += chunk
            is_archive = head.startswith(_ZIP) and path.lower().endswith(_NESTED_SUFFIXES)
            format = recognise(head[:HEAD_SIZE], path)
            is_pdb = symbol_files.is_pdb(head, path)
            if format is None and not is_archive and not is_pdb:
                # Read to the end all the same: that is what verifies the checksum.
                for _ in chunks:
                    pass
                return ()
            with _spooled(chain([head], chunks), member.file_size) as blob:
                if is_pdb:
                    return [SymbolFile(path, symbol_files.pdb_id(blob))]
                if format is None:
                    return self._nested(blob, path, depth + 1)
                binaries = inspect_binary(blob, path, format, self._map_chunks, judge=not self._symbols_only)
                if self._symbols_only or any(binary.kind == "symbols" for binary in binaries):
                    return [symbol_files.of_binary(binary) for binary in binaries]
                return [replace(binary, nested=depth > 0) for binary in binaries]
        except MalformedError as error:
            return [Problem(path, str(error))]

    def _nested(self, blob: Blob, path: str, depth: int) -> list[_Found]:
        if depth > MAX_NESTING:
            raise MalformedError(f"archives are nested deeper than the limit of {MAX_NESTING}")
        with self._lock:
            archive = open_archive(blob, self._allowance)
            # Each member costs time even if it is empty.
            self._allowance -= sum(member.file_size + 4096 for member in archive.members)
        return [found for m in archive.members for found in self._member(archive, m, f"{path}!/{m.filename}", depth)]

    def _tracked(self, chunks: Iterator[bytes], member: zipfile.ZipInfo, depth: int) -> Iterator[bytes]:
        for chunk in chunks:
            if self.stopped.is_set():
                raise CancelledError
            if chunk and not depth:
                self._advance(self._file_name, len(chunk) * member.compress_size // member.file_size)
            yield chunk


def _batches(members: list[tuple[zipfile.ZipInfo, str]]) -> Iterator[list[tuple[zipfile.ZipInfo, str]]]:
    """The largest first, as it decides when the work ends. Small members share a task."""
    batch, size = [], 0
    for entry in sorted(members, key=lambda entry: -entry[0].file_size):
        batch.append(entry)
        if (size := size + entry[0].file_size) >= _BATCH:
            yield batch
            batch, size = [], 0
    yield batch


@contextmanager
def _spooled(chunks: Iterable[bytes], size: int) -> Iterator[Blob]:
    if size <= _IN_MEMORY:
        yield Blob.of(b"".join(chunks))
        return
    # The file has no name, so it is gone however the process ends.
    with naming(tempfile.gettempdir()), tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        file.flush()
        yield Blob(file, size)
