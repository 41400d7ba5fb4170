"""Inspect packages and bare binaries, on several cores and without holding large files in memory."""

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
    for_an_index: bool = True,
) -> list[Artifact]:
    """Inspect packages and bare binaries, and return the facts about each file, in order.

    `progress` is called with the name of the file being read, and the share of all bytes that has been read. `names`
    gives each file the name under which it is reported. The default is its base name. Without `for_an_index`, zip
    archives are not searched for what only an index objects to, which saves time.
    """
    with helpers_for(files) as helpers:
        # This import comes late, so that the worker processes import numpy at the same time.
        from shipway.inspect.reading import read_files

        return read_files(files, names or {}, helpers, progress, for_an_index)
