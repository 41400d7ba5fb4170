"""The runtime ids of a variant's NuGet package, and the platforms that they stand for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shipway.pipeline.platforms import PLATFORMS, Platform

if TYPE_CHECKING:
    from shipway.pipeline.release import Release


def platforms_for(runtime_id: str) -> list[Platform]:
    """Return the platforms on which .NET takes this runtime id's files. Phones and browsers have none."""
    names = (runtime_id, f"{runtime_id}-x64", f"{runtime_id}-arm64")
    return [
        platform for platform in PLATFORMS.values() if platform.runtime_id in names and platform.arch != "universal2"
    ]


def platform_name(runtime_id: str) -> str | None:
    return next((platform.name for platform in PLATFORMS.values() if platform.runtime_id == runtime_id), None)


def prebuilt_patterns(release: Release, variant: str | None) -> dict[str, list[str]]:
    patterns: dict[str, list[str]] = {}
    for entry in release.settings.dotnet.prebuilt if release.settings.dotnet and variant else ():
        for runtime_id in entry.runtime:
            if entry.applies_to(variant, platform_name(runtime_id)):
                patterns.setdefault(runtime_id, []).append(entry.pattern_for(runtime_id))
    return patterns
