"""This machine, as the place where a package's code runs. Every other kind of machine is a subclass."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path
from platform import libc_ver
from typing import TYPE_CHECKING, ClassVar

from shipway.errors import MissingToolError
from shipway.host import conda_forge, interpreters
from shipway.host.processes import Command, Ending, Log
from shipway.pipeline import baselines
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.pythons import Interpreter

if TYPE_CHECKING:
    from shipway.host.uv import Uv
    from shipway.machines.surroundings import Surroundings
    from shipway.machines.watchdog import Watchdog
    from shipway.rules.targets import Target


def own_glibc() -> tuple[int, ...]:
    name, version = libc_ver()
    return tuple(map(int, version.split(".")[:2])) if name == "glibc" else ()


def lacks_instructions_of(baseline: str) -> bool:
    """Return whether this processor is known to lack AVX2 or AVX-512, and the baseline asks for them."""
    from numpy import show_config

    # numpy has named these by level since its version 2.4.
    names = {"avx2": {"AVX2", "X86_V3"}, "avx512f": {"AVX512F", "X86_V4"}}
    absent = show_config("dicts")["SIMD Extensions"].get("not found", ())
    return any(names.get(feature, set()).intersection(absent) for feature in baselines.features(baseline))


def has_glibc_for(target: Target) -> bool:
    return target.os != "linux" or target.musl or own_glibc() >= (target.floor or ())


@dataclass(frozen=True)
class Machine:
    title: str = "this machine"
    platform: Platform | None = field(default_factory=host_platform)

    name: ClassVar[str] = "native"
    slowness: ClassVar[int] = 1
    """The factor by which time limits are stretched."""
    is_this_one: ClassVar[bool] = True
    """Whether code runs on this machine's own system, with its programs and its GPU."""
    runs_dotnet: ClassVar[bool] = True
    shows_libraries: ClassVar[bool] = sys.platform == "linux"
    """Whether a process here can list the libraries that it has loaded, as files of this machine."""

    def path(self, path: Path) -> str:
        """Return a path as programs on this machine spell it."""
        return str(path)

    def python(self, version: str, log: Log) -> Interpreter:
        """Return a Python of this version, which is fetched if need be. Raise MissingToolError if there is none."""
        return interpreters.find_python(version) or interpreters.from_conda_forge(version, log)

    def installer(self, folder: Path, log: Log) -> Uv:
        from shipway.host.uv import Uv

        return Uv(folder, log)

    def dotnet(self, program: str, log: Log) -> Path:
        """Return the `dotnet` that runs here what the SDK `program` has built."""
        if not self.runs_dotnet:
            raise MissingToolError(f"shipway does not run .NET on {self.title}")
        return Path(program)

    def shortcoming(self, output: str) -> str | None:
        """Return what this machine lacks and a real one has, if a program's output shows that this is why it failed."""
        return None

    def run(self, command: Command, surroundings: Surroundings, watchdog: Watchdog, log: Log) -> Ending:
        return watchdog.run(command, surroundings.folder, surroundings.variables, log)


@dataclass(frozen=True)
class Emulator(Machine):
    """A machine whose programs are started through an emulator. uv cannot run there, and installs from outside."""

    launcher: tuple[str, ...] = ()
    conda_platform: str | None = None
    """The conda-forge platform of the machine's Python, unless one for this machine will do."""
    uv_platform: str | None = None

    slowness: ClassVar[int] = 5
    is_this_one: ClassVar[bool] = False
    runs_dotnet: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not conda_forge.may_have("python"):
            raise MissingToolError(
                f"the Python for {self.title} comes from conda-forge, and {conda_forge.why_no_download()}"
            )

    def python(self, version: str, log: Log) -> Interpreter:
        return interpreters.from_conda_forge(version, log, self.conda_platform)

    def run(self, command: Command, surroundings: Surroundings, watchdog: Watchdog, log: Log) -> Ending:
        return super().run([*self.launcher, *command], surroundings, watchdog, log)
