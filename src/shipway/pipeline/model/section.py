"""What every section of a pipeline file shares, and the selectors that choose cells."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, model_validator

from shipway.pipeline.fields import Many, Pattern


class Section(BaseModel):
    """The base of every section of a pipeline file: frozen, with hyphenated keys, and refusing unknown ones."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        # Only the whole pipeline's validator is needed, and not one for each section.
        defer_build=True,
        serialize_by_alias=True,
        alias_generator=lambda name: name.rstrip("_").replace("_", "-"),
    )
    shorthand: ClassVar[str | None] = None
    """The setting that a lone value stands for, where that is written in place of the whole section."""

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        """Drop null settings, so that their defaults apply, and "x-" keys. A null section counts as empty."""
        if cls.shorthand and isinstance(data, str):
            return {cls.shorthand: data}
        if not isinstance(data, dict):
            return {} if data is None else data
        known = {field.alias for field in cls.model_fields.values()}
        # Keys that start with "x-" only hold anchors.
        return {k: v for k, v in data.items() if (v is not None or k not in known) and not k.startswith("x-")}


def matches(patterns: tuple[str, ...] | None, value: str | None) -> bool:
    """Return whether a value matches any of a selector's names or patterns. An absent selector matches everything."""
    return patterns is None or (value is not None and any(value == p or fnmatchcase(value, p) for p in patterns))


class Selector(Section):
    """A section that can be limited to some variants and platforms."""

    variant: Many[Pattern] | None = None
    """The entry applies only to these variants. Give names, or patterns with *."""
    platform: Many[Pattern] | None = None
    """The entry applies only to these platforms. Give names, or patterns such as windows-*."""

    def applies_to(self, variant: str | None, platform: str | None) -> bool:
        """Return whether both the `variant` and the `platform` selector match. An absent one matches everything."""
        return matches(self.variant, variant) and matches(self.platform, platform)


S = TypeVar("S", bound=Selector)


def by_variant(entries: Iterable[S], variants: Collection[str]) -> dict[str, list[S]]:
    """Map each variant to the entries that may apply to it, in their order.

    An entry with plain names is listed only under those, which is quick. Any other is listed under every variant.
    """
    found: dict[str, list[S]] = {name: [] for name in variants}
    for entry in entries:
        named = entry.variant if entry.variant and all(name in found for name in entry.variant) else variants
        for name in dict.fromkeys(named):
            found[name].append(entry)
    return found


class CellSelector(Selector):
    """A section that can be limited to some variants, platforms and Python versions."""

    python: Many[Pattern] | None = None
    """The entry applies only to these Python versions. Give versions, or patterns with *."""

    def selects(self, variant: str | None, platform: str | None, python: str | None) -> bool:
        """Return whether the `variant`, `platform` and `python` selectors all match.

        An absent one matches everything.
        """
        return self.applies_to(variant, platform) and matches(self.python, python)
