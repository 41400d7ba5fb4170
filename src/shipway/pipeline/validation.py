"""Check a document against the model, and report each fault at the place where it was typed."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shipway.errors import PipelineError, unknown_word
from shipway.pipeline.document import Node
from shipway.pipeline.model.builds import Variant
from shipway.pipeline.model.section import Section, Selector
from shipway.pipeline.model.settings import Settings
from shipway.pipeline.platforms import PLATFORMS

S = TypeVar("S", bound=Section)

MAX_COMPARISONS = 1_000_000
_MAX_FAULTS_SHOWN = 20
_EXPECTED = {
    "string_type": "one value",
    "dict_type": 'a mapping of "key: value" lines',
    "model_type": 'a mapping of "key: value" lines',
    "bool_parsing": "true or false",
    "bool_type": "true or false",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
}


def validate(model: type[S], document: Node) -> S:
    """Return a YAML document as an instance of `model`. Raise PipelineError with the position of each fault."""
    try:
        return model.model_validate(document.plain())
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the cause.
        details = sorted(error.errors(), key=lambda detail: detail["type"] == "missing")
        faults = [_describe(model, document, detail) for detail in details[:_MAX_FAULTS_SHOWN]]
        raise PipelineError("\n".join(dict.fromkeys(faults))) from None


def _describe(model: type[Section], document: Node, detail: ErrorDetails) -> str:
    steps = detail["loc"]
    kind = detail["type"]
    node = document.find(*steps)
    name = next((step for step in reversed(steps) if isinstance(step, str)), "the file")
    if kind == "extra_forbidden":
        return f"{node.key_place}: {unknown_word('key', name, _keys_at(model, steps[:-1]))}"
    if kind == "missing":
        return f'{node.place}: "{name}" is required'
    place = node.key_place if name == "[key]" else node.place
    if name == "[key]" and kind == "literal_error":
        return f'{place}: unknown key "{steps[-2]}". Write {detail["ctx"]["expected"]}'
    if kind in _EXPECTED:
        return f'{place}: "{name}" takes {_EXPECTED[kind]}'
    if kind == "value_error":
        return f"{place}: {detail['ctx']['error']}"
    return f'{place}: "{name}": {detail["msg"]}'


def _keys_at(model: type[Section], steps: tuple[int | str, ...]) -> list[str]:
    remaining = iter(steps)
    for step in remaining:
        field = next((f for f in model.model_fields.values() if f.alias == step), None)
        if field is not None:
            model = next(_sections_in(field.annotation), model)
            if step in ("variants", "build-against", "extra-jobs"):
                next(remaining, None)
    keys = [str(field.alias) for field in model.model_fields.values()]
    return [*keys, *{Settings: ["extends"], Variant: ["matrix"]}.get(model, [])]


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)


def _check_size(settings: Settings, document: Node) -> None:
    """Raise PipelineError if matching each wheel against its overrides and exclusions takes too many comparisons."""
    variants = settings.variants
    own_platforms = max(len(variant.platforms or ()) for variant in variants.values())
    per_variant = max(len(settings.platforms or ()), own_platforms, 1) * len(settings.python or ("one",))
    comparisons = 0
    for entry in (*settings.overrides, *settings.exclude):
        is_plain = entry.variant and all(name in variants for name in entry.variant)
        comparisons += per_variant * len(entry.variant if entry.variant and is_plain else variants)
    if comparisons > MAX_COMPARISONS:
        raise document.find("overrides" if settings.overrides else "exclude").place.error(
            f"the wheels, times the overrides and exclusions for them, pass the limit of {MAX_COMPARISONS:,}"
        )


def check_selectors(settings: Settings, document: Node) -> None:
    """Raise PipelineError for a selector that names no known variant or platform, or is not a Python version.

    A misspelt selector would otherwise silently select nothing. The number of overrides and exclusions is checked too.
    """
    _check_size(settings, document)
    known: dict[str, Collection[str]] = {"variant": settings.variants, "platform": PLATFORMS}
    sections: dict[tuple[str, ...], tuple[Selector, ...]] = {
        (name,): getattr(settings, name)
        for name in ("exclude", "overrides", "smoke", "benchmarks", "pgo", "exports", "waivers", "before")
    }
    sections |= {("variants", name, "before"): variant.before for name, variant in settings.variants.items()}
    sections |= {("dotnet", name): getattr(settings.dotnet, name) for name in ("files", "place") if settings.dotnet}
    sections["ci", "before"] = settings.ci.before
    for name in settings.ci.nightly.variants if settings.ci.nightly else ():
        if name not in settings.variants:
            raise document.find("ci", "nightly", "variants", name).place.error(
                unknown_word("variant", name, settings.variants)
            )
    for section, entries in sections.items():
        for index, entry in enumerate(entries):
            for key, names in known.items():
                for position, pattern in enumerate(getattr(entry, key) or ()):
                    if pattern not in names and not any(fnmatchcase(name, pattern) for name in names):
                        place = document.find(*section, index, key, position).place
                        raise place.error(unknown_word(key, pattern, names))
            for position, pattern in enumerate(getattr(entry, "python", None) or ()):
                if not pattern.startswith(("3", "*", "pypy", "graalpy")):
                    place = document.find(*section, index, "python", position).place
                    raise place.error(f'"{pattern}" is not a Python version such as "3.11", or a pattern such as "*t"')
