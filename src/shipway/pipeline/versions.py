"""Convert, compare and check versions. The Python version is the source, and NuGet's and the git tag follow it."""

import re
from collections.abc import Iterable
from itertools import dropwhile

from packaging.version import InvalidVersion, Version

from shipway.errors import PublishError, UsageError

_PRERELEASE_LABELS = {"a": "alpha", "b": "beta", "rc": "rc"}
_MAX_NUGET_NUMBER = 2**31 - 1
NUGET_SNAPSHOT = "-0.snapshot"
_OF_A_SNAPSHOT = r"g?[0-9a-f]{7,}|dirty"
_LABEL = r"(0|[1-9]\d*|\d*[A-Za-z-][0-9A-Za-z-]*)"
NUGET_VERSION = rf"\d+(\.\d+){{0,3}}(-{_LABEL}(\.{_LABEL})*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?"


def is_snapshot(version: Version) -> bool:
    """Return whether a version's local part names a commit or says "dirty", as one from git does between two tags."""
    return any(re.fullmatch(_OF_A_SNAPSHOT, part) for part in (version.local or "").split("."))


def build_label(version: str) -> str:
    """Return the part of a local version that names a build, such as cu129, without a commit, a date or a counter."""
    parts = re.split(r"[-_.]", version.partition("+")[2].lower())
    return ".".join(dropwhile(str.isdigit, (p for p in parts if not re.fullmatch(rf"(git)?({_OF_A_SNAPSHOT})", p))))


def nuget_version(python_version: str) -> str:
    """Convert a Python version to a NuGet version: `1.2.0rc1` becomes `1.2.0-rc.1`.

    Raise UsageError for a version that NuGet would order differently, or cut short.
    """
    version = Version(python_version)
    if is_snapshot(version):
        return nuget_version(version.base_version) + NUGET_SNAPSHOT
    obstacles = {
        "an epoch": version.epoch,
        "a post-release": version.post is not None,
        "a local part": version.local,
        "more than four numbers": len(version.release) > 4,
        "a number past 32 bits": max(version.release) > _MAX_NUGET_NUMBER,
        "a development number before pre-release 0": version.pre and version.pre[1] == 0 and version.dev is not None,
    }
    if obstacle := next((name for name, present in obstacles.items() if present), None):
        raise UsageError(f'the version "{python_version}" has {obstacle}, which NuGet cannot express')
    numbers = (*version.release, 0, 0, 0)[:4]
    text = ".".join(map(str, numbers if numbers[3] else numbers[:3]))
    if version.pre and version.dev is not None:
        # NuGet sorts rc.1.dev.3 after rc.1 and before rc.2, which is where Python puts rc2.dev3.
        return f"{text}-{_PRERELEASE_LABELS[version.pre[0]]}.{version.pre[1] - 1}.dev.{version.dev}"
    if version.pre:
        return f"{text}-{_PRERELEASE_LABELS[version.pre[0]]}.{version.pre[1]}"
    # A leading number sorts before "alpha", as a development release does in Python.
    return text if version.dev is None else f"{text}-0.dev.{version.dev}"


def normalize_nuget(version: str) -> str:
    return as_nuget_writes(version).lower()


def as_nuget_writes(version: str) -> str:
    """Return a version as NuGet writes it in a file name: three or four numbers, no leading zeros, no "+" part."""
    numbers, dash, label = version.partition("+")[0].partition("-")
    parts = [*(part.lstrip("0") or "0" for part in numbers.split(".")), "0", "0", "0"][:4]
    return ".".join(parts[:3] if parts[3] == "0" else parts) + dash + label


def restored_nuget_version(allowed: str, available: list[str]) -> str | None:
    """Return the available version that NuGet would restore for the range `allowed`, or None if none fits.

    NuGet takes the lowest version in a range, and a bare `1.0` means "1.0 or later".
    """
    allowed = allowed.replace(" ", "")
    low, comma, high = allowed.strip("[]()").partition(",")
    high = low if allowed.startswith("[") and not comma else high

    def fits(version: str) -> bool:
        order = nuget_order(version)
        above = not low or order > nuget_order(low) or (order == nuget_order(low) and allowed[0] != "(")
        return above and (not high or order < nuget_order(high) or (order == nuget_order(high) and allowed[-1] != ")"))

    return min(filter(fits, available), key=nuget_order, default=None)


def nuget_order(version: str) -> tuple[list[str], bool, list[str]]:
    """Return a sort key that orders versions as NuGet does, with pre-releases before their release."""
    numbers, _, label = normalize_nuget(version).partition("-")
    release, prerelease = ([p.zfill(20) if p.isdigit() else p for p in text.split(".")] for text in (numbers, label))
    return release, not label, prerelease


def tag_agrees(tag: str, pattern: str, version: str) -> bool:
    name = tag.removeprefix("refs/tags/")
    prefix = pattern.removesuffix("*")
    try:
        return name.startswith(prefix) and Version(name.removeprefix(prefix)) == Version(version)
    except InvalidVersion:
        return normalize_nuget(name.removeprefix(prefix)) == normalize_nuget(version)


def check_tag(tag: str, pattern: str, version: str | None) -> None:
    """Raise PublishError unless the tag publishes this version. If the version is None, only the prefix is checked."""
    prefix = pattern.removesuffix("*")
    if not tag.removeprefix("refs/tags/").startswith(prefix):
        raise PublishError(f'the tag "{tag}" is not one that publishes this pipeline: those are "{pattern}"')
    if version is not None and not tag_agrees(tag, pattern, version):
        raise PublishError(f'the tag "{tag}" disagrees with the version {version}. It should be {prefix}{version}')


def previous_python_version(version: str, released: Iterable[Version]) -> Version | None:
    """Return the newest released version before `version` that has the same build label, or None.

    A final release is compared with a final one, if there is one.
    """
    ours = Version(version)
    alike = (v for v in released if build_label(str(v)) == build_label(version))
    older = [v for v in alike if Version(v.public) < Version(ours.public)]
    return max([v for v in older if ours.is_prerelease or not v.is_prerelease] or older, default=None)


def previous_nuget_version(version: str, released: Iterable[str]) -> str | None:
    """Return the newest released NuGet version before `version`, or None. A final release prefers a final one."""
    older = [other for other in released if nuget_order(other) < nuget_order(version)]
    return max([other for other in older if "-" in version or "-" not in other] or older, key=nuget_order, default=None)


def with_label(version: str, label: str | None) -> str:
    """Return a version with a local label appended, as in 1.2.0+cu129, or unchanged if there is no label."""
    return f"{version}{'.' if '+' in version else '+'}{label}" if label else version


def without_label(version: str, label: str | None) -> str:
    return re.sub(rf"[+.]{re.escape(label)}$", "", version) if label else version


def nuget_feed_path(package_id: str, version: str, suffix: str = ".nupkg") -> str:
    """Return the relative path at which a feed, or a folder in NuGet's hierarchical layout, keeps a package."""
    name = package_id.lower()
    version = normalize_nuget(version)
    return f"{name}/{version}/{name}.{version}{suffix}"


def release_of(version: str) -> str:
    """Return the numbers with which a version starts, which its pre-releases, nightlies and local builds share."""
    return found[1] if (found := re.match(r"v?((\d+!)?\d+(\.\d+)*)", version)) else version
