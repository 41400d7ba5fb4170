"""Install a wheel into an empty environment with uv, on any machine, and run commands there."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from shipway import files
from shipway.errors import BuildError, MissingToolError
from shipway.host import interpreters, tools
from shipway.host.processes import Command, Ending, Log
from shipway.host.virtual_environments import python_in, scripts_folder, versions_in
from shipway.machines.installable import Installable, readable, supports
from shipway.machines.machine import Emulator, Machine
from shipway.machines.surroundings import Surroundings
from shipway.machines.watchdog import Watchdog
from shipway.pipeline.pins import Pin
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.wheel_variants import label_of, split_label

_PYTHON = re.compile(r"(pythonw?|pypy|graalpy|py)[\d.]*t?", re.I)


@dataclass(frozen=True)
class Order:
    wheel: Installable
    siblings: tuple[Path, ...] = ()
    """The release's other wheels, which this one may depend on."""
    requirements: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()
    index_url: str | None = None
    """A rehearsal's index, from which the wheel is installed by name."""
    lowest: bool = False
    """Whether the direct dependencies get the lowest versions that have a wheel."""
    only_wheels: bool = False
    """Whether a dependency that has no wheel is refused. That always holds on an emulator."""
    from_source: tuple[str, ...] = ()
    """Dependencies that have no wheel, and that need no compiler."""
    against: tuple[Pin, ...] = ()
    """The dependencies that the wheel was built against, in those very versions."""


class Installation:
    """A virtual environment. An emulator gets a folder that its Python is pointed at."""

    order: Order
    """What `install` was given."""

    def __init__(self, python: Interpreter, machine: Machine, folder: Path, log: Log) -> None:
        self.python = python
        self.machine = machine
        self.folder = folder
        self._log = log
        self._uv = machine.installer(folder, log)
        self._is_emulated = isinstance(machine, Emulator)
        self._target: list[str | Path]
        if isinstance(machine, Emulator):
            self.site = folder / "site"
            self.site.mkdir()
            files.copy(Path(__file__).with_name("templates") / "sitecustomize.py", folder / "startup/sitecustomize.py")
            stand_in = interpreters.stand_in_for(python.version, log) if machine.conda_platform else python
            self._target = ["--target", self.site, f"--python-version={python.version.rstrip('t')}"]
            self._target += ["--python", stand_in.executable]
            self._target += [f"--python-platform={machine.uv_platform}"] if machine.uv_platform else []
        else:
            self._uv.create_environment(folder / "environment", python)
            self.site = next(folder.glob("environment/[Ll]ib/**/site-packages"))
            self._target = ["--python", python_in(folder / "environment")]

    def install(self, order: Order) -> None:
        """Install the ordered wheel, and then its dependencies and any further requirements."""
        self.order = order
        wheel = order.wheel
        # uv ignores an upper bound in Requires-Python, and pip does not.
        if not supports(wheel.requires_python, self.python.version):
            stated = wheel.requires_python
            raise BuildError(f"{wheel.file.name} requires Python {stated}, and this is {self.python.version}")
        if (plain := split_label(wheel.file.name)[0]) != wheel.file.name:
            # uv would install a variant only on a machine that has what it declares.
            files.copy(wheel.file, self.folder / plain)
            order = replace(order, wheel=(wheel := replace(wheel, file=self.folder / plain)), index_url=None)
        source: list[str | Path] = ["--no-index", wheel.file]
        if order.index_url and self.machine.is_this_one:
            # Only the rehearsal's index is asked, so that a package of the same name elsewhere cannot stand in.
            source = [f"--index-url={order.index_url}", f"{wheel.metadata.name}==={wheel.metadata.version}"]
        # The wheel itself stays out of uv's cache, which would otherwise keep every build that was ever tried.
        alone = ["pip", "install", *self._target, "--no-deps", "--no-cache", "--no-config"]
        self._uv.run(*alone, *source, variables=dict.fromkeys(("NO_PROXY", "no_proxy"), "*"))
        installed = b"".join(file.read_bytes() for file in self.site.glob("*.dist-info/WHEEL"))
        if order.index_url and not all(tag.encode() in installed for tag in wheel.metadata.wheel.get("tag", ())):
            # The index has another wheel that suits this machine better, as a compiled one does beside a pure one.
            self._uv.run(*alone, "--reinstall", "--no-index", wheel.file, variables={})
        only_wheels = ["--only-binary=:all:"] * (order.only_wheels or self._is_emulated)
        for pin in order.against:
            self._uv.install_pinned(pin, [*self._target, *only_wheels])
        if wheel.metadata.requires or order.requirements:
            options = [*only_wheels, *(f"--no-binary={name}" for name in order.from_source if only_wheels)]
            options += ["--resolution=lowest-direct"] * order.lowest
            files.write_text(self.folder / "siblings.txt", "\n".join(self._sibling_pins(order)))
            pinned = (pin.requirement for pin in order.against)
            # This keeps a dependency from replacing the installed wheel with another version.
            itself = f"{wheel.metadata.name}[{','.join(order.extras)}]==={wheel.metadata.version}"
            # The wheel's requirements are named too, so that they count as direct ones.
            wanted = [*(" ".join(text.split()) for text in wheel.required), itself, *pinned, *order.requirements]
            self.add(wanted, [*options, f"--constraint={self.folder / 'siblings.txt'}"])

    def add(self, requirements: Collection[str], options: Sequence[str] = ()) -> None:
        if requirements:
            self._uv.install(*self._target, *options, requirements=requirements)

    def versions(self) -> dict[str, str]:
        return versions_in(self.site)

    def built_without_a_compiler(self) -> tuple[str, ...]:
        """Return the installed distributions that uv built from source into pure Python wheels."""
        built = (mark.parent for mark in self.site.glob("*.dist-info/uv_build.json"))
        return tuple(home.name.partition("-")[0] for home in built if b"-none-any" in (home / "WHEEL").read_bytes())

    def run(self, words: Sequence[str], surroundings: Surroundings, watchdog: Watchdog) -> Ending:
        """Run a command with the environment active, and return how it ended."""
        scripts = scripts_folder(self.folder / "environment")
        command: Command = words
        variables = {"PATH": str(scripts), "VIRTUAL_ENV": str(scripts.parent)}
        if self._is_emulated:
            command = self._emulated(words)
            variables = {"PYTHONPATH": self.machine.path(self.folder / "startup"), "PYTHONNOUSERSITE": "1"}
        elif self.machine.is_this_one:
            command = [find_program(words[0], scripts), *words[1:]]
            variables["PATH"] = _path_of_a_test(scripts, surroundings.inherited)
        return self.machine.run(command, surroundings.adding(variables), watchdog, self._log)

    def _emulated(self, words: Sequence[str]) -> Command:
        """Return the command that an emulator is given for `words`. Only python and installed scripts can run there."""
        script = self.site / "bin" / words[0]
        if words[0] in ("python", "python3"):
            return [self.python.executable, *words[1:]]
        with suppress(OSError), script.open("rb") as stream:
            if (start := stream.read(4)).startswith(b"#!"):
                return [self.python.executable, self.machine.path(script), *words[1:]]
            if start == b"\x7fELF":
                return [script, *words[1:]]
        raise MissingToolError(f"on {self.machine.title} only python and a package's scripts run, not {words[0]}")

    def _sibling_pins(self, order: Order) -> Iterator[str]:
        """Yield constraints that pin the release's other wheels to their files, for those that fit here.

        Otherwise a later version from the index would take their place.
        """
        taken = {canonicalize_name(order.wheel.metadata.name)}
        label = order.wheel.metadata.version.partition("+")[2]
        own = self.machine.platform
        for other in readable(sorted(order.siblings, key=lambda file: f"+{label}-" not in file.name)):
            name = canonicalize_name(other.metadata.name)
            target = other.target
            runs = not target or (own and (target.os, target.musl) == (own.os, own.musl) and own.arch in target.arches)
            if name not in taken and not label_of(other.file.name) and other.admits(self.python.version) and runs:
                taken.add(name)
                yield f"{name} @ {self._uv.address_of(other.file)}"


