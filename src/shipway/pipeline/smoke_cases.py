"""The smoke tests, benchmarks or training runs that apply to a cell, one case for each combination of values."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from packaging.version import Version

from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.nuget import dotnet_test_targets
from shipway.pipeline.fields import share_of
from shipway.pipeline.model.checks import Benchmark, SmokeTest
from shipway.pipeline.model.section import matches
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.pythons import has_stable_abi
from shipway.pipeline.release import Release
from shipway.secrets import hide_in_command


@dataclass(frozen=True)
class Needs:
    """The requirements, extras and dependency groups that a smoke test installs beside the wheel."""

    requires: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Case:
    """One run of a smoke test: its command with the values filled in, and where it runs."""

    words: tuple[str, ...]
    platform: str | None
    gpu: bool = False
    timeout: int = 600
    program: str | None = None
    """The C# source file or the project, for a NuGet package."""
    needs: Needs = field(default_factory=Needs)
    pythons: tuple[str, ...] = ()
    """The pipeline's Pythons that can install the wheel and that the test selects, the oldest first."""
    oldest: bool = False
    """Whether the case runs on the oldest machine that the wheel's tag promises."""
    repetition: int = 1
    """The number that tells apart cases which would have the same label."""
    accelerator: str | None = None
    """The kind of GPU that the case needs, if it needs one."""
    tolerance: float = 0.05
    """The share by which a benchmark may have become slower."""
    fewest_runs: int = 0

    @property
    def label(self) -> str:
        """Return the case's name in reports: its command, with secrets hidden, and where it runs."""
        command = shlex.join(hide_in_command(self.words))
        if self.repetition > 1:
            command += f" ({self.repetition})"
        if self.oldest:
            command += " on the oldest machine"
        where = f" on {self.platform}" if self.platform else ""
        return f"{self.program} {command}".strip() + where if self.program else command

    def arguments(self, project: str) -> list[str]:
        """Return the command's words, with the path `project` in place of {project}."""
        return [word.replace("{project}", project) for word in self.words]


def cases_for(plan: Plan, cell: Cell, tests: Sequence[SmokeTest] | None = None) -> list[Case]:
    """Return the cases of these tests, by default the smoke tests, to run on a cell's package.

    A case that several tests produce is listed once, with the shortest of their time limits.
    """
    tests = plan.release.settings.smoke if tests is None else tests
    # A merged variant's tests run on the wheel that it went into.
    parts = (other for other in plan.cells if other.kind == "part" and other.id in cell.needs) if cell.needs else ()
    builds = [cell, *(replace(cell, variant=part.variant, accelerator=part.accelerator) for part in parts)]
    cases = [case for build in builds if cell.traits.is_installed_by_pip for case in _cases(plan, build, tests, False)]
    for target in dotnet_test_targets(cell, plan.release, plan.cells):
        cases += _cases(plan, target, tests, True)
    distinct: dict[Case, Case] = {}
    for case in cases:
        untimed = replace(case, timeout=0)
        distinct[untimed] = min(case, distinct.get(untimed, case), key=lambda case: case.timeout)
    seen = Counter[tuple[str, bool]]()
    numbered = []
    for case in distinct.values():
        seen[case.label, case.gpu] += 1
        numbered.append(replace(case, repetition=seen[case.label, case.gpu]))
    return numbered


def pythons_of(release: Release, wheel: Cell) -> tuple[str, ...]:
    """Return the pipeline's Python versions that can install this wheel, the oldest first."""
    own = str(wheel.python)
    if wheel.abi == "cpython" or not has_stable_abi(own):
        return (own,)
    settings = release.settings
    later = (python for python in settings.python or () if has_stable_abi(python) and Version(python) > Version(own))
    wanted = (p for p in later if not any(e.selects(wheel.variant, wheel.platform, p) for e in settings.exclude))
    return (own, *sorted(set(wanted), key=Version))


def unused_tests(plan: Plan) -> list[SmokeTest]:
    wheels = [cell for cell in plan.cells if cell.python]
    sources = [source for cell in plan.cells for source in dotnet_test_targets(cell, plan.release, plan.cells)]
    settings = plan.release.settings
    tests = (*settings.smoke, *settings.benchmarks, *settings.pgo)
    return [test for test in tests if not any(_applies(test, cell) for cell in (sources if test.dotnet else wheels))]


def needs_a_gpu(plan: Plan, cell: Cell) -> set[str | None]:
    """Return the accelerators whose GPUs the cell's smoke tests and benchmarks need."""
    tests = [test for test in (*plan.release.settings.smoke, *plan.release.settings.benchmarks) if test.gpu]
    return {case.accelerator for case in cases_for(plan, cell, tests)}


def _applies(test: SmokeTest, wheel: Cell) -> bool:
    """Return whether a smoke test selects this cell. A GPU test applies only to a cell with an accelerator."""
    return test.selects(wheel.variant, wheel.platform, wheel.python) and bool(wheel.accelerator or not test.gpu)


def _cases(plan: Plan, wheel: Cell, tests: Sequence[SmokeTest], dotnet: bool) -> Iterator[Case]:
    """Yield a case for each combination of `with` values of each smoke test that applies to a cell.

    `dotnet` chooses between the .NET tests and the Python tests.
    """
    for test in tests:
        if dotnet != bool(test.dotnet) or not _applies(test, wheel):
            continue
        needs = Needs(test.requires, test.extras, test.groups)
        pythons = () if dotnet else tuple(p for p in pythons_of(plan.release, wheel) if matches(test.python, p))
        for values in product(*test.with_.values()):
            chosen = dict(zip(test.with_, values, strict=True))
            words = tuple(_fill(word, chosen) for word in test.run or test.arguments or ())
            case = Case(words, wheel.platform, test.gpu, test.timeout, test.dotnet, needs=needs, pythons=pythons)
            case = replace(case, accelerator=wheel.accelerator) if test.gpu else case
            yield replace(case, tolerance=share_of(test.tolerance)) if isinstance(test, Benchmark) else case
            if test.oldest and wheel.platform and PLATFORMS[wheel.platform].os == "linux":
                yield replace(case, oldest=True)


def _fill(word: str, values: dict[str, str]) -> str:
    """Replace each {name} in `word` with its entry in `values`. Other braces stay, since Python code has them too."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), word)
