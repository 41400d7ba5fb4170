"""Quote users' text so that every YAML reader gets the same string back."""

import sys

import yaml


def quoted(text: str) -> str:
    """Return text as a double-quoted YAML scalar on one line.

    JSON quoting will not do: it spells an emoji as a surrogate pair, which YAML readers refuse.
    """
    return yaml.safe_dump(text, default_style='"', width=sys.maxsize).rstrip("\n")
