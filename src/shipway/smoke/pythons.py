"""The Pythons that a wheel is tested on."""

from collections.abc import Iterable, Sequence

from shipway.errors import MissingToolError, ToolError
from shipway.host import interpreters
from shipway.host.processes import Log
from shipway.pipeline.pythons import Interpreter
from shipway.smoke.machines import Machine


def oldest_and_newest(versions: Sequence[str], abi: str | None, machine: Machine, log: Log) -> list[Interpreter]:
    """Of those that can be had. Raises MissingToolError, with the reason, if there is none."""
    obstacles: dict[str, str] = {}

    def first_of(candidates: Iterable[str]) -> Interpreter | None:
        for version in candidates:
            if version not in obstacles:
                try:
                    return _get(version, machine, log)
                except (MissingToolError, ToolError) as error:
                    obstacles[version] = str(error)
                    log.write(f"== no Python {version}: {error}")
        return None

    found = list(dict.fromkeys(filter(None, (first_of(versions), first_of(reversed(versions))))))
    if found:
        return found
    # A wheel for every later Python can still be tried on shipway's own.
    if machine.name == "native" and (later := interpreters.python_for(versions[0], abi)):
        return [later]
    raise MissingToolError(obstacles[versions[0]])


def _get(version: str, machine: Machine, log: Log) -> Interpreter:
    if machine.name == "native" and (installed := interpreters.find_python(version)):
        return installed
    return interpreters.from_conda_forge(version, log, machine.conda_platform)
