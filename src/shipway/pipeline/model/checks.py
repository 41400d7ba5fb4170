"""The settings that say how packages are checked: smoke tests, waivers and required exports."""

import math
import re
from datetime import date
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from shipway.pipeline import fields
from shipway.pipeline.fields import Many, Pattern, Scalar, Text
from shipway.pipeline.model.section import CellSelector, Section, Selector, added_later

MAX_COMBINATIONS = 10_000


class SmokeTest(CellSelector):
    run: fields.Command | None = None
    """A command to run where the wheel is installed."""
    dotnet: fields.RelativePath | None = None
    """A C# program or a project file, relative to the project, to run against each variant's NuGet packages."""
    arguments: fields.Command | None = None
    """The C# program's arguments."""
    requires: Many[fields.Dependency] = added_later(())
    """What the command needs beside the wheel, such as pytest."""
    extras: Many[Text] = added_later(())
    """The wheel's extras to install."""
    groups: Many[Text] = added_later(())
    """The project's dependency groups to install."""
    with_: dict[fields.VariableName, Many[Scalar]] = {}
    """Values for {placeholders}. The test runs once for each combination."""
    gpu: bool = False
    """Whether the test needs a GPU. It then runs for accelerated variants only."""
    oldest: bool = added_later(False)
    """Whether a Linux wheel's test also runs on the oldest machine that its tag promises."""
    timeout: int = Field(600, gt=0)
    """Seconds."""

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if (self.run is None) == (self.dotnet is None):
            raise ValueError('a smoke test needs either "run" or "dotnet"')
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


class Waiver(Selector):
    rule: fields.RuleId
    path: Many[fields.RelativePath] | None = None
    """Paths in the package, or patterns with *."""
    symbol: Many[Pattern] | None = None
    message: Many[Pattern] | None = added_later(None)
    """The finding's first sentence, or a pattern with *. It is for a finding that has neither a path nor a symbol."""
    reason: Text
    expires: date | None = None
    """The last day on which the waiver applies."""

    @field_validator("expires", mode="before")
    @classmethod
    def _unambiguous_date(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if not (parts := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)([T ]00:00(:00)?Z?)?", value.strip())):
            raise ValueError(f'write the date "{value}" as year-month-day, such as 2027-06-30')
        return date(*map(int, parts.groups()[:3]))

    @model_validator(mode="after")
    def _hides_no_more_than_it_names(self) -> Self:
        if self.rule == "release-complete":
            raise ValueError('"release-complete" cannot be waived. Use "exclude" to leave a cell out of the release')
        if self.rule == "native-exports" and not (self.symbol and all(s.strip("*?") for s in self.symbol)):
            raise ValueError('a "native-exports" waiver has to name symbols, so that it cannot hide another')
        return self


class WaiverFile(Section):
    waivers: Many[Waiver]


class RequiredExports(Selector):
    library: Pattern
    """The library's file name, or a pattern with *."""
    symbols: Many[Text]
