"""The Pythons that a wheel is tested on."""

from collections.abc import Sequence

from shipway.errors import MissingToolError, ToolError
from shipway.host import interpreters
from shipway.host.processes import Log
from shipway.pipeline.pythons import Interpreter
from shipway.smoke.machines import Machine


def oldest_and_newest(versions: Sequence[str], abi: str | None, machine: Machine, log: Log) -> list[Interpreter]:
    """Return interpreters for the oldest and the newest of `versions` that can be found or fetched for `machine`.

    Raise MissingToolError, with the reason, if there is none.
    """
    try:
        oldest = first_available(versions, machine, log)
    except MissingToolError:
        # A wheel for every later Python can still be tried on shipway's own.
        if not machine.is_emulated and (later := interpreters.python_for(versions[0], abi)):
            return [later]
        raise
    later_versions = versions[versions.index(oldest.version) :]
    return list(dict.fromkeys([oldest, first_available(later_versions[::-1], machine, log)]))


def first_available(versions: Sequence[str], machine: Machine, log: Log) -> Interpreter:
    """Return an interpreter for the first of `versions` that can be found or fetched, or raise MissingToolError."""
    obstacles = []
    for version in versions:
        try:
            return _find_or_fetch(version, machine, log)
        except (MissingToolError, ToolError) as error:
            obstacles.append(str(error))
            log.write(f"== no Python {version}: {error}")
    raise MissingToolError(obstacles[0])


def _find_or_fetch(version: str, machine: Machine, log: Log) -> Interpreter:
    """Return an installed Python of this version, or else fetch one for `machine` from conda-forge."""
    if not machine.is_emulated and (installed := interpreters.find_python(version)):
        return installed
    return interpreters.from_conda_forge(version, log, machine.conda_platform)
