"""The smoke tests that apply to a cell, one case for each combination of values."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from shipway.manifest import SmokeResult
from shipway.pipeline.planning import Cell, Plan


@dataclass(frozen=True)
class Case:
    words: tuple[str, ...]
    platform: str | None
    gpu: bool = False
    timeout: int = 600
    program: str | None = None
    """The C# source file, for a NuGet package."""

    @property
    def label(self) -> str:
        command = shlex.join(self.words)
        return f"{self.program} {command}".strip() + f" on {self.platform}" if self.program else command

    def arguments(self, project: str) -> list[str]:
        return [word.replace("{project}", project) for word in self.words]

    def result(
        self, status: Literal["passed", "failed", "not run"], where: str | None = None, reason: str | None = None
    ) -> SmokeResult:
        return SmokeResult(command=self.label, status=status, gpu=self.gpu, where=where, reason=reason)


@dataclass(frozen=True)
class Origin:
    """Where packages are installed from."""

    folder: Path
    index_url: str | None = None
    """Set in a rehearsal, which installs by name."""
    feed: Path | None = None


def cases_for(plan: Plan, cell: Cell) -> list[Case]:
    if cell.kind == "wheel":
        return list(_cases(plan, cell, dotnet=False))
    wheels = (other for other in plan.cells if other.id in cell.needs and other.kind == "wheel")
    return [case for wheel in wheels for case in _cases(plan, wheel, dotnet=True)]


def _cases(plan: Plan, wheel: Cell, dotnet: bool) -> Iterator[Case]:
    for test in plan.release.settings.smoke:
        applies = test.selects(wheel.variant, wheel.platform, wheel.python) and (wheel.accelerator or not test.gpu)
        for values in product(*test.with_.values()) if applies and dotnet == bool(test.dotnet) else ():
            chosen = dict(zip(test.with_, values, strict=True))
            words = tuple(_fill(word, chosen) for word in test.run or test.arguments or ())
            yield Case(words, wheel.platform, test.gpu, test.timeout, test.dotnet)


def _fill(word: str, values: dict[str, str]) -> str:
    """Other braces stay, as they do in Python code."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word)
