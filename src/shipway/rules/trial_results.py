"""The results of trials. Manifests store these, so a new field needs a default."""

from dataclasses import dataclass
from typing import Literal

THIS_MACHINE = "this machine"
Status = Literal["passed", "failed", "not run"]


@dataclass(frozen=True)
class Problem:
    """One cause of trouble in a trial, however many modules fail because of it."""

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
    """The result of one trial, such as installing and importing, of one package on one machine."""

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
    """Whether any machine can run this trial on such a package. If none can, the user has nothing to install."""

    @property
    def key(self) -> tuple[str, str | None]:
        """Return a key that is equal for results of the same trial of a package, even from different machines."""
        return self.trial, (self.python or self.platform) if self.trial == "clean" else None
