"""Inspect packages and bare binaries, on several cores and in flat memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from shipway.inspect.helpers import helpers_for

if TYPE_CHECKING:
    from shipway.inspect.facts import Artifact


def inspect_files(
    files: Sequence[Path],
    progress: Callable[[str, float], None] | None = None,
    names: Mapping[Path, str] | None = None,
) -> list[Artifact]:
    """`progress` gets the name of the file in hand, and the share of all bytes that has been read.

    `names` are what to call the files. The default is each one's base name.
    """
    with helpers_for(files) as helpers:
        # Only now, so that the helpers import numpy at the same time.
        from shipway.inspect.reading import read_files

        return read_files(files, names or {}, helpers, progress)
