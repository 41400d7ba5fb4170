"""Install a wheel into a clean environment, on its platform's own CPython."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.host import conda_forge, interpreters, tools
from shipway.host.environment import inherited_environment
from shipway.host.processes import Command, Log
from shipway.host.virtual_environments import create_environment, pip, python_in, scripts_folder
from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob
from shipway.inspect.facts import Metadata
from shipway.inspect.metadata import of_wheel
from shipway.pipeline.cells import WheelCell
from shipway.smoke.cases import Origin
from shipway.smoke.machines import Machine


@dataclass(frozen=True)
class Installation:
    command: Callable[[list[str]], Command]
    """From a test's words to what is started."""
    variables: dict[str, str]


def install(cell: WheelCell, wheel: Path, origin: Origin, machine: Machine, work: Path, log: Log) -> Installation:
    with wheel.open("rb") as stream:
        metadata = of_wheel(open_archive(Blob(stream, wheel.stat().st_size)), wheel.name)
    if machine.conda_platform:
        return _install_foreign(cell, wheel, metadata, origin, machine, work, log)
    if (python := interpreters.python_for(cell.python, cell.abi)) is None:
        raise MissingToolError(f"Python {cell.python} is missing")
    environment = work / "environment"
    create_environment(environment, python, log)
    _pip_install(wheel, metadata, origin, log, [], python_in(environment))
    path = os.pathsep.join([str(scripts_folder(environment)), os.environ.get("PATH", os.defpath)])
    return Installation(
        lambda words: [tools.which(words[0], path=path) or words[0], *words[1:]],
        {"PATH": path, "VIRTUAL_ENV": str(environment)},
    )


def _pip_install(
    wheel: Path, metadata: Metadata, origin: Origin, log: Log, target: list[str], python: Path | None
) -> None:
    environment = inherited_environment()
    if origin.index_url:
        # Only the rehearsal's index is asked for the package itself, so that a namesake elsewhere cannot stand in.
        alone = {name: value for name, value in environment.items() if not name.startswith("PIP_")}
        alone |= {"PIP_CONFIG_FILE": os.devnull, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        options = ["--no-deps", "--no-cache-dir", "--only-binary=:all:", "--index-url", origin.index_url, *target]
        log.run(pip("install", *options, f"{metadata.name}=={metadata.version}", python=python), env=alone)
    if metadata.requires or not origin.index_url:
        log.run(pip("install", "--no-compile", *target, wheel, python=python), env=environment)


def _install_foreign(
    cell: WheelCell, wheel: Path, metadata: Metadata, origin: Origin, machine: Machine, work: Path, log: Log
) -> Installation:
    version = cell.python.rstrip("t")
    package = f"python-freethreading={version}" if cell.python.endswith("t") else f"python={version}"
    home = conda_forge.from_conda_forge([package], log, machine.conda_platform)
    python = [*machine.launcher, str(home / ("python.exe" if machine.name == "wine" else f"bin/python{version}"))]
    # pip matches a platform's tag exactly, so it has to be told each glibc that the emulated machine satisfies.
    glibcs = [f"manylinux_2_{minor}_aarch64" for minor in range(36, 16, -1)] + ["manylinux2014_aarch64"]
    site = work / "site"
    target = ["--target", str(site), "--only-binary=:all:", "--python-version", version]
    target += [f"--platform={tag}" for tag in (*metadata.tags, *(glibcs if machine.name == "qemu" else ()))]
    target += [f"--abi=cp{cell.python.replace('.', '')}"]
    _pip_install(wheel, metadata, origin, log, target, None)

    def command(words: list[str]) -> Command:
        if words[0] in ("python", "python3"):
            return [*python, *words[1:]]
        script = site / "bin" / words[0]
        if not (script.is_file() and script.read_bytes().startswith(b"#!")):
            raise MissingToolError(f"under {machine.name} only python and a package's scripts run, not {words[0]}")
        return [*python, machine.path(script), *words[1:]]

    return Installation(command, {"PYTHONPATH": machine.path(site), "PYTHONNOUSERSITE": "1"})
