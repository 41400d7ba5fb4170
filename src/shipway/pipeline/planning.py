"""Expand a pipeline into cells. A cell is one package, built in one place."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.loading import Release
from shipway.pipeline.model import BuildSettings
from shipway.pipeline.platforms import PLATFORMS


@dataclass(frozen=True)
class Cell:
    id: str
    kind: str
    """wheel, sdist or nuget."""
    name: str
    configuration: str
    variant: str | None = None
    platform: str | None = None
    python: str | None = None
    abi: str | None = None
    accelerator: str | None = None
    architectures: tuple[str, ...] = ()
    requested_builder: str = "auto"
    cmake: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    config_settings: dict[str, str] = field(default_factory=dict)
    runner: tuple[str, ...] | None = None
    image: str | None = None
    needs: tuple[str, ...] = ()
    """The cells whose packages this one is made from."""


@dataclass(frozen=True)
class Skipped:
    variant: str
    platform: str | None
    reason: str
    python: str | None = None


@dataclass(frozen=True)
class Plan:
    release: Release
    cells: tuple[Cell, ...]
    skipped: tuple[Skipped, ...]

    def flags(self, cell: Cell) -> dict[str, list[str]]:
        """What the configuration becomes for each toolchain that a cell can meet."""
        release, configuration = self.release, self.release.configuration
        if cell.kind == "nuget" and cell.variant is None and release.dotnet:
            declared = release.dotnet.configurations
            return {"dotnet": list(configuration.dotnet_arguments(declared, release.symbols_inside))}
        if cell.kind != "wheel" or cell.platform is None:
            return {}
        backend = release.project.backend
        flags = {"cc": list(configuration.gcc)}
        if PLATFORMS[cell.platform].os == "windows":
            flags["msvc"] = list(configuration.msvc)
        if backend == "scikit-build-core" or cell.cmake:
            flags["cmake"] = [f"-D{k}={v}" for k, v in ({"CMAKE_BUILD_TYPE": configuration.name} | cell.cmake).items()]
        if backend == "meson-python":
            flags["meson"] = list(configuration.meson_arguments)
        if backend == "maturin":
            variables = [f"{name}={value}" for name, value in configuration.cargo_environment.items()]
            flags["cargo"] = ["--profile", configuration.cargo_profile, *variables]
        if cell.accelerator == "cuda":
            flags["nvcc"] = list(configuration.nvcc)
        return flags

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": 1,
            "cells": [_plain(cell) | {"flags": self.flags(cell)} for cell in self.cells],
            "skipped": [asdict(skipped) for skipped in self.skipped],
        }


def _plain(cell: Cell) -> dict[str, Any]:
    return {name: list(value) if isinstance(value, tuple) else value for name, value in vars(cell).items()}


def expand(release: Release) -> Plan:
    entries = [entry for variant in release.settings.variants for entry in _wheels(release, variant)]
    wheels = [entry for entry in entries if isinstance(entry, Cell)]
    cells = list(wheels)
    if wheels and release.settings.sdist:
        cells.append(Cell("sdist", "sdist", release.project.name, release.configuration.name))
    if wheels:
        cells += _nuget_packages(release, wheels)
    return Plan(release, tuple(cells), tuple(entry for entry in entries if isinstance(entry, Skipped)))


def _wheels(release: Release, variant_name: str) -> Iterator[Cell | Skipped]:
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
            if exclusion := next((e for e in settings.exclude if e.selects(variant_name, platform, python)), None):
                yield Skipped(variant_name, platform, exclusion.reason or "excluded by the pipeline", python)
            elif own_abi == "cpython" or not shared_wheel_planned:
                shared_wheel_planned |= own_abi != "cpython"
                yield _wheel(release, variant_name, platform, python, own_abi)


def _wheel(release: Release, variant_name: str, platform: str | None, python: str, abi: str) -> Cell:
    settings = release.settings
    variant = settings.variants[variant_name]
    overrides = [override for override in settings.overrides if override.selects(variant_name, platform, python)]
    layers: list[BuildSettings] = [settings, variant, *overrides]

    def merged(setting: str) -> dict[str, str]:
        values = {key: value for layer in layers for key, value in getattr(layer, setting).items()}
        return {key: value for key, value in values.items() if value is not None}

    def overridden(setting: str) -> Any:
        return next(filter(None, (getattr(override, setting) for override in reversed(overrides))), None)

    architectures = {"cuda": "CMAKE_CUDA_ARCHITECTURES", "rocm": "CMAKE_HIP_ARCHITECTURES"}.get(variant.accelerator)
    implied = {architectures: ";".join(variant.architectures)} if architectures and variant.architectures else {}
    tag = "py3" if abi in ("none", "pure") else f"cp{python.replace('.', '')}"
    return Cell(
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


def _nuget_packages(release: Release, wheels: list[Cell]) -> Iterator[Cell]:
    dotnet, configuration = release.settings.dotnet, release.configuration.name
    if dotnet is None:
        return
    yield Cell("nuget-managed", "nuget", str(release.nuget_id(None)), configuration)
    for variant in release.settings.variants if dotnet.natives else ():
        # One cell for each runtime id: the libraries do not depend on the Python version.
        sources: dict[str | None, Cell] = {}
        for wheel in wheels:
            if wheel.variant == variant:
                sources.setdefault(wheel.platform, wheel)
        if first := next(iter(sources.values()), None):
            yield Cell(
                f"{variant}-nuget",
                "nuget",
                str(release.nuget_id(variant)),
                configuration,
                variant,
                accelerator=first.accelerator,
                architectures=first.architectures,
                needs=("nuget-managed", *(cell.id for cell in sources.values())),
            )
