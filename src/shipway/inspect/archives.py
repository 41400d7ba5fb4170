"""Read a zip archive's members as streams, within limits. No member's name ever reaches the file system."""

import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZipInfo

from shipway.inspect.blob import Blob, MalformedError

try:
    from isal import isal_zlib as zlib
except ImportError:
    # isal unpacks much faster, but has no wheel for Windows on Arm.
    import zlib  # type: ignore[no-redef]

MAX_MEMBERS = 250_000
MAX_UNPACKED = 32 << 30
MAX_RATIO = 200
RATIO_APPLIES_FROM = 128 << 20
MAX_NESTING = 3
# Larger pieces fall out of the processor's cache, and cost a page fault for every page.
_READ_SIZE = 1 << 18
_INFLATE_SIZE = 1 << 20
_ENCRYPTED = 0x41


class Archive(NamedTuple):
    blob: Blob
    members: list[ZipInfo]
    directory: zipfile.ZipFile | None = None
    """Everything that the zip directory states. It is closed, and a worker process does not get it."""

    def chunks(self, member: ZipInfo) -> Iterator[bytes]:
        """Yield a member's decompressed content in chunks.

        Raise MalformedError if it is encrypted or damaged. The size and checksum are verified only once the iterator is
        exhausted.
        """
        if member.flag_bits & _ENCRYPTED:
            raise MalformedError("it is encrypted")
        size = checksum = 0
        try:
            for chunk in self._unpack(member):
                size += len(chunk)
                checksum = zlib.crc32(chunk, checksum)
                if size > member.file_size:
                    break
                yield chunk
        except zlib.error as error:  # type: ignore[misc]  # isal's stub omits the base class
            raise MalformedError(f"damaged: it does not decompress ({error})") from error
        if size != member.file_size or checksum != member.CRC:
            raise MalformedError("damaged: its size or CRC checksum is not the one that the archive states")

    def read(self, member: ZipInfo, limit: int = 16 << 20) -> bytes:
        """Return a member's whole content. Raise MalformedError if it is damaged or larger than `limit` bytes."""
        if member.file_size > limit:
            raise MalformedError(f"{member.filename} is larger than the limit of {limit >> 20} MiB")
        return b"".join(self.chunks(member))

    def _unpack(self, member: ZipInfo) -> Iterator[bytes]:
        """Yield a member's decompressed content in chunks, without verifying its size or checksum."""
        signature, name_size, extra_size = self.blob.unpack("<4s22xHH", member.header_offset)
        if signature != b"PK\x03\x04":
            raise MalformedError("damaged: its header is missing")
        start = member.header_offset + 30 + name_size + extra_size
        end = start + member.compress_size
        pieces = (self.blob.read(at, min(_READ_SIZE, end - at)) for at in range(start, end, _READ_SIZE))
        if member.compress_type == zipfile.ZIP_STORED:
            yield from pieces
        elif member.compress_type == zipfile.ZIP_DEFLATED:
            inflater = zlib.decompressobj(-15)
            for piece in pieces:
                while piece and not inflater.eof:
                    yield inflater.decompress(piece, _INFLATE_SIZE)
                    piece = inflater.unconsumed_tail
            yield inflater.flush()
        else:
            yield from self._unpack_rare_method(member)

    def _unpack_rare_method(self, member: ZipInfo) -> Iterator[bytes]:
        try:
            with zipfile.ZipFile(self.blob.stream()) as archive, archive.open(member.filename) as stream:
                yield from iter(lambda: stream.read(_READ_SIZE), b"")
        except Exception as error:
            raise MalformedError(f"its compression method {member.compress_type} cannot be read ({error})") from error


def open_archive(blob: Blob, allowance: int = MAX_UNPACKED) -> Archive:
    """List a zip archive's members. Raise MalformedError if its directory is damaged, or if it is past a limit.

    The limits are on the number of members, the unpacked size and the compression ratio. `allowance` is how many bytes
    the archive may unpack to. A nested archive gets what its parents left.
    """
    _refuse_too_many(_stated_member_count(blob))
    try:
        with zipfile.ZipFile(blob.stream()) as archive:
            members = [info for info in archive.infolist() if not info.filename.endswith("/") or info.file_size]
    except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, OverflowError) as error:
        cut = blob.peek(0, 2) == b"PK"
        cause = "cut short or damaged: the zip directory at its end cannot be read" if cut else "not a zip archive"
        raise MalformedError(cause if blob.size else "the file is empty") from error
    _refuse_too_many(len(members))
    total = sum(member.file_size for member in members)
    if total > min(allowance, MAX_UNPACKED):
        raise MalformedError(f"it unpacks to {total:,} bytes, past the limit of {min(allowance, MAX_UNPACKED):,}")
    for unpacked, packed in ((total, blob.size), *((m.file_size, m.compress_size) for m in members)):
        if unpacked > max(RATIO_APPLIES_FROM, packed * MAX_RATIO):
            raise MalformedError(f"{packed:,} bytes unpack to {unpacked:,}, past the limit on the ratio, {MAX_RATIO}:1")
    return Archive(blob, members, archive)


def _refuse_too_many(count: int) -> None:
    if count > MAX_MEMBERS:
        raise MalformedError(f"it has {count:,} members, past the limit of {MAX_MEMBERS:,}")


def _stated_member_count(blob: Blob) -> int:
    """Return the number of members that the Zip64 end record states, or 0 if there is no such record.

    This is read ahead of zipfile, which takes seconds to list a million members. Only Zip64 can state so many.
    """
    tail = blob.peek(max(blob.size - 98, 0), 98)
    return int.from_bytes(tail[32:40], "little") if tail.startswith(b"PK\x06\x06") else 0
