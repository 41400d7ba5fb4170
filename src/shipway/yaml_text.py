"""Users' text as a YAML value that every reader takes for the same text."""

import sys

import yaml


def quoted(text: str) -> str:
    """JSON would spell an emoji as a surrogate pair, which YAML readers refuse."""
    return yaml.safe_dump(text, default_style='"', width=sys.maxsize).rstrip("\n")
