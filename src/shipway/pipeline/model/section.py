"""What every section of a pipeline file shares, and the selectors that choose cells."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from shipway.pipeline.fields import Many, Pattern


def added_later(default: Any) -> Any:
    """Declare a setting that the first release lacks. Manifests omit it while unused, so that release reads them."""
    return Field(default, exclude_if=lambda value: value == default)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        # Only the whole pipeline's validator is needed, and not one for each section.
        defer_build=True,
        serialize_by_alias=True,
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
    )

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias for field in cls.model_fields.values()}
        # Keys that start with "x-" only hold anchors.
        return {k: v for k, v in data.items() if (v is not None or k not in known) and not k.startswith("x-")}


def matches(patterns: tuple[str, ...] | None, value: str | None) -> bool:
    """Whether a selector accepts a value. An absent selector accepts everything."""
    return patterns is None or (value is not None and any(value == p or fnmatchcase(value, p) for p in patterns))


class Selector(Section):
    variant: Many[Pattern] | None = None
    """Variant names, or patterns with *."""
    platform: Many[Pattern] | None = None
    """Platform names, or patterns such as windows-*."""

    def applies_to(self, variant: str | None, platform: str | None) -> bool:
        return matches(self.variant, variant) and matches(self.platform, platform)


S = TypeVar("S", bound=Selector)


def by_variant(entries: Iterable[S], variants: Collection[str]) -> dict[str, list[S]]:
    """The entries that can apply to each variant, in their order. A plain name costs one look-up."""
    found: dict[str, list[S]] = {name: [] for name in variants}
    for entry in entries:
        named = entry.variant if entry.variant and all(name in found for name in entry.variant) else variants
        for name in dict.fromkeys(named):
            found[name].append(entry)
    return found


class CellSelector(Selector):
    python: Many[Pattern] | None = None
    """Python versions, or patterns with *."""

    def selects(self, variant: str | None, platform: str | None, python: str | None) -> bool:
        return self.applies_to(variant, platform) and matches(self.python, python)
