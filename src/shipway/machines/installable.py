"""A package as a file: what it says of itself, and which Pythons can install it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name

from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob, MalformedError
from shipway.inspect.facts import Metadata
from shipway.inspect.metadata import of_nuget, of_wheel, read_sdist
from shipway.pipeline import pythons
from shipway.pipeline.versions import build_label
from shipway.pipeline.wheel_variants import label_of, parse_wheel_name
from shipway.rules import python_tags
from shipway.rules.targets import Target, wheel_target


@dataclass(frozen=True)
class Installable:
    """A wheel, an sdist or a NuGet package, with its metadata and the names of its members."""

    file: Path
    kind: str
    metadata: Metadata
    members: tuple[str, ...]
    tags: frozenset[Tag] = frozenset()

    @property
    def target(self) -> Target | None:
        """Return the system and processor that a wheel's tag promises, or None for a package that runs anywhere."""
        return wheel_target(self.metadata.tags)

    @property
    def variant(self) -> tuple[str, str, str | None]:
        """Return what tells the variants of a release apart: the name, the version's build label, and its own."""
        return canonicalize_name(self.metadata.name), build_label(self.metadata.version), label_of(self.file.name)

    @property
    def required(self) -> list[str]:
        return [text for text in self.metadata.requires if "extra" not in text.partition(";")[2]]

    @property
    def requires_python(self) -> str:
        return ", ".join(self.metadata.core.get("requires-python", ()))

    def admits(self, python: str) -> bool:
        fits = not self.tags or any(tag_admits(tag, python) for tag in self.tags)
        return fits and supports(self.requires_python, python)


def read_installable(file: Path) -> Installable:
    """Read a package's metadata and members, but not its code. Raise MalformedError if no installer would take it."""
    if file.name.endswith(".tar.gz"):
        sdist = read_sdist(file)
        return Installable(file.resolve(), "sdist", sdist.metadata or Metadata("", ""), sdist.members)
    if file.suffix not in (".whl", ".nupkg"):
        raise MalformedError("only wheels (.whl), sdists (.tar.gz) and NuGet packages (.nupkg) can be tried")
    with file.open("rb") as stream:
        archive = open_archive(Blob(stream, file.stat().st_size))
        metadata = of_wheel(archive, file.name) if file.suffix == ".whl" else of_nuget(archive)
    members = tuple(member.filename for member in archive.members)
    if metadata is None:
        raise MalformedError("it has no .nuspec file")
    if file.suffix == ".nupkg":
        return Installable(file.resolve(), "nuget", metadata, tuple(map(unquote, members)))
    with suppress(InvalidWheelFilename):
        tags = parse_wheel_name(file.name)[3]
        if all(re.fullmatch(r"\w+", tag.platform) for tag in tags):
            return Installable(file.resolve(), "wheel", metadata, members, tags)
    raise MalformedError("installers go by a wheel's name, and this one was renamed. Give it its first name again")


def readable(candidates: Iterable[Path]) -> Iterator[Installable]:
    """Yield the packages among these files that can be read. Any other file gets a finding of its own."""
    for file in candidates:
        with suppress(MalformedError, OSError):
            yield read_installable(file)


def supports(requires_python: str | None, python: str) -> bool:
    """Return whether a Requires-Python admits the late patch releases of this Python."""
    with suppress(InvalidSpecifier):
        return f"3.{pythons.release_of(python)[1]}.99" in SpecifierSet(requires_python or "")
    return True


def tag_admits(tag: Tag, python: str) -> bool:
    """Return whether a wheel tag's interpreter and ABI fit a Python version. The platform is not checked."""
    own = pythons.tag_of(python).replace("gp", "graalpy")
    # A version does not tell the ending of its ABI's name, as in cp37m or pypy311_pp73.
    abi = tag.abi if tag.abi.endswith("t") == pythons.is_free_threaded(python) else own
    return python_tags.admits((tag.interpreter, tag.abi), (own.rstrip("t"), abi))
