"""Install a wheel into an empty environment with uv, for this machine or an emulated one."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from shipway import files
from shipway.errors import BuildError, MissingToolError
from shipway.host import interpreters
from shipway.host.processes import Command, Log
from shipway.host.uv import Uv
from shipway.host.virtual_environments import python_in, scripts_folder, versions_in
from shipway.inspect.blob import MalformedError
from shipway.pipeline.pins import Pin
from shipway.pipeline.pythons import Interpreter
from shipway.smoke import programs
from shipway.smoke.machines import Machine
from shipway.smoke.wheels import Wheel, read_wheel, supports


@dataclass(frozen=True)
class Installation:
    """The way to run commands against an installed package: a command builder and environment variables."""

    command: Callable[[list[str]], Command]
    """A function that turns a test's words into the command to start."""
    variables: dict[str, str]


@dataclass(frozen=True)
class Request:
    """What to install, and from where."""

    wheel: Wheel
    siblings: tuple[Path, ...] = ()
    """The release's other wheels, which this one may depend on."""
    requirements: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    index_url: str | None = None
    """A rehearsal's index, from which the wheel is installed by name."""
    lowest: bool = False
    """Whether the direct dependencies get the lowest versions that have a wheel."""
    from_source: Collection[str] = ()
    """Dependencies that have no wheel, and that need no compiler."""
    against: tuple[Pin, ...] = ()
    """The dependencies that the wheel was built against, in those very versions."""