def _path_of_a_test(scripts: Path, inherited: Mapping[str, str]) -> str:
    """Return a test's PATH: `scripts`, and then the inherited PATH without the folders of Python environments."""
    folders = filter(None, inherited.get("PATH", os.defpath).split(os.pathsep))
    return os.pathsep.join([str(scripts), *(folder for folder in folders if not _is_of_an_environment(Path(folder)))])


def _is_of_an_environment(folder: Path) -> bool:
    homes = (folder, folder.parent)
    marked = any(os.path.lexists(home / sign) for home in homes for sign in ("pyvenv.cfg", "conda-meta"))
    return marked or folder.name == "shims"


def find_program(name: str, scripts: Path) -> str:
    """Return the path of the program that a test names, looking in `scripts` first and then on the system.

    Raise BuildError if it is missing or runs another Python, which would import its own packages and not the wheel.
    """
    found = tools.which(name, path=_path_of_a_test(scripts, os.environ))
    if found is None and Path(name).name != name:
        return name
    if found is None or (Path(found).parent != scripts and _runs_another_python(Path(found))):
        raise BuildError(
            f"{name} is not in the test's own environment, which holds only the wheel and its dependencies. "
            'Name the package that brings it under "requires"'
        )
    return found


def _runs_another_python(program: Path) -> bool:
    """Return whether a program is a Python interpreter, or a script that is tied to a particular one."""
    if _PYTHON.fullmatch(program.name.removesuffix(tools.EXE)) or program.parent.name == "Scripts":
        return True
    with program.open("rb") as stream:
        head = stream.read(512)
    # pip starts a script through /bin/sh where its interpreter's path is long. `env python` finds the test's own.
    return re.match(rb"#!(/bin/sh\n'''exec' )?(?!\S*/env\s)[^\n]*python", head) is not None
