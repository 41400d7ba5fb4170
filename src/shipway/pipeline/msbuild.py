"""Evaluate as much of an MSBuild project as can be known without MSBuild. The build asks MSBuild itself."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from shipway.errors import UsageError

# This stands in for the part of a value that only MSBuild can tell.
_UNKNOWN = "\0"
_LONGEST_VALUE = 100_000
_MOST_FILES = 200
_FILE_ABOVE = re.compile(r"GetPathOfFileAbove\(\s*'?([\w.]+)|GetDirectoryNameOfFileAbove\(.*?,\s*'?([\w.]+)")


@dataclass(frozen=True)
class Item:
    include: str
    metadata: dict[str, str]
    """The item's attributes and child elements, with names and values in lower case."""


def _tag(element: ElementTree.Element) -> str:
    """Return an XML element's tag in lower case, without its namespace."""
    return element.tag.rpartition("}")[2].lower()


def _find_file_above(folder: Path, name: str) -> Path | None:
    return next((parent / name for parent in (folder, *folder.parents) if (parent / name).is_file()), None)


def parse(file: Path) -> ElementTree.Element:
    """Return the root element of an XML project file. Raise UsageError if it cannot be read."""
    try:
        return ElementTree.parse(file).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error


class Evaluation:
    """The properties and items of an MSBuild project and its imports, as far as they can be known without MSBuild.

    Environment variables count as unset, so that every machine plans alike.
    """

    def __init__(self, file: Path, given: Mapping[str, str]) -> None:
        """Evaluate a project file. `given` holds the global properties, which no file can change."""
        self.file = file.resolve()
        self._given = {name.lower(): value for name, value in given.items()}
        self._values = {"msbuildprojectname": file.stem, "msbuildprojectdirectory": str(self.file.parent)}
        self._groups: list[tuple[Path, ElementTree.Element]] = []
        self._read: set[Path] = set()
        self._import(_find_file_above(self.file.parent, "Directory.Build.props"))
        # The SDK sets its defaults at this point: after Directory.Build.props, and before the project.
        self._values["assemblyname"] = self._values.get("assemblyname") or file.stem
        self._values["rootnamespace"] = self._values.get("rootnamespace") or file.stem.replace(" ", "_")
        self._import(self.file)
        self._import(_find_file_above(self.file.parent, "Directory.Build.targets"))

    def get(self, name: str) -> str | None:
        """Return a property's value: "" if it is unset, and None if only MSBuild can tell."""
        value = self._raw(name)
        return None if _UNKNOWN in value else value

    def items(self, kind: str) -> Iterator[Item]:
        """Yield the items of a kind, such as PackageReference, whose conditions and names are known for sure."""
        for file, group in self._groups:
            for element in (element for element in group if _tag(element) == kind.lower()):
                include = self._expand(element.get("Include", ""), file)
                if (
                    self._condition_holds(group, file)
                    and self._condition_holds(element, file)
                    and _UNKNOWN not in include
                ):
                    stated = {**element.attrib, **{_tag(child): child.text or "" for child in element}}
                    metadata = {name.lower(): self._expand(text, file).lower() for name, text in stated.items()}
                    yield from (Item(part.strip(), metadata) for part in include.split(";") if part.strip())

    def raw_items(self, kind: str) -> Iterator[str]:
        """Yield the XML text of each item of a kind, whatever its condition."""
        elements = (element for _, group in self._groups for element in group if _tag(element) == kind.lower())
        return (ElementTree.tostring(element, encoding="unicode") for element in elements)

    def path(self, text: str) -> Path:
        """Return the absolute path for a path that is written relative to the project file."""
        return (self.file.parent / text.replace("\\", "/")).resolve()

    def _raw(self, name: str) -> str:
        """Return a property's value, or "" if it is unset. The value can hold the marker for an unknown part."""
        return self._given.get(name.lower(), self._values.get(name.lower(), ""))

    def _expand(self, text: str, file: Path) -> str:
        """Replace each $(Property) in text from `file`. Return the unknown marker if only MSBuild could expand it."""

        def value(found: re.Match[str]) -> str:
            own = {"msbuildthisfiledirectory": f"{file.parent}{os.sep}", "msbuildthisfilename": file.stem}
            return own.get(found[1].lower()) or self._raw(found[1])

        if len(text) + text.count("$(") * max(map(len, self._values.values())) > 100 * _LONGEST_VALUE:
            return _UNKNOWN
        result = re.sub(r"\$\(([\w-]+)\)", value, text.strip())
        return _UNKNOWN if re.search(r"[$@%]\(", result) or len(result) > _LONGEST_VALUE else result

    def _import(self, file: Path | None) -> None:
        """Evaluate a project or imported file, unless it is missing, was read before, or is one file too many."""
        if file and file.is_file() and file.resolve() not in self._read and len(self._read) < _MOST_FILES:
            self._read.add(file.resolve())
            self._walk(parse(file), file.resolve())

    def _walk(self, parent: ElementTree.Element, file: Path) -> None:
        """Evaluate an element's children in order: set properties, follow imports and choices, and keep item groups."""
        for element in parent:
            tag = _tag(element)
            holds = self._condition_holds(element, file)
            if tag == "itemgroup":
                self._groups.append((file, element))
            elif tag == "propertygroup" and holds is not False:
                self._assign(element, file, is_sure=bool(holds))
            elif tag == "import" and holds is not False:
                self._import(self._imported(element.get("Project", ""), file))
            elif tag == "importgroup" and holds:
                self._walk(element, file)
            elif tag == "choose":
                branch = next((branch for branch in element if self._condition_holds(branch, file) is not False), None)
                if branch is not None and self._condition_holds(branch, file):
                    self._walk(branch, file)

    def _assign(self, group: ElementTree.Element, file: Path, is_sure: bool) -> None:
        """Set the properties of a PropertyGroup. One whose own or whose group's condition is unsure becomes unknown."""
        for element in group:
            if (holds := self._condition_holds(element, file)) is not False:
                self._values[_tag(element)] = self._expand(element.text or "", file) if holds and is_sure else _UNKNOWN

    def _imported(self, text: str, file: Path) -> Path | None:
        """Return the file that an <Import Project="text"> in `file` names, or None if that cannot be told."""
        if found := _FILE_ABOVE.search(text):
            name = found[1] or found[2]
            return _find_file_above(file.parent.parent if name == file.name else file.parent, name)
        path = self._expand(text, file)
        return None if _UNKNOWN in path else file.parent / path.replace("\\", "/")

    def _condition_holds(self, element: ElementTree.Element, file: Path) -> bool | None:
        """Return whether an element's Condition is true, or None if only MSBuild can tell.

        No Condition counts as true.
        """
        if not (condition := element.get("Condition", "").strip()):
            return True
        alternatives = []
        for alternative in re.split(r"(?i)\sor\s", condition):
            parts = [self._term_holds(part, file) for part in re.split(r"(?i)\sand\s", alternative)]
            alternatives.append(False if False in parts else None if None in parts else True)
        if re.search(r"(?i)(^|\s|!)\(", condition):
            return None
        return True if True in alternatives else None if None in alternatives else False

    def _term_holds(self, condition: str, file: Path) -> bool | None:
        """Evaluate one term of a condition: ==, !=, Exists() or a boolean. Return None if only MSBuild can tell."""
        text = self._expand(condition, file)
        if _UNKNOWN in text:
            return None
        if found := re.fullmatch(r"(?i)(!?)Exists\('([^']*)'\)", text):
            return (file.parent / found[2].replace("\\", "/")).exists() != bool(found[1])
        if found := re.fullmatch(r"'?([^'=!]*)'?\s*([=!])=\s*'?([^']*)'?", text):
            return (found[1].strip().lower() == found[3].strip().lower()) == (found[2] == "=")
        return {"true": True, "false": False}.get(text.strip("'").lower())
