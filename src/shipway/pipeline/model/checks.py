"""The settings that say how packages are checked: smoke tests, waivers and required exports."""

import math
import re
from datetime import date
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.section import CellSelector, Section, Selector

MAX_COMBINATIONS = 10_000


class SmokeTest(CellSelector):
    """A test that runs against the installed packages. A failure blocks publishing."""

    title: ClassVar[str] = "smoke test"
    run: fields.Command | None = None
    """This command runs, without a shell, in a clean environment where the wheel is installed."""
    dotnet: fields.RelativePath | None = None
    """This C# file or project, relative to the project's folder, runs against each variant's NuGet packages."""
    arguments: fields.Command | None = None
    """These arguments are passed to the C# program."""
    requires: Many[fields.DependencyOrFile] = ()
    """These requirements, such as pytest or `-r requirements.txt`, are installed beside the wheel."""
    extras: Many[Text] = ()
    """These extras of the wheel are installed for the test."""
    groups: Many[Text] = ()
    """These dependency groups of the project are installed for the test."""
    with_: dict[fields.VariableName, Many[Scalar]] = {}
    """These values fill the command's {placeholders}. The test runs once for each combination."""
    gpu: bool = False
    """If true, the test needs a GPU, and runs only for variants with an accelerator."""
    oldest: bool = False
    """If true, a Linux wheel's test also runs on the oldest machine that the wheel's tag promises."""
    timeout: int = Field(600, gt=0)
    """The test fails if it takes longer than this many seconds."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        """Require exactly one of `run` and `dotnet`, settings that go with it, and usable values under `with`."""
        if (self.run is None) == (self.dotnet is None):
            raise ValueError(f'a {self.title} needs either "run" or "dotnet"')
        if self.run and self.arguments:
            raise ValueError('"arguments" goes with "dotnet". Put these into "run"')
        if self.dotnet and (self.requires or self.extras or self.groups):
            raise ValueError('"requires", "extras" and "groups" go with "run"')
        if self.oldest and (self.dotnet or self.gpu):
            raise ValueError('"oldest" goes with "run", and not with "gpu": the oldest machine has no .NET and no GPU')
        if math.prod(map(len, self.with_.values())) > MAX_COMBINATIONS:
            raise ValueError(f'"with" has more combinations than the limit of {MAX_COMBINATIONS:,}')
        for name, values in self.with_.items():
            if not values:
                raise ValueError(f'"with" gives no value for {name}, so the test would never run')
            if not any(f"{{{name}}}" in word for word in self.run or self.arguments or ()):
                raise ValueError(f'"with" sets {name}, but the command has no {{{name}}}')
        return self


class Benchmark(SmokeTest):
    """A command that is timed on the new package and on the previous release."""

    shorthand = "run"
    title = "benchmark"
    tolerance: str = "5%"
    """The release is stopped if it takes more than this much longer."""

    @model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        fields.share_of(self.tolerance)
        if self.oldest:
            raise ValueError('"oldest" cannot go with a benchmark, as nothing is timed under an emulator')
        return self


class Training(SmokeTest):
    """A command that runs on an instrumented wheel, to record a profile."""

    shorthand = "run"
    title = "training run"

    @model_validator(mode="after")
    def _runs_on_the_wheel(self) -> Self:
        if self.dotnet or self.oldest:
            raise ValueError('a training run needs "run", and takes neither "dotnet" nor "oldest"')
        return self


class Waiver(Selector):
    """An exception to one of the gate's rules. A waived finding stays in the report, as a note."""

    rule: fields.RuleId
    """The waiver applies to findings of the rule with this id."""
    path: Many[fields.RelativePath] | None = None
    """The waiver applies only to these paths in the package. Patterns with * are allowed."""
    symbol: Many[Pattern] | None = None
    """The waiver applies only to these symbols. Patterns with * are allowed."""
    message: Many[Pattern] | None = None
    """The waiver applies only to findings with this first sentence, or one that matches a pattern with *.

    Use it for a finding that has neither a path nor a symbol.
    """
    version: Text | None = None
    """The waiver applies only to this version, and to its pre-releases and nightlies."""
    reason: Text
    """This text says why the finding is acceptable."""
    expires: date | None = None
    """This is the last day on which the waiver applies, written as year-month-day."""

    @field_validator("expires", mode="before")
    @classmethod
    def _unambiguous_date(cls, value: Any) -> Any:
        """Parse a date that is written as year-month-day, and refuse any other order."""
        if not isinstance(value, str):
            return value
        if not (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ]00:00(:00)?Z?)?", value.strip())):
            raise ValueError(f'write the date "{value}" as year-month-day, such as 2027-06-30')
        return date(*map(int, parts.groups()[:3]))

    @model_validator(mode="after")
    def _refuse_broad_waivers(self) -> Self:
        """Refuse a waiver of `release-complete`, and a waiver of `native-exports` that names no symbols."""
        if self.rule == "release-complete":
            raise ValueError('"release-complete" cannot be waived. Use "exclude" to leave a cell out of the release')
        if self.rule == "native-exports" and not (self.symbol and all(s.strip("*?") for s in self.symbol)):
            raise ValueError('a "native-exports" waiver has to name symbols, so that it cannot hide another')
        return self


class WaiverFile(Section):
    """A file that holds only waivers, for `shipway check --waivers`."""

    waivers: Many[Waiver]
    """Each entry waives findings of one of the gate's rules."""


class RequiredExports(Selector):
    """Symbols that a library has to export, beyond those that the P/Invokes import."""

    library: Pattern
    """This is the file name of the library, or a pattern with *."""
    symbols: Many[Text]
    """The gate requires the library to export these symbols."""
