"""The packages that the arguments of `shipway try` name, and the Pythons to try them on."""

from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from shipway.errors import UsageError
from shipway.host import interpreters
from shipway.machines.installable import Installable
from shipway.pipeline.pythons import release_of

_SUFFIXES = (".whl", ".tar.gz", ".nupkg")
_OLDEST_MINOR = 7
_MINORS_AHEAD = 8
_MOST_FETCHED_PYTHONS = 3


def likely_pythons() -> list[str]:
    """Return the Python versions to try: the one that runs shipway, then the others by their distance from it."""
    own = interpreters.this_python().version
    minor = release_of(own)[1]
    minors = sorted(range(_OLDEST_MINOR, minor + _MINORS_AHEAD), key=lambda other: (abs(other - minor), -other))
    return list(
        dict.fromkeys([own, *(form.format(n) for form in ("3.{}", "3.{}t", "pypy3.{}", "graalpy3.{}") for n in minors)])
    )


def likely_pythons_for(package: Installable) -> tuple[str, ...]:
    return tuple(filter(package.admits, likely_pythons()))[:_MOST_FETCHED_PYTHONS]


def find_packages(argument: str, python: str, downloads: Path) -> list[tuple[Path, str]]:
    """Return the package files that an argument of `shipway try` names, each with its name in reports.

    The argument is a file, a folder to search, or a requirement such as NAME==VERSION, which is downloaded.
    """
    path = Path(argument)
    if path.is_dir():
        found = (file for file in sorted(path.rglob("*")) if file.name.endswith(_SUFFIXES))
        names = ((file, file.relative_to(path)) for file in found)
        return [(file, name.as_posix()) for file, name in names if not any(p.startswith(".") for p in name.parts)]
    if path.exists() or argument.endswith(_SUFFIXES):
        return [(path, path.name)]
    try:
        wanted = Requirement(argument)
    except InvalidRequirement:
        wanted = None
    # A bare word is more often a mistyped folder than a package whose code the user wants to run.
    if wanted is None or not wanted.specifier:
        raise UsageError(f"{argument} is not a file or a folder. To fetch a package, write NAME==VERSION")
    from shipway.trials.fetching import fetch_for_this_machine

    file = fetch_for_this_machine(wanted, [python] if python else likely_pythons(), downloads)
    return [(file, file.name)]
