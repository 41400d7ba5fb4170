"""Read the previous release, with which this one is compared."""

from collections.abc import Sequence
from pathlib import Path

from shipway.errors import UsageError
from shipway.inspect.artifacts import inspect_files
from shipway.inspect.discovery import find_files
from shipway.inspect.facts import Artifact, Metadata
from shipway.pipeline.kinds import kind_by_suffix, kind_named
from shipway.pipeline.wheel_variants import parse_wheel_name


def read_previous(paths: Sequence[Path]) -> tuple[Artifact, ...]:
    """Inspect the previous release's files, and return the facts about them.

    Raise UsageError if a file cannot be read, or if none is of a kind that holds code. The comparison would otherwise
    look as if nothing had been lost.
    """
    files = find_files(paths)
    artifacts = inspect_files(list(files), names=files, for_an_index=False)
    for artifact in artifacts:
        if cause := next((problem.cause for problem in artifact.problems if problem.path is None), None):
            raise UsageError(f"{artifact.file}, of the previous release, cannot be compared: {cause}")
    if paths and not any(kind_named(artifact.kind).holds_code for artifact in artifacts):
        raise UsageError(
            f"the previous release has no wheel, NuGet package or binary in {', '.join(map(str, paths))}. "
            "The gate compares no sdists: `shipway try` builds and tries one"
        )
    return tuple(artifacts)


def known_by_name(file_name: str, project: str, version: str) -> Artifact:
    """Return the facts that a published file's name gives, for a file that is not downloaded."""
    kind = kind_by_suffix(file_name)
    tags = parse_wheel_name(file_name)[3] if kind and kind.name == "wheel" else ()
    platforms = tuple(sorted({tag.platform for tag in tags}))
    return Artifact(Path(file_name), kind.name if kind else "archive", 0, Metadata(project, version, platforms))
