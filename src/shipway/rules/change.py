"""The differences between two releases."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
    """One difference between the previous release and this one, such as a lost platform or a larger size."""

    package: str
    """The project's name, with a platform if the change is that platform's."""
    subject: str
    before: str
    now: str
    is_loss: bool
    artifact: str = ""
    variant: str | None = None
    platform: str | None = None
    items: tuple[str, ...] = ()
    """The things that were lost or added, one by one. A waiver names a lost one as its symbol."""
    message: str | None = None
    """The sentence that names the loss, where its subject does not say enough."""
    evidence: str | None = None
    is_grave: bool = False
    """Whether this is a loss that is hardly ever meant, and so an error."""


@dataclass(frozen=True)
class Comparison:
    version: str
    """The version of the previous release."""
    changes: tuple[Change, ...]
    known: tuple[tuple[str, str], ...]
    """Each project and platform that the previous release has."""
    unread: tuple[tuple[str, str], ...] = ()
    """Each package and member of the previous release that could not be read, and so was not compared."""
