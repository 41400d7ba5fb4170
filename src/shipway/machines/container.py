"""A new container of the image that built a wheel, for Linux code that this machine cannot run by itself."""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from shipway import files
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import containers
from shipway.host.processes import Command, Ending, Log
from shipway.host.uv import Uv
from shipway.machines.machine import Machine
from shipway.pipeline import pythons
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.pythons import Interpreter

if TYPE_CHECKING:
    from shipway.machines.surroundings import Surroundings
    from shipway.machines.watchdog import Watchdog

_ENGINE_FAILED = 125
_FOR_UV = re.compile(r"UV_(?!CACHE_DIR)\w+|SSL_(CERT_FILE|CLIENT_CERT)|NETRC|\w+_PROXY|PYTHONPATH", re.IGNORECASE)


@dataclass(frozen=True)
class InContainer(Machine):
    engine: str = "docker"
    image: str = ""

    name: ClassVar[str] = "container"
    slowness: ClassVar[int] = 5
    is_this_one: ClassVar[bool] = False
    runs_dotnet: ClassVar[bool] = False
    shows_libraries: ClassVar[bool] = False

    def python(self, version: str, log: Log) -> Interpreter:
        tag = pythons.tag_of(version)
        wanted = f"{tag.rstrip('t')}-{tag}/" if pythons.is_cpython(version) else f"{tag.replace('gp', 'graalpy')}-"
        found = (home for home in _python_homes(self, log) if f"{home}/".startswith(wanted))
        if (home := next(found, None)) is None:
            raise MissingToolError(f"the image {self.image} has no Python {version}")
        return Interpreter(f"/opt/python/{home}/bin/python", version, version)

    def installer(self, folder: Path, log: Log) -> Uv:
        return _UvInside(folder, log, machine=self)

    def run(self, command: Command, surroundings: Surroundings, watchdog: Watchdog, log: Log) -> Ending:
        """Run a command in a new container, which sees the trial's folder and what the command names below this one."""
        named = any(os.fspath(word).startswith(f"{Path.cwd()}{os.sep}") for word in command)
        mounts = [f"--volume={Path.cwd()}:{Path.cwd()}:ro"] * named
        with self.started(command, surroundings.own, surroundings.folder, mounts) as start:
            ending = watchdog.run(start, surroundings.folder, None, log)
        if ending.status == _ENGINE_FAILED:
            raise ToolError(f"{self.engine} could not start {self.image}: {ending.output.excerpt()}")
        # The shell reports death by a signal as 128 plus the signal's number.
        return ending._replace(status=128 - ending.status) if 128 < ending.status < 160 else ending

    @contextmanager
    def started(
        self, command: Command, variables: Mapping[str, str], folder: Path, options: list[str]
    ) -> Iterator[Command]:
        """Yield the engine's command that runs `command` with `folder` mounted, and remove the container afterwards.

        The variables go through a file, since they can be secrets. PATH is put in front of the image's.
        """
        exports = [f"export {name}={shlex.quote(value)}" for name, value in variables.items() if name != "PATH"]
        exports += [f'PATH={shlex.quote(variables["PATH"])}:"$PATH"'] if "PATH" in variables else []
        # Without the umask, this machine's user could not delete what the container's root has written.
        lines = ["umask 000", *exports, f"cd {shlex.quote(str(folder / 'empty'))}", '"$@"', "exit $?"]
        (folder / "empty").mkdir(exist_ok=True)
        files.write_text(script := folder / "start.sh", "\n".join(lines))
        is_32_bit = self.platform is not None and self.platform.arch in ("x86", "arm")
        start = [self.engine, "run", "--rm", f"--volume={folder.parent}:{folder.parent}", *options]
        try:
            with containers.removing_afterwards(self.engine, folder) as label:
                yield [*start, label, self.image, *["linux32"] * is_32_bit, "sh", script, *command]
        finally:
            script.unlink()


@dataclass(frozen=True)
class _UvInside(Uv):
    """The image's own uv. It finds this machine's files under /host, as cibuildwheel's builds do."""

    machine: InContainer | None = None

    def address_of(self, file: Path) -> str:
        return Path(f"/host{file}").as_uri()

    def start(self, arguments: Command, variables: Mapping[str, str]) -> None:
        def inside(text: str) -> str:
            """Return a text with each path or file URL of this machine led through /host, except the environment's."""
            outside = rf"(^|[=\s,]|file://)(?=/)(?!/opt/python/|{re.escape(str(self.folder))})"
            return re.sub(outside, r"\1/host", text)

        assert self.machine
        own = {name: inside(value) for name, value in variables.items() if _FOR_UV.fullmatch(name)}
        options = ["--volume=/:/host:ro", *["--network=host"] * (sys.platform == "linux")]
        with self.machine.started(["uv", *(inside(str(a)) for a in arguments)], own, self.folder, options) as start:
            self.log.run(start, self.folder)


@cache
def _python_homes(machine: InContainer, log: Log) -> list[str]:
    """Return the names of the folders under the image's /opt/python. The image is pulled if need be."""
    script = "command -v uv > /dev/null && ls /opt/python || true"
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch).resolve() / "listing").mkdir()
        try:
            with machine.started(["sh", "-c", script], {}, folder, []) as start:
                homes = re.findall(r"(?m)^[cp]p3\S+", log.run(start))
        except BuildError as error:
            raise ToolError(f"the image {machine.image} could not be started: {error}") from error
    if not homes:
        raise MissingToolError(f"the image {machine.image} lacks uv, or the Pythons under /opt/python")
    return homes


def find(platform: Platform, image: str | None) -> InContainer | None:
    """Return a container of `image`, or else of the image that cibuildwheel's variable for the platform names."""
    family, _, arch = platform.cibuildwheel_id.upper().partition("_")
    image = image or os.environ.get(f"CIBW_{family}_{arch}_IMAGE")
    host = host_platform()
    if not (image and host and platform.os == "linux" and host.os != "windows"):
        return None
    # Docker Desktop brings its own emulators.
    emulator = Path("/proc/sys/fs/binfmt_misc", f"qemu-{'i386' if platform.arch == 'x86' else platform.arch}")
    if host.os == "linux" and not (platform.runs_on(host.arch) or emulator.exists()):
        raise MissingToolError(f"a container for {platform.name} needs qemu, registered with binfmt_misc")
    return InContainer("its container", platform, containers.running_engine(), image)
