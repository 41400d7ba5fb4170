"""The wheels of a pipeline: one for each variant, platform and, where the ABI needs it, Python."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from packaging.utils import canonicalize_name

from shipway.pipeline import pythons
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell, Skipped
from shipway.pipeline.model.builds import BuildSettings, Exclusion, Override
from shipway.pipeline.model.section import by_variant
from shipway.pipeline.platforms import PLATFORMS
from shipway.pipeline.release import Release, Sibling


def plan(release: Release, other_kinds: Sequence[Cell]) -> Iterator[Cell | Skipped]:
    """Yield every variant's wheels and their parts in build order, and the combinations that are skipped."""
    settings = release.settings
    overrides = by_variant(settings.overrides, settings.variants)
    exclusions = by_variant(settings.exclude, settings.variants)
    merged = settings.merged_variants
    wheels: list[Cell] = []
    parts: dict[str, Cell] = {}
    skipped: list[Skipped] = []

    def cells_of(variant: str) -> Iterator[Cell]:
        for entry in _variant_cells(release, variant, overrides[variant], exclusions[variant]):
            if isinstance(entry, Skipped):
                skipped.append(entry)
            else:
                yield with_siblings(entry, release.siblings[variant], wheels) if release.siblings else entry

    for name in release.siblings or settings.variants if release.has_python else ():
        if original := settings.variants[name].copy_of:
            yield from (_copy(release, cell, name) for cell in wheels if cell.variant == original)
            continue
        offers = [list(cells_of(other)) for other in release.merged_into(name)]
        for cell in () if name in merged else cells_of(name):
            own = list(filter(None, (_part_for(cell, offer) for offer in offers)))
            # A part is planned only where a wheel takes it, and just once.
            yield from (parts.setdefault(part.id, part) for part in own if part.id not in parts)
            wheels.append(replace(cell, needs=(*cell.needs, *(part.id for part in own))) if own else cell)
            yield wheels[-1]
    yield from skipped


def _copy(release: Release, original: Cell, variant: str) -> Cell:
    cell_id = variant + original.id.removeprefix(str(original.variant))
    name = release.distribution_name(variant)
    return replace(original, id=cell_id, name=name, variant=variant, needs=(original.id,), builds_against=())


def _part_for(wheel: Cell, offered: Iterable[Cell]) -> Cell | None:
    """Return the one of a merged variant's cells that goes into `wheel`, as a part, or None if there is none."""
    fitting = (c for c in offered if _wheel_fits(c, wheel) or (c.abi == "none" and c.platform == wheel.platform))
    return next((replace(cell, kind="part", name=wheel.name) for cell in fitting), None)


def with_siblings(cell: Cell, siblings: Iterable[Sibling], earlier: Sequence[Cell]) -> Cell:
    """Return `cell` set to need the fitting wheels, among `earlier`, of the sibling distributions that it requires.

    A sibling that has no fitting wheel comes from the index.
    """
    found = {}
    for sibling in siblings:
        fitting = (c for c in earlier if canonicalize_name(c.name) == sibling.name and _wheel_fits(c, cell))
        ranked = sorted(fitting, key=lambda c: (c.accelerator not in (None, cell.accelerator), c.platform is None))
        if best := next(iter(ranked), None):
            found[sibling] = best.id
    built_against = tuple(sibling.name for sibling in found if sibling.to_build)
    return replace(cell, needs=tuple(found.values()), builds_against=built_against)


def _wheel_fits(wheel: Cell, cell: Cell) -> bool:
    if cell.python is None:
        return wheel.traits.is_installed_by_pip
    python = str(wheel.python)
    same_python = wheel.python == cell.python
    takes_later = wheel.abi in ("none", "pure") or (wheel.abi == "abi3" and pythons.has_stable_abi(cell.python))
    old_enough = takes_later and pythons.release_of(python) <= pythons.release_of(cell.python)
    return (wheel.platform is None or cell.platform in (None, wheel.platform)) and (same_python or old_enough)


