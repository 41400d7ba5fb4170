"""The wheels that a project last published, as their names on the user's index describe them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.utils import InvalidWheelFilename
from packaging.version import Version

from shipway.host.user_indexes import UserIndexes
from shipway.pipeline import pythons
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.rules.targets import wheel_target


class PublishedWheel(NamedTuple):
    """A published wheel in a pipeline's words. A Python or a platform that has no such name keeps its tag."""

    file: str
    platform: str
    python: str
    abi: str
    floor: tuple[int, ...]
    """The oldest macOS that it runs on, or the newest glibc in its tags, which is that of the image that built it."""


class LastRelease(NamedTuple):
    version: str
    wheels: list[PublishedWheel]


def last_release(name: str, version: str | None) -> LastRelease | None:
    """Return a project's newest release up to `version` that is not yanked, preferring a final one.

    Raise UsageError if the index cannot be read.
    """
    listed = [(Version(Version(f.version).public), f.name) for f in UserIndexes().published(name) if not f.yanked]
    versions = {own for own, _ in listed if version is None or own <= Version(version)}
    if (newest := max(versions, key=lambda own: (not own.is_prerelease, own), default=None)) is None:
        return None
    names = sorted({file for own, file in listed if own == newest})
    return LastRelease(str(newest), [wheel for file in names for wheel in _described(file)])


def _described(file: str) -> Iterator[PublishedWheel]:
    """Yield the description of a wheel, and nothing for another file."""
    with suppress(InvalidWheelFilename):
        tags = parse_wheel_name(file)[3]
        # Of several tags, py3 counts before py2, and abi3 before abi3t.
        tag = min(tags, key=lambda tag: (tag.interpreter == "py2", tag.abi, tag.interpreter, tag.platform))
        target = wheel_target(tuple(sorted({tag.platform for tag in tags})))
        floors = [own.floor for tag in tags if (own := wheel_target((tag.platform,))) and own.floor]
        floor = (max if target and target.os == "linux" else min)(floors, default=())
        python = tag.interpreter
        abi = "abi3" if tag.abi == "abi3" else "cpython"
        if re.fullmatch(r"(cp|pp|graalpy)3\d+", python):
            python = pythons.named_by(python) + "t" * tag.abi.endswith("t")
        elif python.startswith("py3"):
            abi = "pure" if tag.platform == "any" else "none"
        if abi == "abi3" and (year := re.match(r"py(?:odide|emscripten)_(\d{4})", tag.platform)):
            # Each year's Pyodide has a platform tag and a Python of its own, starting with 3.12 in 2024.
            python = f"3.{int(year[1]) - 2012}"
        yield PublishedWheel(file, (target and target.platform) or tag.platform, python, abi, floor)
