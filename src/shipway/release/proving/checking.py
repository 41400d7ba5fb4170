"""Run the gate on files that any tool has built, for `shipway check` and `shipway.check`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shipway.inspect.artifacts import inspect_files
from shipway.inspect.discovery import find_files

if TYPE_CHECKING:
    from shipway.inspect.facts import Artifact
    from shipway.pipeline.model.checks import Waiver
    from shipway.pipeline.release import Release
    from shipway.rules.gate import Outcome


def gate_for(
    paths: Sequence[Path],
    release: Release | None,
    strict: bool,
    previous: Sequence[Path],
    progress: Callable[[str, float], None] | None,
    compare: bool = False,
) -> Callable[[Sequence[Waiver]], Outcome]:
    """Inspect files and folders once, and return a function that judges them under any waivers.

    The previous release is in `previous` or, with `compare`, is fetched from the user's indexes.
    """
    files = find_files(paths)
    earlier: Sequence[Artifact] = ()
    if previous:
        from shipway.inspect.previous import read_previous

        earlier = read_previous(previous)
    artifacts = inspect_files(list(files), progress, files, for_an_index=release is not None)
    if compare:
        from shipway.release.proving.previous_release import previous_on_the_users_indexes

        earlier = previous_on_the_users_indexes(artifacts)

    # This import comes late, so that the worker processes start early.
    from shipway.rules.gate import GateOptions, judge

    # One wheel that is named by itself is not the whole release, so the other platforms are not lost.
    partial = compare and len(paths) == 1 and not paths[0].is_dir()
    options = GateOptions(release=release, strict=strict, previous=earlier, partial=partial)
    return lambda waivers: judge(artifacts, replace(options, waivers=waivers))


def waivers_in(*files: Path | None) -> list[Waiver]:
    if not any(files):
        return []
    from shipway.pipeline.loading import load_waivers

    return [waiver for file in dict.fromkeys(files) if file for waiver in load_waivers(file)]
