"""What a trial came to. Manifests keep these, so a new field needs a default."""

from dataclasses import dataclass
from typing import Literal

THIS_MACHINE = "this machine"
Status = Literal["passed", "failed", "not run"]


@dataclass(frozen=True)
class Problem:
    """One cause, however many modules fail for it."""

    severity: Literal["error", "warning", "note"]
    message: str
    fix: str
    detail: str | None = None
    path: str | None = None
    symbol: str | None = None
    """The module, library or dependency that is lacking, which a waiver can name."""
    modules: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    artifact: str
    trial: str
    machine: str
    python: str | None
    status: Status
    reason: str | None = None
    problems: tuple[Problem, ...] = ()
    command: str | None = None
    """The command that runs this trial again."""
    variant: str | None = None
    platform: str | None = None
    exists: bool = True
    """False if no machine can run this trial on such a package, so that the user has nothing to install."""

    @property
    def key(self) -> tuple[str, str | None]:
        """Results with one key are of the same trial of a package, perhaps on different machines."""
        return self.trial, (self.python or self.platform) if self.trial == "clean" else None
