"""Read what MSBuild project files state plainly, so that a plan needs no .NET SDK. The build asks MSBuild itself."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree

from shipway.errors import UsageError

# This stands in for the part of a value that only MSBuild can tell.
_UNKNOWN = "\0"
_LONGEST_VALUE = 250


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def parse(file: Path) -> ElementTree.Element:
    """Return the root element of an XML project file. Raise UsageError if it cannot be read."""
    try:
        return ElementTree.parse(file).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise UsageError(f"{file}: cannot be read: {error}") from error


class PlainProject:
    """The properties and items in a project file, its Directory.Build files and the files that they import by path.

    Only a condition that compares two texts is decided. Environment variables count as unset, so that every machine
    plans alike.
    """

    def __init__(self, file: Path, given: Mapping[str, str]) -> None:
        """Read a project file. `given` holds the global properties, which no file can change."""
        self.file = file.resolve()
        self._given = {name.lower(): value for name, value in given.items()}
        self._values = {"msbuildprojectname": file.stem}
        self._unset = ""
        self._items: list[tuple[ElementTree.Element, bool | None]] = []
        self._read: set[Path] = set()
        self._import_nearest("Directory.Build.props")
        # The SDK sets this default after Directory.Build.props, and before the project.
        self._values.setdefault("assemblyname", file.stem)
        self._import(self.file)
        self._import_nearest("Directory.Build.targets")

    def get(self, name: str) -> str | None:
        """Return a property's value: "" if it is unset, and None if only MSBuild can tell."""
        value = self._expand(f"$({name})")
        return None if _UNKNOWN in value else value

    def items(self, kind: str) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield the name and the metadata, in lower case, of each item of a kind that the project is sure to have."""
        for element, holds in self._items:
            if holds and _tag(element) == kind.lower():
                stated = {**element.attrib, **{_tag(child): child.text or "" for child in element}}
                metadata = {name.lower(): self._expand(text).lower() for name, text in stated.items()}
                names = map(str.strip, self._expand(element.get("Include", "")).split(";"))
                yield from ((name, metadata) for name in names if name and _UNKNOWN not in name)

    def packs_libraries(self) -> bool:
        """Return whether an item, whatever its condition, puts files under runtimes/ in the project's package."""
        texts = (ElementTree.tostring(item).lower() for item, _ in self._items if not _tag(item).endswith("reference"))
        return any(re.search(rb"runtimes[/\\]", text) and b"pack" in text for text in texts)

    def _expand(self, text: str) -> str:
        """Replace each $(Property) in a text. Return the unknown marker if only MSBuild could expand it."""
        values = self._values | self._given
        result = re.sub(r"\$\(([\w-]+)\)", lambda found: values.get(found[1].lower(), self._unset), text.strip())
        return _UNKNOWN if re.search(r"[$@%]\(", result) or len(result) > _LONGEST_VALUE else result

    def _import_nearest(self, name: str) -> None:
        if file := next(filter(Path.is_file, (folder / name for folder in self.file.parents)), None):
            self._import(file)

    def _import(self, file: Path) -> None:
        if file.resolve() not in self._read:
            self._read.add(file.resolve())
            self._walk(parse(file), file.parent, True)

    def _walk(self, parent: ElementTree.Element, folder: Path, is_sure: bool | None) -> None:
        """Read an element's children in order. `is_sure` is None if only MSBuild can tell whether they count."""
        for element in parent:
            self._values["msbuildthisfiledirectory"] = f"{folder}{os.sep}"
            holds = None if _tag(element) in ("choose", "target") else self._condition_holds(element)
            # What a target sets comes too late for the plan, but it can add items to the package.
            if holds is False or (_tag(parent), _tag(element)) == ("target", "propertygroup"):
                continue
            if _tag(parent) == "propertygroup":
                self._values[_tag(element)] = self._expand(element.text or "") if is_sure and holds else _UNKNOWN
            elif _tag(parent) == "itemgroup":
                self._items.append((element, is_sure and holds))
            elif _tag(element) != "import":
                self._walk(element, folder, is_sure and holds)
            elif is_sure and holds and (file := self._file_named(element.get("Project", ""), folder)):
                self._import(file)
            elif "Sdk" not in element.attrib:
                # A file that is not read could set any property.
                self._unset = _UNKNOWN

    def _file_named(self, text: str, folder: Path) -> Path | None:
        file = folder / self._expand(text).replace("\\", "/")
        return file if file.is_file() else None

    def _condition_holds(self, element: ElementTree.Element) -> bool | None:
        """Return whether an element's condition is true or absent, or None if only MSBuild can tell."""
        text = self._expand(element.get("Condition") or "'' == ''").lower()
        found = re.fullmatch(r"'([^'\0]*)'\s*([=!])=\s*'([^'\0]*)'", text)
        return (found[1] == found[3]) == (found[2] == "=") if found else None
