"""YAML as plain data that remembers where each value was typed.

Every scalar stays text, so `3.10` is not 3.1 and `ON` is not True. The model converts what it needs.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from shipway.errors import PipelineError

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
MAX_EXTENDS = 32
# This finds a no-break space or a full-width character in the indentation, or around a key's colon.
_LOOKS_LIKE_SYNTAX = re.compile("(?m)^([ -]*(?:[A-Za-z][\\w-]*:? ?)?)(?:\u00a0|\u3000|\uff1a)".encode())


class Place(NamedTuple):
    file: Path
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"

    def error(self, message: str) -> PipelineError:
        return PipelineError(f"{self}: {message}")


@dataclass(frozen=True)
class Node:
    """A YAML value, with the positions of the value and of its key."""

    value: str | list[Node] | dict[str, Node] | None
    place: Place
    key_place: Place | None = None
    says_null: bool = False
    """Whether the value is typed as null or ~, as opposed to being left empty."""

    def plain(self) -> Any:
        """Return the value as plain dicts, lists and strings, without positions."""
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def find(self, *steps: str | int) -> Node:
        """Follow a path of keys and indexes, and return the deepest node on it that exists.

        A lone value stands in for a list of one.
        """
        node = self
        for step in steps:
            children: Any = dict(enumerate(node.value)) if isinstance(node.value, list) else node.value
            if isinstance(children, dict) and step in children:
                node = children[step]
            elif step != 0:
                break
        return node

    def as_path(self) -> Path:
        """Return this value as a path, taken relative to the folder of the file in which it was typed."""
        return self.place.file.parent / str(self.value).strip().replace("\\", "/")


def read_extending(file: Path, extended_by: Sequence[Path] = ()) -> Node:
    """Read a pipeline file, and merge it on top of the chain of files that its `extends` names."""
    node = read(file)
    if not isinstance(node.value, dict):
        raise node.place.error('expected settings such as "configuration: Release"')
    reference = node.value.pop("extends", None)
    if reference is None or reference.value is None:
        return node
    if not isinstance(reference.value, str):
        raise reference.place.error('"extends" takes one file name')
    base = reference.as_path()
    chain = [*extended_by, file]
    if not base.is_file():
        raise reference.place.error(f'"extends" names {base}, which is not a file')
    if any(base.samefile(earlier) for earlier in chain):
        raise reference.place.error(f'"extends" forms a cycle: {" -> ".join(p.name for p in [*chain, base])}')
    if len(chain) > MAX_EXTENDS:
        raise reference.place.error(f'more than {MAX_EXTENDS} files are chained with "extends"')
    return _merge(read_extending(base, chain), node)


def _merge(base: Node, top: Node, parent: str | None = None, key: str | None = None) -> Node:
    """Return `top` merged over `base`: mappings merge, other values replace, and null removes a variant.

    `key` and `parent` are the keys one and two levels above the values that are merged.
    """
    if isinstance(base.value, dict) and isinstance(top.value, dict):
        merged = {k: _merge(base.value[k], v, key, k) if k in base.value else v for k, v in top.value.items()}
        taken_back = {k for k, v in top.value.items() if key == "variants" and k in base.value and v.says_null}
        return replace(top, value={k: v for k, v in (base.value | merged).items() if k not in taken_back})
    # A bare "cpu:" is the same empty variant as "cpu: {}". Elsewhere it takes a setting back, as null does.
    return base if top.value is None and parent == "variants" else top


def read(file: Path) -> Node:
    """Parse one YAML file into nodes. Raise PipelineError, with the position, if it is invalid or too large."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise PipelineError(f"{file}: cannot be read: {error.strerror}") from error
    if len(data) > MAX_BYTES:
        raise Place(file).error(f"the file is larger than the limit of {MAX_BYTES >> 20} MiB")
    if found := _LOOKS_LIKE_SYNTAX.search(data):
        place = Place(file, data.count(b"\n", 0, found.end()) + 1, len(found[1]) + 1)
        raise place.error("this is a no-break space or a full-width character, as pasted text has. Type it again")
    try:
        documents = [root for root in yaml.compose_all(data, yaml.SafeLoader) if root.value != ""]
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, error) from error
    except yaml.reader.ReaderError as error:
        place = Place(file, data.count(b"\n", 0, error.position) + 1)
        raise place.error(f"this is not UTF-8 text ({error.reason}). Save the file as UTF-8") from error
    except RecursionError as error:
        raise Place(file).error(f"values are nested deeper than the limit of {MAX_DEPTH}") from error
    if not documents:
        raise Place(file).error("the file is empty")
    if len(documents) > 1:
        raise _place(file, documents[1].start_mark).error('a second YAML document starts here. Remove the "---"')
    return _Converter(file).convert(documents[0], 0)


