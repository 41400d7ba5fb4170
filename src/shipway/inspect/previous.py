"""Read the release with which this one is compared."""

from collections.abc import Sequence
from pathlib import Path

from shipway.errors import UsageError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.discovery import find_files
from shipway.inspect.facts import Artifact
from shipway.pipeline.kinds import kind_named


def read_previous(paths: Sequence[Path]) -> tuple[Artifact, ...]:
    """What cannot be read would look as if nothing had been lost, so it is refused."""
    files = find_files(paths)
    artifacts = inspect_files(list(files), names=files)
    for artifact in artifacts:
        if cause := next((problem.cause for problem in artifact.problems if problem.path is None), None):
            raise UsageError(f"{artifact.file}, of the previous release, cannot be compared: {cause}")
    if paths and not any(kind_named(artifact.kind).holds_code for artifact in artifacts):
        raise UsageError(f"the previous release has no wheel, NuGet package or binary in {', '.join(map(str, paths))}")
    return tuple(artifacts)
