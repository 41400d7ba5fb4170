"""A wheel as a file: what it says of itself, and which Pythons can install it."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Metadata
from shipway.inspect.metadata import of_wheel
from shipway.pipeline import pythons
from shipway.rules.targets import Target, wheel_target


@dataclass(frozen=True)
class Wheel:
    """A wheel file, with its metadata, the names of its members and the tags in its file name."""

    file: Path
    metadata: Metadata
    members: tuple[str, ...]
    tags: frozenset[Tag]

    @property
    def target(self) -> Target | None:
        """Return the system and processor that the wheel's tag promises, or None for a wheel that runs anywhere."""
        return wheel_target(self.metadata.tags)

    def admits(self, python: str) -> bool:
        """Return whether the wheel's tags and its Requires-Python both allow this Python version."""
        return any(tag_admits(tag, python) for tag in self.tags) and supports(self.metadata, python)


def read_wheel(file: Path) -> Wheel:
    """Read a wheel's metadata, members and tags. Raise MalformedError if no installer would accept the file."""
    with file.open("rb") as stream:
        archive = open_archive(Blob(stream, file.stat().st_size))
        metadata = of_wheel(archive, file.name)
    try:
        tags = parse_wheel_filename(file.name)[3]
    except InvalidWheelFilename:
        tags = frozenset()
    if not tags or not all(re.fullmatch(r"\w+", tag.platform) for tag in tags):
        raise MalformedError("installers go by a wheel's name, and this one was renamed. Give it its first name again")
    return Wheel(file.resolve(), metadata, tuple(member.filename for member in archive.members), tags)


def supports(metadata: Metadata, python: str) -> bool:
    """Return whether a package's Requires-Python admits the late patch releases of this Python."""
    with suppress(InvalidSpecifier):
        stated = SpecifierSet(",".join(metadata.core.get("requires-python", ())))
        return f"3.{pythons.release_of(python)[1]}.99" in stated
    return True


def tag_admits(tag: Tag, python: str) -> bool:
    """Return whether a wheel tag's interpreter and ABI fit a Python version. The platform is not checked."""
    if not (parts := re.fullmatch(r"(py|cp|pp)3(\d*)", tag.interpreter)):
        return False
    is_late_enough = int(parts[2] or 0) <= pythons.release_of(python)[1]
    if parts[1] == "py":
        return is_late_enough
    if tag.abi in ("abi3", "abi3t"):
        fits = pythons.has_stable_abi(python) if tag.abi == "abi3" else pythons.is_free_threaded(python)
        return is_late_enough and fits
    same_threading = tag.abi == "none" or tag.abi.endswith("t") == pythons.is_free_threaded(python)
    return tag.interpreter == pythons.tag_of(python).rstrip("t") and same_threading
