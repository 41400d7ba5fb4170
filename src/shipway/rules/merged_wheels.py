"""Tell apart the builds that were merged into one wheel, so that each is held to its own variant's settings."""

import json
from dataclasses import replace

from shipway.inspect.facts import Binary
from shipway.inspect.loaders import base_name
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.pipeline.kinds import MERGED
from shipway.pipeline.release import Release
from shipway.pipeline.variants import platforms_of
from shipway.rules.rule import Package


def with_parts(wheel: Package, release: Release) -> Package:
    """Return a wheel with its `parts`: the merging variant's first, then each that should have gone into it.

    A wheel that was merged elsewhere does not say which variant added which file. Each merged variant may then claim
    any binary that uses its accelerator.
    """
    platform = wheel.platform()
    binaries = wheel.artifact.binaries
    added = _recorded(wheel)
    claims = {}
    for name in release.merged_into(str(wheel.variant)):
        is_excluded = any(entry.applies_to(name, platform) for entry in release.settings.exclude)
        if name in added or (platform in platforms_of(release, name) and not is_excluded):
            accelerator = ACCELERATORS.get(release.settings.variants[name].accelerator)
            for_its_gpu = (binary.path for binary in binaries if accelerator and _uses(binary, accelerator))
            claims[name] = set(added.get(name, ()) if added else for_its_gpu)
    own = {binary.path for binary in binaries}.difference(*claims.values())
    parts = []
    for name, paths in ({str(wheel.variant): own} | claims).items():
        artifact = replace(wheel.artifact, binaries=tuple(binary for binary in binaries if binary.path in paths))
        parts.append(replace(wheel, artifact=artifact, variant=name, settings=release.settings.variants[name]))
    return replace(wheel, parts=tuple(parts))


def _uses(binary: Binary, accelerator: Accelerator) -> bool:
    links_it = any(accelerator.owns(base_name(need.name)) for need in binary.linkage.needs)
    return links_it or bool(binary.device and binary.device.accelerator == accelerator.name)


def _recorded(wheel: Package) -> dict[str, list[str]]:
    """Return the files that each merged variant added, or {} if the wheel has no readable record of them."""
    try:
        record = json.loads(wheel.artifact.metadata.files.get(MERGED, b"") if wheel.artifact.metadata else "")
        return {name: list(map(str, paths)) for name, paths in record.items()}
    except (ValueError, TypeError, AttributeError):
        return {}
