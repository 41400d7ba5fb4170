"""Windows on x86-64 under wine, with that platform's real Python and .NET."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from shipway.child_environment import child_environment
from shipway.errors import BuildError, MissingToolError
from shipway.host import cache, conda_forge, tools
from shipway.host.processes import Command, Ending, Log, output_of
from shipway.machines.machine import Emulator
from shipway.pipeline.platforms import PLATFORMS, Platform, host_platform

if TYPE_CHECKING:
    from shipway.machines.surroundings import Surroundings
    from shipway.machines.watchdog import Watchdog

_VARIABLES = {
    # Only wine's own log says which DLL was not found.
    "WINEDEBUG": "-all,err+module",
    # The real C runtime lies beside python.exe, and numpy needs it.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mshtml=;winemenubuilder.exe,winedbg.exe=d",
    "DISPLAY": "",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",
}


@dataclass(frozen=True)
class Wine(Emulator):
    name: ClassVar[str] = "wine"
    runs_dotnet: ClassVar[bool] = True
    shows_libraries: ClassVar[bool] = False

    def path(self, path: Path) -> str:
        return f"Z:{path}"

    def dotnet(self, program: str, log: Log) -> Path:
        runtime = f"dotnet-runtime={tools.version_of(program).partition('.')[0]}"
        return next(conda_forge.from_conda_forge([runtime], log, self.conda_platform).rglob("dotnet.exe"))

    def shortcoming(self, output: str) -> str | None:
        from shipway.rules.system_libraries import is_system_library

        if function := re.search(r"wine: .*[Uu]nimplemented function ([\w.-]+)", output):
            return f"this version of wine does not implement {function[1]}"
        names = re.findall(r"import_dll Library (\S+) .* not found", output)
        lacking = next((name for name in names if is_system_library("pe", name) and "python" not in name.lower()), None)
        return lacking and f"this version of wine lacks {lacking}"

    def run(self, command: Command, surroundings: Surroundings, watchdog: Watchdog, log: Log) -> Ending:
        """Run a command in shipway's own wine prefix, and stop wine's server, which would outlive the run."""
        own = _VARIABLES | {"WINEPREFIX": str(cache.root() / "tools" / "wine")}
        server = tools.which("wineserver") or "wineserver"
        with cache.locked("wine", log):
            try:
                cache.prepared("wine", log, lambda _: self._boot(server, child_environment() | own, log))
                # Wine's own services would look like processes that the command has left behind.
                return super().run(command, surroundings.adding(own), replace(watchdog, ends_strays=False), log)
            finally:
                output_of([server, "--kill"], env=child_environment() | own, answers=(0, 1))

    def _boot(self, server: str, variables: dict[str, str], log: Log) -> None:
        log.step("setting wine up, once")
        without_mono = variables | {"WINEDLLOVERRIDES": "mscoree=;mshtml="}
        log.run([*self.launcher, "wineboot", "--init"], env=without_mono, timeout=300)
        log.run([*self.launcher, "winecfg", "-v", "win10"], env=variables, timeout=60)
        with suppress(BuildError):
            log.run([server, "--wait"], env=variables, timeout=60)


def find(platform: Platform, image: str | None) -> Wine | None:
    if platform.name != "windows-x86_64" or host_platform() != PLATFORMS["linux-x86_64"]:
        return None
    if (wine := tools.which("wine", "wine64")) is None:
        raise MissingToolError("Windows code runs here only under wine: apt install wine wine64")
    return Wine("wine", platform, (wine,), "win-64", "x86_64-pc-windows-msvc")
