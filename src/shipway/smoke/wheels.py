"""Install a wheel into a clean environment, on its platform's own CPython."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from shipway import files
from shipway.errors import MissingToolError
from shipway.host.environment import inherited_environment
from shipway.host.processes import Command, Log
from shipway.host.virtual_environments import create_environment, pip, python_in, scripts_folder
from shipway.inspect.archives import open_archive
from shipway.inspect.blob import Blob
from shipway.inspect.facts import Metadata
from shipway.inspect.metadata import of_wheel
from shipway.pipeline.pythons import Interpreter
from shipway.smoke import programs
from shipway.smoke.cases import Origin
from shipway.smoke.machines import Machine

_MARKERS = {
    "wine": {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt", "platform_machine": "AMD64"},
    "qemu": {"platform_machine": "aarch64"},
}


@dataclass(frozen=True)
class Installation:
    command: Callable[[list[str]], Command]
    """From a test's words to what is started."""
    variables: dict[str, str]


@dataclass(frozen=True)
class Request:
    """What to install, and from where."""

    wheel: Path
    origin: Origin
    siblings: tuple[Path, ...] = ()
    """The release's other wheels, which this one may depend on."""
    requirements: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()

    def metadata(self) -> Metadata:
        with self.wheel.open("rb") as stream:
            return of_wheel(open_archive(Blob(stream, self.wheel.stat().st_size)), self.wheel.name)


def install(request: Request, python: Interpreter, machine: Machine, work: Path, log: Log) -> Installation:
    if machine.conda_platform:
        return _install_foreign(request, python, machine, work, log)
    environment, scripts = work / "environment", scripts_folder(work / "environment")
    create_environment(environment, python, log)
    _pip_install(request, log, [], python_in(environment), work)
    return Installation(
        lambda words: [programs.find_program(words[0], scripts), *words[1:]],
        {"PATH": programs.search_path(scripts), "VIRTUAL_ENV": str(environment)},
    )


def _pip_install(request: Request, log: Log, target: list[str], python: Path | None, work: Path) -> None:
    environment, metadata, index_url = inherited_environment(), request.metadata(), request.origin.index_url
    if index_url:
        # Only the rehearsal's index is asked for the package itself, so that a namesake elsewhere cannot stand in.
        alone = {name: value for name, value in environment.items() if not name.startswith("PIP_")}
        alone |= {"PIP_CONFIG_FILE": os.devnull, "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
        options = ["--no-deps", "--no-cache-dir", "--only-binary=:all:", "--index-url", index_url, *target]
        log.run(pip("install", *options, f"{metadata.name}==={metadata.version}", python=python), env=alone)
    if metadata.requires or request.requirements or not index_url:
        options = ["--no-compile", *target, *(f"--find-links={sibling.as_uri()}" for sibling in request.siblings)]
        options += _own_wheels_first(request, work)
        wheel = f"{request.wheel}[{','.join(request.extras)}]" if request.extras else request.wheel
        log.run(pip("install", *options, "--", wheel, *request.requirements, python=python), env=environment)


def _own_wheels_first(request: Request, work: Path) -> list[str]:
    """Or pip would take a sibling's later release from the index."""
    versions: dict[str, set[str]] = {}
    for name, version, *_ in (sibling.name.split("-") for sibling in request.siblings):
        versions.setdefault(name, set()).add(version.partition("+")[0])
    pins = [f"{name}=={min(found)}\n" for name, found in versions.items() if name != request.wheel.name.split("-")[0]]
    files.write_text(work / "constraints.txt", "".join(pins))
    return ["--constraint", str(work / "constraints.txt")] if pins else []


def _required_there(site: Path, request: Request, markers: dict[str, str]) -> Iterator[str]:
    installed = list(distributions(path=[str(site)]))
    present = {canonicalize_name(found.name) for found in installed}
    for text in (*request.requirements, *(text for found in installed for text in found.requires or ())):
        wanted = Requirement(text)
        if wanted.marker and canonicalize_name(wanted.name) not in present and wanted.marker.evaluate(markers):
            yield text.partition(";")[0].strip()


def _install_foreign(
    request: Request, interpreter: Interpreter, machine: Machine, work: Path, log: Log
) -> Installation:
    version, metadata = interpreter.version.rstrip("t"), request.metadata()
    python = [*machine.launcher, interpreter.executable]
    # pip matches a platform's tag exactly, so it has to be told each glibc that the emulated machine satisfies.
    glibcs = [f"manylinux_2_{minor}_aarch64" for minor in range(36, 16, -1)] + ["manylinux2014_aarch64"]
    site, tried = work / "site", set[str]()
    target = ["--target", str(site), "--only-binary=:all:", "--python-version", version]
    target += [f"--platform={tag}" for tag in (*metadata.tags, *(glibcs if machine.name == "qemu" else ()))]
    target += [f"--abi=cp{interpreter.version.replace('.', '')}"]
    _pip_install(request, log, target, None, work)
    markers = _MARKERS[machine.name] | {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
    while lacking := sorted(set(_required_there(site, request, markers)) - tried):
        # pip evaluates markers for this machine.
        log.run(pip("install", "--no-compile", *target, "--", *lacking), env=inherited_environment())
        tried.update(lacking)

    def command(words: list[str]) -> Command:
        if words[0] in ("python", "python3"):
            return [*python, *words[1:]]
        script = site / "bin" / words[0]
        if not (script.is_file() and script.read_bytes().startswith(b"#!")):
            raise MissingToolError(f"under {machine.name} only python and a package's scripts run, not {words[0]}")
        return [*python, machine.path(script), *words[1:]]

    return Installation(command, {"PYTHONPATH": machine.path(site), "PYTHONNOUSERSITE": "1"})
