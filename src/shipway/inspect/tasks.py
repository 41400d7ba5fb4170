"""The pieces of work into which inspection is split. Any process can do one, and gets the same result."""

import errno
from dataclasses import dataclass, field
from zipfile import ZipInfo

from shipway.inspect import metadata, record
from shipway.inspect.archives import Archive
from shipway.inspect.binaries import HEAD_SIZE, inspect_binary, recognise
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Artifact, Problem
from shipway.inspect.members import Found, MemberReader

ListedMember = tuple[ZipInfo, str, record.Entry | None]
Result = list[Found] | Artifact
_READ_AHEAD = 1 << 16


@dataclass(frozen=True)
class Task:
    """A piece of inspection work: a whole sdist, a bare binary, or a batch of a zip package's members."""

    outline: Artifact
    """The file's path, kind, size and name. A worker process starts in the same folder, so the path can be relative."""
    stored: int
    """The number of bytes of the file that the task reads."""
    unpacked: int
    members: tuple[ListedMember, ...] = ()
    allowance: int = 0
    secrets: dict[bytes, str] = field(default_factory=dict, repr=False)
    """The values to search for. A worker process has no credential in its environment."""

    def run(self) -> Result:
        """Do the inspection and return its result. A damaged or unreadable file is returned as a problem."""
        file = self.outline.file
        try:
            if self.outline.kind == "sdist":
                return metadata.read_sdist(file, self.secrets)
            with file.open("rb", buffering=_READ_AHEAD if self.members else 0) as stream:
                blob = Blob(stream, self.outline.size)
                if self.members:
                    reader = MemberReader(self.allowance, self.outline.kind == "symbols", self.secrets)
                    found = [item for member in self.members for item in reader.read(Archive(blob, []), *member)]
                    return [*found, *reader.leaks]
                if (format := recognise(blob.peek(0, HEAD_SIZE), file.name)) is None:
                    raise MalformedError("not a wheel, a NuGet package, or an ELF, PE, Mach-O or CUDA binary")
                return [*inspect_binary(blob, self.outline.name, format)]
        except (MalformedError, OSError) as error:
            return [problem_of(error)]


def problem_of(error: MalformedError | OSError) -> Problem:
    """Turn an error from reading a file into a Problem. Raise the error again if it means that the disk is full."""
    if not isinstance(error, OSError):
        return Problem(None, str(error))
    if error.errno == errno.ENOSPC:
        raise error
    return Problem(None, f"cannot be read: {error.strerror}")
