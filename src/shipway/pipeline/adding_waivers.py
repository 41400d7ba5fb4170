"""Add waivers to a YAML file without disturbing what the user wrote there."""

import re
import sys
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from shipway import files
from shipway.errors import UsageError
from shipway.pipeline import document
from shipway.terminal import say
from shipway.wording import plural

_HEADING = "# Findings that were accepted with `shipway check --accept`. Remove each entry once its fault is mended.\n"


def add_waivers(new: list[dict[str, Any]], file: Path) -> None:
    """Add waivers to a pipeline or a file of waivers, which is created if needed. Its text and comments stay."""
    if not file.exists():
        files.write_text(file, f"{_HEADING}waivers: []\n")
    root = document.read(file)
    if isinstance(root.value, dict) and (key := document.read_extending(file).find("waivers").key_place):
        # A list replaces the one of a file that is extended, so it grows where it is.
        file, root = key.file, document.read(key.file)
    known = _waivers_in(root.plain())
    if new := [waiver for waiver in new if waiver not in known]:
        text = _with_entries(file.read_bytes().decode("utf-8", "replace"), root, new)
        if not _only_adds(text, file, new):
            raise UsageError(
                f"waivers cannot be added to {file}. Write its list in UTF-8, with a dash before each entry"
            )
        with files.replacing(file) as partial:
            partial.write_bytes(text.encode())
    is_pipeline = isinstance(root.value, dict) and root.value.keys() - {"waivers"}
    say(
        f"added {plural(len(new), 'waiver')} to {file}"
        + ("" if is_pipeline else f". From now on, pass: --waivers {file}")
    )


def _waivers_in(content: Any) -> list[Any]:
    found = content.get("waivers") if isinstance(content, dict) else content
    return found if isinstance(found, list) else [found] if isinstance(found, dict) else []


def _with_entries(text: str, root: document.Node, entries: list[dict[str, Any]]) -> str:
    """Return a file's text with entries at the end of its list of waivers, in the file's indentation and line ends."""
    lines = text.splitlines()
    key = root.find("waivers").key_place
    if key:
        lines[key.line - 1] = re.sub(r": *(\[ *\]|null|~)", ":", lines[key.line - 1], count=1)
    elif isinstance(root.value, dict):
        lines.append("waivers:")
    start = key.line if key else len(lines) if isinstance(root.value, dict) else 0
    block = list(takewhile(lambda line: re.match(r"\ufeff?([ #-]|$)", line), lines[start:]))
    end = start + max((number for number, line in enumerate(block, 1) if line.partition("#")[0].strip()), default=0)
    indent = next((found[1] for line in block if (found := re.match(r"\ufeff?( *)- ", line))), "  ")
    written = yaml.safe_dump(entries, sort_keys=False, allow_unicode=True, width=sys.maxsize)
    lines[end:end] = [indent + line for line in written.splitlines()]
    return ("\r\n" if "\r\n" in text else "\n").join([*lines, ""])


def _only_adds(text: str, file: Path, new: list[dict[str, Any]]) -> bool:
    """Return whether a text says what a file does, with the `new` waivers after its own."""
    try:
        before, now = yaml.safe_load(file.read_bytes()), yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        return False
    waivers = [*_waivers_in(before), *new]
    return bool(now == (before | {"waivers": waivers} if isinstance(before, dict) else waivers))