def platforms_or_reasons(release: Release, variant_name: str) -> Iterator[str | Skipped]:
    """Yield each of a variant's platforms by name, or a Skipped if its accelerator or the pipeline rules it out."""
    settings = release.settings
    variant = release.settings.variants[variant_name]
    accelerator = ACCELERATORS.get(variant.accelerator)
    for platform in dict.fromkeys(variant.platforms or settings.platforms or ()):
        is_requested = accelerator and variant.platforms and platform in accelerator.on_request
        if accelerator and not is_requested and (reason := accelerator.why_not_on(PLATFORMS[platform])):
            yield Skipped(variant_name, platform, reason)
        elif variant.label and not accelerator and PLATFORMS[platform].arch != "x86_64":
            yield Skipped(variant_name, platform, "installers choose by the processor only on x86-64")
        elif settings.platforms and platform not in settings.platforms:
            yield Skipped(variant_name, platform, "not among the pipeline's platforms")
        else:
            yield platform


def _variant_cells(
    release: Release, variant_name: str, overrides: list[Override], exclusions: list[Exclusion]
) -> Iterator[Cell | Skipped]:
    """Yield one variant's wheel cells for each platform and Python, and what is skipped.

    Pythons that can share a wheel, as under abi3, get one cell, for the oldest of them.
    """
    first_tag, _, abi = release.abi_of(variant_name).rpartition("-")
    first_stable = pythons.release_of(pythons.named_by(first_tag or "cp30"))
    versions = sorted(set(release.settings.python or ()), key=pythons.order)
    for platform in (None,) if abi == "pure" else platforms_or_reasons(release, variant_name):
        if isinstance(platform, Skipped):
            yield platform
            continue
        shared_wheel_planned = False
        for python in versions:
            # PyPy and free-threaded Pythons have no stable ABI, so each still needs its own wheel.
            is_stable = pythons.has_stable_abi(python) and pythons.release_of(python) >= first_stable
            own_abi = "cpython" if abi == "abi3" and not is_stable else abi
            if exclusion := next((e for e in exclusions if e.selects(variant_name, platform, python)), None):
                yield Skipped(variant_name, platform, exclusion.reason or "excluded by the pipeline", python)
            elif own_abi == "cpython" or not shared_wheel_planned:
                shared_wheel_planned |= own_abi != "cpython"
                selected = [override for override in overrides if override.selects(variant_name, platform, python)]
                yield wheel_cell(release, variant_name, platform, python, own_abi, selected)


def wheel_cell(
    release: Release, variant_name: str, platform: str | None, python: str, abi: str, overrides: list[Override]
) -> Cell:
    """Return the cell for one wheel, with the pipeline's, the variant's and the overrides' settings merged in order."""
    settings = release.settings
    variant = settings.variants[variant_name]
    layers: list[BuildSettings] = [settings, variant, *overrides]

    def merged(setting: str) -> dict[str, str]:
        """Return a mapping setting merged over all layers. The last value wins, and null removes a key."""
        values = {key: value for layer in layers for key, value in getattr(layer, setting).items()}
        return {key: value for key, value in values.items() if value is not None}

    def overridden(setting: str) -> Any:
        """Return a setting from the last override that has it, or None."""
        return next(filter(None, (getattr(override, setting) for override in reversed(overrides))), None)

    architectures = release.architectures(variant_name, platform)
    accelerator = ACCELERATORS.get(variant.accelerator)
    setting = accelerator.cmake_architectures if accelerator else None
    implied = {setting: ";".join(architectures)} if setting and architectures else {}
    inherited_folder = None if variant_name in release.projects else settings.build_from
    tag = "py3" if abi in ("none", "pure") else pythons.tag_of(python)
    return Cell(
        id=f"{variant_name}-{platform or 'any'}-{tag}",
        kind="wheel",
        name=release.distribution_name(variant_name),
        configuration=release.configuration.name,
        variant=variant_name,
        platform=platform,
        python=python,
        abi=abi,
        accelerator=accelerator.name if accelerator else None,
        architectures=architectures,
        requested_builder=overridden("builder") or settings.builder,
        cmake=implied | merged("cmake"),
        environment=merged("environment"),
        config_settings=merged("config_settings"),
        runner=overridden("runner"),
        image=overridden("image"),
        cuda=variant.toolkit_version,
        build_from=overridden("build_from") or variant.build_from or inherited_folder,
    )
