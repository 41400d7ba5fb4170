"""The versions of a nightly. Each sorts after every release so far, and before the next, for pip and for NuGet."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from shipway.errors import UsageError
from shipway.pipeline.dotnet import ManagedProject
from shipway.pipeline.release import NightlyVersions, Release
from shipway.pipeline.versions import as_nuget_writes, nuget_version


def python_nightly(stated: str, released: Iterable[str], stamp: str) -> str:
    """Return a nightly's version, such as 1.3.0.dev<stamp>, which sorts after every released version.

    `stated` is the version in the sources, and `released` are the versions that have tags.
    """
    own = Version(stated)
    candidate = Version(own.base_version + "".join(map(str, own.pre or ())) + ".dev0")
    for version in sorted(_released_versions(released)):
        if version > candidate:
            candidate = Version(f"{_next_version(version)}.dev0")
    return f"{str(candidate).removesuffix('0')}{stamp}"


def _released_versions(texts: Iterable[str]) -> Iterable[Version]:
    for text in texts:
        with suppress(InvalidVersion):
            if not (version := Version(text)).is_devrelease:
                yield version


def _next_version(version: Version) -> str:
    """Return the version that follows: the next pre-release of a pre-release, or else the next patch release."""
    if version.pre:
        return f"{version.base_version}{version.pre[0]}{version.pre[1] + 1}"
    *first, last = (*version.release, 0, 0)[: max(len(version.release), 3)]
    return f"{version.epoch}!{'.'.join(map(str, [*first, last + 1]))}"


def nuget_nightly(stated: str, released: Iterable[str], stamp: str) -> str:
    """Return a nightly's version for a project with a NuGet version, whose pre-release label Python may not have.

    The rule for Python versions is used where it fits. Otherwise ".dev.<stamp>" is appended.
    """
    stated = as_nuget_writes(stated)
    with suppress(InvalidVersion, UsageError):
        if nuget_version(stated) == stated:
            usual = (text for text in released if not re.search(r"-(?!(alpha|beta|rc)\.\d+$)", text))
            return nuget_version(python_nightly(stated, usual, stamp))
    return f"{stated}.dev.{stamp}"


def as_nightly(release: Release, versions: NightlyVersions | None) -> Release:
    """Return the release with nightly versions, also for the .NET projects that have versions of their own.

    It is returned unchanged if `versions` is None or it is a nightly already.
    """
    if versions is None or release.nightly:
        return release

    def later(project: ManagedProject) -> ManagedProject:
        """Return a .NET project with its own version, if it has one, turned into a nightly version."""
        own = project.version
        return replace(project, version=nuget_nightly(own, [own], versions.stamp)) if own else project

    if dotnet := release.dotnet:
        dotnet = replace(
            dotnet, referenced=tuple(map(later, dotnet.referenced)), further=tuple(map(later, dotnet.further))
        )
    return replace(release, dotnet=dotnet, nightly=versions)
