"""The trials of files that no pipeline built, for `shipway try`."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from shipway.errors import UsageError
from shipway.host import interpreters
from shipway.host.processes import Log
from shipway.inspect.blob import MalformedError
from shipway.inspect.facts import Artifact, Problem
from shipway.inspect.metadata import read_sdist
from shipway.pipeline.pythons import release_of
from shipway.rules.trial_results import Trial
from shipway.smoke.wheels import read_wheel, supports
from shipway.trials.nuget_trial import read_package, try_nuget
from shipway.trials.sdist_trial import build_alone, try_sdist
from shipway.trials.settings import Settings
from shipway.trials.wheel_trials import WheelTrials

_SUFFIXES = (".whl", ".tar.gz", ".nupkg")
_OLDEST_MINOR = 7
_MINORS_AHEAD = 8
_MOST_FETCHED = 3


def likely_pythons() -> list[str]:
    """Return the Python versions to try: the one that runs shipway, then the others by their distance from it."""
    own = interpreters.this_python().version
    minor = release_of(own)[1]
    minors = sorted(range(_OLDEST_MINOR, minor + _MINORS_AHEAD), key=lambda other: (abs(other - minor), -other))
    return list(dict.fromkeys([own, *(form.format(n) for form in ("3.{}", "3.{}t", "pypy3.{}") for n in minors)]))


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


def outline(file: Path, label: str) -> Artifact:
    """Return an artifact with a package's metadata and member names, without inspecting its code.

    A file that cannot be read gives an artifact with a problem, and no exception.
    """
    kind = "sdist" if file.name.endswith(".tar.gz") else "nuget" if file.name.endswith(".nupkg") else "wheel"
    try:
        if not file.name.endswith(_SUFFIXES):
            raise MalformedError("only wheels (.whl), sdists (.tar.gz) and NuGet packages (.nupkg) can be tried")
        if kind == "sdist":
            return replace(read_sdist(file), label=label)
        package = read_package(file) if kind == "nuget" else read_wheel(file)
        return Artifact(file, kind, file.stat().st_size, package.metadata, package.members, label=label)
    except (MalformedError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else None
        return Artifact(file, kind, 0, problems=(Problem(None, cause or str(error)),), label=label)


def try_package(artifact: Artifact, asked: Sequence[str], settings: Settings, log: Log) -> list[Trial]:
    """Run the trials of a wheel, an sdist or a NuGet package, and return their results.

    `asked` are the Python versions to try it on. If it is empty, the fitting version nearest to shipway's own is used.
    """
    if artifact.kind == "nuget":
        with tempfile.TemporaryDirectory(prefix="shipway-trial-", ignore_cleanup_errors=True) as scratch:
            return try_nuget(artifact.file.resolve(), settings, Path(scratch).resolve(), log)
    wheel = read_wheel(artifact.file) if artifact.kind == "wheel" else None

    def fits(python: str) -> bool:
        """Return whether the package can be installed on this Python version."""
        return wheel.admits(python) if wheel else artifact.metadata is None or supports(artifact.metadata, python)

    nearest = list(filter(fits, likely_pythons()))[:_MOST_FETCHED]
    trials: list[Trial] = []
    for pythons in ([[python] for python in asked if fits(python)] or [[]]) if asked else [nearest]:
        with tempfile.TemporaryDirectory(prefix="shipway-trial-", ignore_cleanup_errors=True) as scratch:
            work = Path(scratch).resolve()
            if wheel:
                trials += WheelTrials(wheel, pythons, settings, work, log).run()
            elif "sdist" in settings.trials:
                trials.append(_try_sdist(artifact.file.resolve(), pythons, settings, work, log))
    return trials


def _try_sdist(file: Path, pythons: list[str], settings: Settings, work: Path, log: Log) -> Trial:
    """Build a wheel from an sdist, run the clean trial on that wheel, and return the result."""
    with_clean = replace(settings, trials=("sdist", "clean"))
    return try_sdist(lambda: (build_alone(file, pythons, settings, work, log), []), pythons, with_clean, work, log)
