"""The pieces of work into which inspection is split. Any process can do one, and gets the same result."""

import errno
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from shipway.inspect import leaks, metadata, record
from shipway.inspect.archives import Archive, Member
from shipway.inspect.binaries import inspect_binary
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Artifact, Problem
from shipway.inspect.machine.screen import Mapper
from shipway.inspect.members import Found, MemberReader

Advance = Callable[[int], None]
Result = list[Found] | Artifact
_READ_AHEAD = 1 << 16


@dataclass(frozen=True)
class Task:
    """A piece of inspection work on one file, which can be pickled and sent to a worker process."""

    file: Path
    stored: int
    """The number of bytes of the file that the task reads."""
    unpacked: int
    secrets: dict[bytes, str] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    """The values to search for. A worker process has no credential in its environment."""

    def run(self, mapper: Mapper, advance: Advance) -> Result:
        """Do the inspection and return its result. A damaged or unreadable file is returned as a problem."""
        try:
            return self._run(mapper, advance)
        except (MalformedError, OSError) as error:
            return [problem_of(error)]

    def _run(self, mapper: Mapper, advance: Advance) -> Result:
        """Do the inspection, and raise if the file is damaged or unreadable. Each subclass implements this."""
        raise NotImplementedError


def problem_of(error: MalformedError | OSError) -> Problem:
    """Turn an error from reading a file into a Problem. Raise the error again if it means that the disk is full."""
    if not isinstance(error, OSError):
        return Problem(None, str(error))
    if error.errno == errno.ENOSPC:
        raise error
    return Problem(None, f"cannot be read: {error.strerror}")


@dataclass(frozen=True)
class SdistTask(Task):
    """The task of reading a whole sdist."""

    def _run(self, mapper: Mapper, advance: Advance) -> Result:
        """Read the sdist, and return the facts about it."""
        sdist = metadata.read_sdist(self.file)
        return replace(sdist, leaks=tuple(sorted(leaks.in_sdist(self.file, self.secrets)))) if self.secrets else sdist


@dataclass(frozen=True)
class BinaryTask(Task):
    """The task of inspecting a binary that is not inside a package."""

    format: str
    name: str

    def _run(self, mapper: Mapper, advance: Advance) -> Result:
        """Open the binary file, and return the facts about it."""
        with self.file.open("rb", buffering=0) as stream:
            return [*inspect_binary(Blob(stream, self.stored), self.name, self.format, mapper)]


@dataclass(frozen=True)
class MembersTask(Task):
    """The task of inspecting a batch of a zip package's members."""

    members: tuple[tuple[Member, str, record.Entry | None], ...]
    allowance: int
    symbols_only: bool

    def _run(self, mapper: Mapper, advance: Advance) -> Result:
        """Unpack and inspect each member of the batch, and return everything that was found."""
        reader = MemberReader(self.allowance, self.symbols_only, mapper, advance, self.secrets)
        with self.file.open("rb", buffering=_READ_AHEAD) as stream:
            archive = Archive(Blob(stream, self.file.stat().st_size), [])
            return [*(found for member in self.members for found in reader.read(archive, *member)), *reader.leaks]
