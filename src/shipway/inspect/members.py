"""Inspect the members of a package. Each is unpacked once, for its checksum, its hash and its code."""

import bz2
import gzip
import hashlib
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple
from zipfile import ZipInfo

from shipway.inspect import binaries, leaks, record, symbol_files
from shipway.inspect.archives import MAX_NESTING, Archive, open_archive
from shipway.inspect.binaries import HEAD_SIZE, inspect_binary, recognise
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Binary, Leak, Problem, SymbolFile
from shipway.inspect.spool import Consumer, pour, spooled

ZIP = b"PK\x03\x04"
_ZIP_SUFFIXES = (".whl", ".nupkg", ".zip", ".jar", ".aar", ".egg")
_COMPRESSED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b\x08": gzip.open, b"\xfd7z": lzma.open, b"BZh": bz2.open}
_COMPRESSED_SUFFIXES = (".gz", ".tgz", ".xz", ".txz", ".bz2")
_DAMAGE = (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_PIECE = 1 << 20
# Each member costs time even if it is empty.
_COST_OF_A_MEMBER = 4096


class Altered(NamedTuple):
    path: str


class LfsPointer(NamedTuple):
    path: str


Found = Binary | SymbolFile | Problem | Altered | LfsPointer | Leak


@dataclass
class MemberReader:
    """An inspector of a package's members, which also descends into nested archives."""

    allowance: int
    """The number of bytes that the archives among the members may still unpack to."""
    symbols_only: bool
    secrets: dict[bytes, str]
    leaks: set[Leak] = field(default_factory=set)
    """The secrets that have been found in the members so far."""

    def read(self, archive: Archive, member: ZipInfo, path: str, entry: record.Entry | None) -> list[Found]:
        """Unpack and inspect one member, check it against its RECORD `entry`, and return what was found."""
        chunks = archive.chunks(member)
        digest = hashlib.new(entry.algorithm) if entry and entry.algorithm else None
        found = self._inspect_content(chunks, path, member.file_size, 0, digest.update if digest else None)
        read_whole = not any(isinstance(result, Problem) for result in found)
        if entry and digest and read_whole and not record.agrees(entry, digest.digest(), member.file_size):
            found.append(Altered(path))
        return found

    def _inspect_content(
        self, chunks: Iterator[bytes], path: str, size: int | None, depth: int, hasher: Consumer | None = None
    ) -> list[Found]:
        """Inspect one file's content, and return the binaries, symbol files, LFS pointers and problems in it.

        `size` is None if it is not known yet. `depth` is how deeply the file is nested in archives. `hasher` is fed the
        content.
        """
        if self.secrets:
            chunks = leaks.watching(chunks, path, self.secrets, self.leaks)
        try:
            head = b""
            while len(head) < HEAD_SIZE and (chunk := next(chunks, None)) is not None:
                head += chunk
            if inspect := self._inspector_for(head[:HEAD_SIZE], path, depth):
                with spooled(chain([head], chunks), size, hasher) as blob:
                    return inspect(blob)
            if size is not None or self.secrets:
                # Read to the end all the same: that is what verifies the checksum.
                pour(chain([head], chunks), size, hasher)
            return [LfsPointer(path)] if binaries.is_pointer(head) else []
        except MalformedError as error:
            return [Problem(path, str(error))]

    def _inspector_for(self, head: bytes, path: str, depth: int) -> Callable[[Blob], list[Found]] | None:
        """Return the function that inspects a file with these first bytes and this path.

        Return None if the file is neither a binary, a PDB nor an archive.
        """
        name = path.lower()
        if symbol_files.is_pdb(head, path):
            return lambda blob: [SymbolFile(path, symbol_files.pdb_id(blob))]
        if head[:3] in _COMPRESSED and name.endswith(_COMPRESSED_SUFFIXES):
            return partial(self._inspect_compressed, path, depth + 1)
        if format := recognise(head, path):
            return partial(self._inspect_binary, path, format, depth)
        if head.startswith(ZIP) and name.endswith(_ZIP_SUFFIXES):
            return partial(self._inspect_zip, path, depth + 1)
        return partial(self._inspect_tar, path, depth + 1) if _is_tar(head) else None

    def _inspect_binary(self, path: str, format: str, depth: int, blob: Blob) -> list[Found]:
        """Return the facts about a binary member.

        A file of symbols, or any binary in a symbols package, is returned as a SymbolFile.
        """
        binaries = inspect_binary(blob, path, format, judge=not self.symbols_only)
        if self.symbols_only or any(binary.kind == "symbols" for binary in binaries):
            return [symbol_files.of_binary(binary) for binary in binaries]
        return [replace(binary, nested=binary.nested or depth > 0) for binary in binaries]

    def _inspect_zip(self, path: str, depth: int, blob: Blob) -> list[Found]:
        _refuse_too_deep(depth)
        archive = open_archive(blob, self.allowance)
        self.allowance -= sum(member.file_size + _COST_OF_A_MEMBER for member in archive.members)
        contents = ((archive.chunks(m), f"{path}!/{m.filename}", m.file_size) for m in archive.members)
        return [found for content in contents for found in self._inspect_content(*content, depth)]

    def _inspect_compressed(self, path: str, depth: int, blob: Blob) -> list[Found]:
        _refuse_too_deep(depth)
        with _COMPRESSED[blob.read(0, 3)](blob.stream()) as stream:
            try:
                head = stream.read1(HEAD_SIZE)
            except (*_DAMAGE, OSError):
                # Test data is often damaged on purpose, and nothing can be loaded from this.
                return []
            name = path.rpartition("/")[2].rpartition(".")[0]
            inner, inner_depth = (path, depth - 1) if _is_tar(head) else (f"{path}!/{name}", depth)
            return self._inspect_content(chain([head], self._pieces(stream, counted=True)), inner, None, inner_depth)

    def _inspect_tar(self, path: str, depth: int, blob: Blob) -> list[Found]:
        _refuse_too_deep(depth)
        found: list[Found] = []
        try:
            with tarfile.open(fileobj=blob.stream(), mode="r:") as archive:
                for member in archive:
                    self._spend(_COST_OF_A_MEMBER + (member.size if member.issparse() else 0))
                    if member.isfile() and (stream := archive.extractfile(member)):
                        found += self._inspect_content(
                            self._pieces(stream), f"{path}!/{member.name}", member.size, depth
                        )
        except tarfile.TarError as error:
            raise MalformedError(f"cut short or damaged: not a valid tar archive ({error})") from error
        return found

    def _pieces(self, stream: IO[bytes], counted: bool = False) -> Iterator[bytes]:
        """Yield a stream's content in chunks, and charge them to the allowance if `counted` is true.

        Raise MalformedError if the stream is damaged.
        """
        try:
            while piece := stream.read(_PIECE):
                if counted:
                    self._spend(len(piece))
                yield piece
        except (*_DAMAGE, OSError) as error:
            raise MalformedError(f"cut short or damaged: it does not unpack ({error})") from error

    def _spend(self, size: int) -> None:
        """Subtract `size` from the allowance of unpacked bytes. Raise MalformedError if that overdraws it."""
        self.allowance -= size
        if self.allowance < 0:
            raise MalformedError("the archives inside this package unpack past the limit on size or ratio")


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def _refuse_too_deep(depth: int) -> None:
    if depth > MAX_NESTING:
        raise MalformedError(f"archives are nested deeper than the limit of {MAX_NESTING}")
