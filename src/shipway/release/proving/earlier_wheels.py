"""Where the trials get the previous release. Nothing is fetched until a module has failed, or a benchmark runs."""

from collections.abc import Callable, Sequence
from pathlib import Path

from shipway.errors import UsageError
from shipway.host.package_source import PackageSource
from shipway.inspect.discovery import find_files
from shipway.inspect.previous import known_by_name
from shipway.machines.installable import Installable
from shipway.release.proving.previous_release import fetch_previous
from shipway.trials.subject import Previous


def given_in(paths: Sequence[Path]) -> Previous:
    """Return the previous release that --previous names. Raise UsageError if a path does not exist."""
    if absent := [path for path in paths if not path.exists()]:
        raise UsageError(f"{absent[0]}, of the previous release, does not exist")
    packages = [file.resolve() for file in find_files(paths)]
    return lambda package, python, folder: packages


def published_at(source: Callable[[], PackageSource]) -> Previous:
    def fetch(wheel: Installable, python: str, folder: Path) -> Sequence[Path]:
        current = known_by_name(wheel.file.name, wheel.metadata.name, wheel.metadata.version)
        return fetch_previous(source(), [current], folder, lambda _: None, python)[0]

    return fetch