class Environment:
    """A virtual environment on this machine. An emulated machine gets a folder that its Python is pointed at."""

    def __init__(self, python: Interpreter, machine: Machine, folder: Path, log: Log) -> None:
        """Create an empty environment for `python` in `folder`."""
        self.python = python
        self.machine = machine
        self.folder = folder
        self._log = log
        self._uv = Uv(folder, log)
        if machine.is_emulated:
            self.site = folder / "site"
            self.site.mkdir()
            startup = resources.files("shipway.smoke") / "templates" / "sitecustomize.py"
            files.write_text(folder / "startup" / "sitecustomize.py", startup.read_text("utf-8"))
        else:
            self._uv.run("venv", "--no-project", "--python", python.executable, folder / "environment", variables={})
            self.site = next(folder.glob("environment/[Ll]ib/**/site-packages"))

    def install(self, request: Request) -> None:
        """Install the requested wheel with uv, and then its dependencies and any further requirements."""
        wheel = request.wheel
        # uv ignores an upper bound in Requires-Python, and pip does not.
        if not supports(wheel.metadata, self.python.version):
            stated = ", ".join(wheel.metadata.core["requires-python"])
            raise BuildError(f"{wheel.file.name} requires Python {stated}, and this is {self.python.version}")
        source: list[str | Path] = ["--no-index", wheel.file]
        if request.index_url:
            # Only the rehearsal's index is asked, so that a package of the same name elsewhere cannot stand in.
            source = [f"--index-url={request.index_url}", f"{wheel.metadata.name}==={wheel.metadata.version}"]
        # The wheel itself stays out of uv's cache, which would otherwise keep every build that was ever tried.
        alone = ["--no-deps", "--no-cache", "--no-config", *source]
        self._uv.run(
            "pip",
            "install",
            *self._target_options(),
            *alone,
            variables={"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
        )
        for pin in request.against:
            self._uv.install_pinned(
                pin, [*self._target_options(), *(["--only-binary=:all:"] * self.machine.is_emulated)]
            )
        if not (wheel.metadata.requires or request.requirements):
            return
        options = ["--resolution=lowest-direct"] if request.lowest else []
        if request.lowest or self.machine.is_emulated:
            options += ["--only-binary=:all:", *(f"--no-binary={name}" for name in request.from_source)]
        if pins := list(self._sibling_pins(request)):
            files.write_text(self.folder / "siblings.txt", "\n".join(pins))
            options.append("--constraint=siblings.txt")
        pinned = (pin.requirement for pin in request.against)
        self.add([*_dependencies(wheel, request.extras), *pinned, *request.requirements], options)

    def add(self, requirements: Collection[str], options: Sequence[str] = ()) -> None:
        """Install requirements into the environment with uv, passing it `options`."""
        if requirements:
            # The requirements go into a file, so that a password in a URL does not show in the process list.
            listed = self.folder / "requirements.txt"
            files.write_text(listed, "\n".join(requirements))
            try:
                self._uv.install(*self._target_options(), *options, "-r", listed.name)
            finally:
                listed.unlink()

    def versions(self) -> dict[str, str]:
        """Return the version of each installed distribution, by its name."""
        return versions_in(self.site)

    def built_without_a_compiler(self) -> list[str]:
        """Return the installed distributions that uv built from source into pure Python wheels."""
        built = (mark.parent for mark in self.site.glob("*.dist-info/uv_build.json"))
        return [folder.name.partition("-")[0] for folder in built if b"-none-any" in (folder / "WHEEL").read_bytes()]

    def installation(self) -> Installation:
        """Return the command builder and the variables with which programs run in this environment."""
        if self.machine.is_emulated:
            startup = self.machine.path(self.folder / "startup")
            return Installation(self._emulated_command, {"PYTHONPATH": startup, "PYTHONNOUSERSITE": "1"})
        scripts = scripts_folder(self.folder / "environment")
        return Installation(
            lambda words: [programs.find_program(words[0], scripts), *words[1:]],
            {"PATH": programs.search_path(scripts), "VIRTUAL_ENV": str(scripts.parent)},
        )

    def _emulated_command(self, words: list[str]) -> Command:
        """Return the command that runs `words` under the emulator. Only python and installed scripts can run there."""
        machine = self.machine
        script = self.site / "bin" / words[0]
        if words[0] in ("python", "python3"):
            return [*machine.launcher, self.python.executable, *words[1:]]
        with suppress(OSError), script.open("rb") as stream:
            if (start := stream.read(4)).startswith(b"#!"):
                return [*machine.launcher, self.python.executable, machine.path(script), *words[1:]]
            if start == b"\x7fELF":
                return [*machine.launcher, script, *words[1:]]
        raise MissingToolError(f"under {machine.emulator} only python and a package's scripts run, not {words[0]}")

    def _target_options(self) -> list[str | Path]:
        """Return the options that tell `uv pip install` to install into this environment."""
        if not self.machine.is_emulated:
            return ["--python", python_in(self.folder / "environment")]
        options: list[str | Path] = ["--target", self.site, f"--python-version={self.python.version.rstrip('t')}"]
        options += [f"--python-platform={self.machine.uv_platform}"] if self.machine.uv_platform else []
        runs_here = self.machine.conda_platform is None
        stand_in = self.python if runs_here else interpreters.stand_in_for(self.python.version, self._log)
        return [*options, "--python", stand_in.executable]

    def _sibling_pins(self, request: Request) -> Iterator[str]:
        """Yield constraints that pin the release's other wheels to their files, for those that fit this environment.

        Otherwise a later version from the index would take their place.
        """
        own = request.wheel
        taken = {canonicalize_name(request.wheel.metadata.name)}
        label = own.metadata.version.partition("+")[2]
        for file in sorted(request.siblings, key=lambda file: f"+{label}-" not in file.name):
            with suppress(MalformedError, OSError):
                other = read_wheel(file)
                name = canonicalize_name(other.metadata.name)
                if name not in taken and other.admits(self.python.version) and self.machine.runs(other.target):
                    taken.add(name)
                    yield f"{name} @ {other.file.as_uri()}"


def _dependencies(wheel: Wheel, extras: Sequence[str]) -> Iterator[str]:
    """Yield the wheel's requirements as direct ones, and then the wheel's own exact version with `extras`.

    Markers are left to uv, which knows the machine.
    """
    for text in wheel.metadata.requires:
        with suppress(InvalidRequirement):
            if "extra" in str(Requirement(text).marker):
                continue
        yield " ".join(text.split())
    # This also keeps a dependency from replacing the installed wheel with another version.
    yield f"{wheel.metadata.name}[{','.join(extras)}]==={wheel.metadata.version}"
