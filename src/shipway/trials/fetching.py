"""Fetch the file that an installer would take for NAME==VERSION from the user's indexes."""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import platform_tags
from packaging.version import Version

from shipway.errors import UsageError
from shipway.host.package_source import fetch
from shipway.host.user_indexes import UserIndexes
from shipway.machines.installable import supports, tag_admits
from shipway.pipeline.wheel_variants import label_of, parse_wheel_name


def fetch_for_this_machine(wanted: Requirement, pythons: Sequence[str], folder: Path) -> Path:
    """Download the best file of a requirement for this machine into `folder`, and return its path.

    The choice is the wheel for the first of `pythons`, or else the sdist, or else a wheel for a later entry.
    """
    indexes = UserIndexes()
    links = indexes.published(wanted.name)
    is_exact = any(part.operator in ("==", "===") for part in wanted.specifier)
    offered = (link for link in links if is_exact or (not link.yanked and supports(link.requires_python, pythons[0])))
    versions = wanted.specifier.filter({Version(link.version) for link in offered})
    if (version := max(versions, default=None)) is None:
        known = ", ".join(map(str, sorted({Version(link.version) for link in links})[-3:]))
        raise UsageError(f"the index has no {wanted}" + (f". Its latest versions are {known}" if known else ""))
    links = [link for link in links if Version(link.version) == version]
    platforms = [*platform_tags(), "any"]
    for python in pythons:
        usable = [link for link in links if supports(link.requires_python, python)]
        wheels = {
            (platforms.index(tag.platform), tag.abi in ("abi3", "none"), link.name): link
            for link in usable
            if link.name.endswith(".whl") and not label_of(link.name)
            for tag in parse_wheel_name(link.name)[3]
            if tag.platform in platforms and tag_admits(tag, python)
        }
        sdist = next((link for link in usable if link.name.endswith(".tar.gz")), None)
        if chosen := wheels[min(wheels)] if wheels else sdist:
            return fetch(indexes, chosen, folder)
    raise UsageError(f"{wanted.name} {version} has no sdist, and no wheel for this machine and Python {pythons[0]}")
