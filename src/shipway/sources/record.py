"""What a manifest says about the sources."""

from pydantic import BaseModel


class Source(BaseModel, defer_build=True):
    revision: str | None
    dirty: bool | None
    digest: str
    """The digest of the content of every source file, whatever its line endings on this machine."""
    untracked: list[str] = []
    """The first few source files that the revision does not hold."""
