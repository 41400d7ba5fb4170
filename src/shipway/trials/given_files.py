"""The packages that the arguments of `shipway try` name, and the Pythons to try them on."""

from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import platform_tags
from packaging.version import Version

from shipway.errors import UsageError
from shipway.host import interpreters
from shipway.host.package_source import fetch
from shipway.host.user_indexes import UserIndexes
from shipway.machines.installable import Installable, supports, tag_admits
from shipway.pipeline.pythons import release_of
from shipway.pipeline.wheel_variants import label_of, parse_wheel_name

_SUFFIXES = (".whl", ".tar.gz", ".nupkg")
_OLDEST_MINOR = 7
_MINORS_AHEAD = 8
_MOST_FETCHED_PYTHONS = 3


def likely_pythons() -> list[str]:
    """Return the Python versions to try: the one that runs shipway, then the others by their distance from it."""
    own = interpreters.this_python().version
    minor = release_of(own)[1]
    minors = sorted(range(_OLDEST_MINOR, minor + _MINORS_AHEAD), key=lambda other: (abs(other - minor), -other))
    return list(
        dict.fromkeys([own, *(form.format(n) for form in ("3.{}", "3.{}t", "pypy3.{}", "graalpy3.{}") for n in minors)])
    )


def likely_pythons_for(package: Installable) -> tuple[str, ...]:
    return tuple(filter(package.admits, likely_pythons()))[:_MOST_FETCHED_PYTHONS]


def find_packages(argument: str, python: str, downloads: Path) -> list[tuple[Path, str]]:
    """Return the package files that an argument of `shipway try` names, each with its name in reports.

    The argument is a file, a folder to search, or a requirement such as NAME==VERSION, which is downloaded.
    """
    path = Path(argument)
    if path.is_dir():
        found = (file for file in sorted(path.rglob("*")) if file.name.endswith(_SUFFIXES))
        names = ((file, file.relative_to(path)) for file in found)
        return [(file, name.as_posix()) for file, name in names if not any(p.startswith(".") for p in name.parts)]
    if path.exists() or argument.endswith(_SUFFIXES):
        return [(path, path.name)]
    try:
        wanted = Requirement(argument)
    except InvalidRequirement:
        wanted = None
    # A bare word is more often a mistyped folder than a package whose code the user wants to run.
    if wanted is None or not wanted.specifier:
        raise UsageError(f"{argument} is not a file or a folder. To fetch a package, write NAME==VERSION")

    file = fetch_for_this_machine(wanted, [python] if python else likely_pythons(), downloads)
    return [(file, file.name)]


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
