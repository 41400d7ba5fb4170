"""One module for each output format. Reports never judge."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from shipway.errors import UsageError, unknown_word

if TYPE_CHECKING:
    from shipway.rules.gate import Outcome

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown", "html")


def render(outcome: Outcome, format: str) -> str:
    """Return the outcome as a report in the named format, or raise UsageError if there is no such format."""
    if format not in FORMATS:
        raise UsageError(unknown_word("format", format, FORMATS))
    return str(import_module(f"{__name__}.{format}").render(outcome))
