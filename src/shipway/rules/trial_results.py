"""The results of trials. Manifests store these, so a new field needs a default."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, Self

from shipway.secrets import redact

THIS_MACHINE = "this machine"
SMOKE = "smoke"
"""The name of the trial whose commands the pipeline states."""
SPEED = "speed"


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not run"


class Obstacle(StrEnum):
    """Why a trial was not run, unless it was left out or does not apply."""

    CANNOT = "cannot"
    """This machine is of another system, or lacks an emulator or a GPU."""
    WENT_WRONG = "went wrong"
    """The network, a dependency or a tool failed. That stops a release."""


@dataclass(frozen=True)
class Observation:
    severity: Literal["error", "warning", "note"]
    message: str
    fix: str
    detail: str | None = None
    path: str | None = None
    symbol: str | None = None
    """The module, library or dependency that is lacking, which a waiver can name."""
    modules: tuple[str, ...] = ()
    cause: str | None = None
    """A text that is equal for observations with one cause. Those that no waiver names are reported as one."""


@dataclass(frozen=True)
class Timing:
    """The time of a benchmark, or of one of its cases, on a package over that on the previous release."""

    command: str
    case: str | None
    ratio: float
    low: float
    high: float
    """This and `low` bound the ratio's confidence interval."""
    runs: int
    tolerance: float
    previous: str
    """The file that it was compared with."""

    @property
    def verdict(self) -> Literal["slower", "passed", "unknown"]:
        limit = 1 + self.tolerance
        return "slower" if self.low > limit else "passed" if self.high <= limit else "unknown"

    @property
    def name(self) -> str:
        return self.case or self.command

    @property
    def figures(self) -> str:
        return f"{self.ratio:.2f} ({self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True, kw_only=True)
class TrialResult:
    artifact: str = ""
    trial: str = SMOKE
    machine: str = THIS_MACHINE
    python: str | None = None
    status: Status
    obstacle: Obstacle | None = None
    reason: str | None = None
    problems: tuple[Observation, ...] = ()
    command: str | None = None
    """A smoke test's command, or the one that runs another trial again."""
    variant: str | None = None
    platform: str | None = None
    exists: bool = True
    """Whether any machine can run this trial on such a package. If none can, the user has nothing to install."""
    part: str = ""
    """A word that tells apart the results of a trial that runs more than once on one platform."""
    gpu: bool = False
    where: str | None = None
    """The kind of machine on which it ran, such as "native"."""
    pythons: tuple[str, ...] = ()
    """Every Python on which it ran."""
    timings: tuple[Timing, ...] = ()

    @property
    def key(self) -> tuple[object, ...]:
        """Return a key that is equal for results of the same trial of a package, even from different machines."""
        return (self.command, self.gpu) if self.trial == SMOKE else (self.trial, self.platform, self.part)

    @property
    def is_open(self) -> bool:
        """Return whether the trial applies, and has yet to run."""
        return self.status == Status.NOT_RUN and self.exists

    @property
    def may_hide_a_regression(self) -> bool:
        """Return whether it has passed with failures that a destination's previous release might turn into errors."""
        return self.status == Status.PASSED and any(seen.modules for seen in self.problems)

    def without_secrets(self) -> Self:
        hidden = (replace(p, message=redact(p.message), detail=p.detail and redact(p.detail)) for p in self.problems)
        return replace(self, reason=self.reason and redact(self.reason), problems=tuple(hidden))


def merged_results(known: Iterable[TrialResult], further: Iterable[TrialResult], is_rerun: bool) -> list[TrialResult]:
    """Merge two lists of results for the same bytes. Of two for one trial, the one that says more stands.

    So another machine never hides a failure. But a trial that ran again in a rerun replaces what was known.
    """

    def weight(result: TrialResult) -> tuple[bool, ...]:
        has_run = result.status != Status.NOT_RUN
        return result.status == Status.FAILED, has_run, result.obstacle == Obstacle.WENT_WRONG, bool(result.obstacle)

    further = list(further)
    replaced = {result.key for result in further if is_rerun and result.status != Status.NOT_RUN}
    merged: dict[object, TrialResult] = {}
    for result in (*known, *further):
        other = merged.get(result.key)
        if other is None or weight(result) >= weight(other) or (result.key in replaced and other not in further):
            merged[result.key] = result
    return list(merged.values())
