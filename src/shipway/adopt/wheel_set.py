"""The wheels of a first pipeline: those of the last release, and those that cibuildwheel's settings add."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import filter as matching
from typing import Any

from shipway.adopt.cibuildwheel_settings import Build, CibuildwheelSettings
from shipway.adopt.last_release import PublishedWheel
from shipway.builders.cibuildwheel.identifiers import pythons_for
from shipway.pipeline import pythons
from shipway.pipeline.platforms import PLATFORMS
from shipway.wording import plural

_FAMILIES = ("*", "*linux-*", "linux-*", "musllinux-*", "windows-*", "macos-*", "android-*", "ios*")


@dataclass(frozen=True)
class WheelSet:
    pythons: list[str]
    platforms: list[str]
    abi: str
    sections: dict[str, list[dict[str, Any]]]
    """The entries under exclude, overrides and smoke."""


def wheel_set(wheels: Sequence[PublishedWheel], settings: CibuildwheelSettings, only: Sequence[str]) -> WheelSet | None:
    """Return the wheels to plan, or None if there is no evidence. Any platforms in `only` replace those found."""
    compiled = [wheel for wheel in wheels if wheel.abi != "pure"]
    wheels = [wheel for wheel in compiled if wheel.platform in PLATFORMS and _pythons_of(wheel, settings)]
    if compiled != wheels:
        lost = plural(len(compiled) - len(wheels), "wheel")
        settings.left[f"{lost} of the last release, for other systems or Pythons: see `shipway plan --compare`"] = None
    floors = {(wheel.platform, python): wheel.floor for wheel in wheels for python in _pythons_of(wheel, settings)}
    builds = {*floors, *(_additions(floors, settings) if floors else settings.selected)}
    if not builds:
        return None
    platforms = list(only) or [name for name in PLATFORMS if any(name == platform for platform, _ in builds)]
    further = set(only) - {platform for platform, _ in builds}
    builds |= {(name, python) for name in further for _, python in builds if python in pythons_for(name)}
    versions = sorted({python for platform, python in builds if platform in platforms}, key=pythons.order)
    every = [(platform, python) for platform in platforms for python in versions]
    planned = [build for build in every if build in builds]
    sections = {
        "exclude": _entries(every, lambda build: [{}] * (build not in builds)),
        "overrides": _entries(planned, lambda build: filter(None, [settings.overrides(build, _floor(build, floors))])),
        "smoke": _entries(planned, settings.smoke_tests),
    }
    # An override without a selector would apply to a pure wheel too.
    sections["overrides"] = [{"platform": ["*"]} | entry for entry in sections["overrides"]]
    return WheelSet(versions, platforms, _abi_of(wheels), sections)


def _pythons_of(wheel: PublishedWheel, settings: CibuildwheelSettings) -> list[str]:
    """Return the Pythons of a published wheel that the project still supports, and cibuildwheel still has."""
    known = [python for python in pythons_for(wheel.platform) if settings.supports(python)]
    if wheel.abi == "cpython":
        return [python for python in known if python == wheel.python]
    oldest = pythons.release_of(wheel.python) if wheel.abi == "abi3" else (3, 0)
    return [python for python in known if pythons.has_stable_abi(python) and pythons.release_of(python) >= oldest]


def _floor(build: Build, published: dict[Build, tuple[int, ...]]) -> tuple[int, ...]:
    """Return a build's floor. On macOS the lowest serves all, as cibuildwheel raises it where a Python needs that."""
    alike = [floor for (platform, _), floor in published.items() if platform == build[0]] or [()]
    return min(alike) if PLATFORMS[build[0]].os == "macos" else published.get(build, max(alike))


def _additions(published: Iterable[Build], settings: CibuildwheelSettings) -> Iterator[Build]:
    """Yield the selected builds of a platform or a Python that the last release lacks, if the settings ask for it."""
    platforms, versions = map(set, zip(*published, strict=True))
    for build in settings.selected if settings.is_certain else ():
        is_old = (build[0] in platforms, build[1] in versions)
        if not all(is_old) and all(old or named for old, named in zip(is_old, settings.names(build), strict=True)):
            yield build


def _abi_of(wheels: Sequence[PublishedWheel]) -> str:
    """Return the value of `abi` that gives these wheels. Where abi3 is the exception, it is left out."""
    usual = [
        w for w in wheels if w.abi != "cpython" or (w.python.startswith("3.") and pythons.has_stable_abi(w.python))
    ]
    if usual and all(wheel.abi == "none" for wheel in usual):
        return "none"
    stable = [wheel for wheel in usual if wheel.abi == "abi3"]
    if not stable or {wheel.platform for wheel in stable} != {wheel.platform for wheel in usual}:
        return "cpython"
    first = min(pythons.release_of(wheel.python) for wheel in stable)
    others = [pythons.release_of(wheel.python) for wheel in usual if wheel.abi == "cpython"]
    if any(python >= first for python in others):
        return "cpython"
    return f"cp3{first[1]}-abi3" if others and first > (3, 9) else "abi3"


def _entries(builds: Sequence[Build], settings_of: Callable[[Build], Iterable[dict[str, Any]]]) -> list[dict[str, Any]]:
    """Return few entries, with selectors, that give each of these builds its settings and no others."""
    users: dict[str, tuple[dict[str, Any], dict[str, list[str]]]] = {}
    for platform, python in builds:
        for settings in settings_of((platform, python)):
            users.setdefault(repr(settings), (settings, {}))[1].setdefault(platform, []).append(python)
    every_platform = list(dict.fromkeys(platform for platform, _ in builds))
    entries = []
    for settings, by_platform in users.values():
        alike: dict[tuple[str, ...], list[str]] = {}
        for platform, versions in by_platform.items():
            has_all = len(versions) == sum(other == platform for other, _ in builds)
            alike.setdefault(() if has_all else tuple(versions), []).append(platform)
        for chosen, platforms in alike.items():
            selectors = {"platform": _patterns(platforms, every_platform), "python": list(chosen)}
            entries.append({key: value for key, value in selectors.items() if value not in ([], ["*"])} | settings)
    return entries


def _patterns(platforms: list[str], every: list[str]) -> list[str]:
    """Return the platforms, with a pattern in place of each whole family that has several members."""
    for pattern in _FAMILIES:
        if (len(family := matching(every, pattern)) > 1 or pattern == "*") and set(family) <= set(platforms):
            platforms = [*(name for name in platforms if name not in family), pattern]
    return platforms
