"""The wheels of a pipeline: one for each variant, platform and, where the ABI needs it, Python."""

from collections.abc import Iterator
from typing import Any

from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell, PlatformWheelCell, Skipped, WheelCell
from shipway.pipeline.loading import Release
from shipway.pipeline.model import BuildSettings, Exclusion, Override, by_variant
from shipway.pipeline.platforms import PLATFORMS


def wheel_cells(release: Release) -> Iterator[Cell | Skipped]:
    settings = release.settings
    overrides = by_variant(settings.overrides, settings.variants)
    exclusions = by_variant(settings.exclude, settings.variants)
    for name in settings.variants:
        yield from _variant_cells(release, name, overrides[name], exclusions[name])


def _variant_cells(
    release: Release, variant_name: str, overrides: list[Override], exclusions: list[Exclusion]
) -> Iterator[Cell | Skipped]:
    settings = release.settings
    variant = settings.variants[variant_name]
    abi = release.project.abi if settings.abi == "auto" else settings.abi
    pythons = sorted(
        set(settings.python or ()),
        key=lambda version: (version.endswith("t"), int(version[2:].rstrip("t"))),
    )
    platforms = (None,) if abi == "pure" else dict.fromkeys(variant.platforms or settings.platforms or ())
    accelerator = ACCELERATORS.get(variant.accelerator)
    for platform in platforms:
        if platform and accelerator and (reason := accelerator.why_not_on(PLATFORMS[platform])):
            yield Skipped(variant_name, platform, reason)
            continue
        if platform and settings.platforms and platform not in settings.platforms:
            yield Skipped(variant_name, platform, "not among the pipeline's platforms")
            continue
        shared_wheel_planned = False
        for python in pythons:
            # Free-threaded Pythons have no stable ABI, so each still needs its own wheel.
            own_abi = "cpython" if abi == "abi3" and python.endswith("t") else abi
            if exclusion := next((e for e in exclusions if e.selects(variant_name, platform, python)), None):
                yield Skipped(variant_name, platform, exclusion.reason or "excluded by the pipeline", python)
            elif own_abi == "cpython" or not shared_wheel_planned:
                shared_wheel_planned |= own_abi != "cpython"
                selected = [override for override in overrides if override.selects(variant_name, platform, python)]
                yield _wheel(release, variant_name, platform, python, own_abi, selected)


def _wheel(
    release: Release, variant_name: str, platform: str | None, python: str, abi: str, overrides: list[Override]
) -> Cell:
    settings = release.settings
    variant = settings.variants[variant_name]
    layers: list[BuildSettings] = [settings, variant, *overrides]

    def merged(setting: str) -> dict[str, str]:
        values = {key: value for layer in layers for key, value in getattr(layer, setting).items()}
        return {key: value for key, value in values.items() if value is not None}

    def overridden(setting: str) -> Any:
        return next(filter(None, (getattr(override, setting) for override in reversed(overrides))), None)

    architectures = {"cuda": "CMAKE_CUDA_ARCHITECTURES", "rocm": "CMAKE_HIP_ARCHITECTURES"}.get(variant.accelerator)
    implied = {architectures: ";".join(variant.architectures)} if architectures and variant.architectures else {}
    tag = "py3" if abi in ("none", "pure") else f"cp{python.replace('.', '')}"
    cell_type = PlatformWheelCell if platform else WheelCell
    return cell_type(
        id=f"{variant_name}-{platform or 'any'}-{tag}",
        kind="wheel",
        name=release.distribution_name(variant_name),
        configuration=release.configuration.name,
        variant=variant_name,
        platform=platform,
        python=python,
        abi=abi,
        accelerator=None if variant.accelerator == "none" else variant.accelerator,
        architectures=variant.architectures,
        requested_builder=overridden("builder") or settings.builder,
        cmake=implied | merged("cmake"),
        environment=merged("environment"),
        config_settings=merged("config_settings"),
        runner=overridden("runner"),
        image=overridden("image"),
    )
