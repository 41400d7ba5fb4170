"""The differences between two releases."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Change:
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
    """What is gone, one by one, as waivers name it."""


@dataclass(frozen=True)
class Comparison:
    version: str
    """The previous release's."""
    changes: tuple[Change, ...]
    known: tuple[tuple[str, str], ...]
    """Each project and platform that the previous release has."""
    unread: tuple[tuple[str, str], ...] = ()
    """Each package and member of the previous release that could not be read, and so was not compared."""