def _place(file: Path, mark: Any) -> Place:
    return Place(file, mark.line + 1, mark.column + 1) if mark else Place(file)


def _syntax_error(file: Path, error: yaml.MarkedYAMLError) -> PipelineError:
    problem = ", ".join(filter(None, (error.context, error.problem)))
    hints = {
        "'\\t'": "YAML allows no tabs here: use spaces",
        "alias": 'Quote a value that starts with "*"',
        "escape": "Write backslashes inside single quotes, or use forward slashes",
        "mapping values": 'Check the indentation, and quote a value that holds ": "',
        "'<scalar>'": 'Quote a value that starts with "{" or "["',
    }
    hint = next((f". {text}" for sign, text in hints.items() if sign in problem), "")
    return _place(file, error.problem_mark).error(f"invalid YAML: {problem}{hint}")


class _Converter:
    """A converter from PyYAML's nodes to ours, which counts values so that aliases cannot expand without limit."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.values = 0

    def convert(self, node: yaml.Node, depth: int) -> Node:
        """Convert a PyYAML node and its children.

        Raise PipelineError for a custom tag, or past a size or depth limit.
        """
        place = _place(self.file, node.start_mark)
        self.values += 1
        if self.values > MAX_VALUES:
            raise place.error(f"with its aliases expanded, the file passes the limit of {MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise place.error(f"values are nested deeper than the limit of {MAX_DEPTH}, or an alias holds itself")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise place.error(f'YAML tags such as "{node.tag}" are not supported. Quote a value that starts with "!"')
        if isinstance(node, yaml.MappingNode):
            return Node(self._mapping(node, depth), place)
        if isinstance(node, yaml.SequenceNode):
            return Node([self.convert(child, depth + 1) for child in node.value], place)
        if "\0" in node.value:
            raise place.error("text cannot hold a NUL character")
        is_null = node.tag.endswith(":null")
        return Node(None if is_null else node.value, place, says_null=is_null and node.value != "")

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, Node]:
        """Convert a YAML mapping's entries, applying "<<" merges and refusing repeated keys."""
        own: dict[str, Node] = {}
        inherited: dict[str, Node] = {}
        for key, value in node.value:
            place = _place(self.file, key.start_mark)
            if not isinstance(key, yaml.ScalarNode):
                raise place.error('a key must be plain text. Quote a value that starts with "{"')
            child = replace(self.convert(value, depth + 1), key_place=place)
            if key.tag.endswith(":merge"):
                for source in child.value if isinstance(child.value, list) else [child]:
                    if not isinstance(source.value, dict):
                        raise place.error('"<<" merges mappings only')
                    inherited = source.value | inherited
            elif (first := own.get(key.value)) and first.key_place:
                raise place.error(f'the key "{key.value}" is repeated (first on line {first.key_place.line})')
            else:
                own[key.value] = child
        return inherited | own


def quoted(text: str) -> str:
    """Return text as a double-quoted YAML scalar on one line.

    JSON quoting will not do: it spells an emoji as a surrogate pair, which YAML readers refuse.
    """
    return yaml.safe_dump(text, default_style='"', width=sys.maxsize).rstrip("\n")
