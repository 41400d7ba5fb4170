"""Where a platform's code can run on this machine: natively, under wine, or under qemu-user."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import cache, conda_forge, tools
from shipway.host.environment import inherited_environment
from shipway.host.processes import Log, output_of
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.platforms import Platform, host_platform
from shipway.toolkits import toolkit_for

_AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")


@dataclass(frozen=True)
class Machine:
    name: str
    launcher: tuple[str, ...] = ()
    conda_platform: str | None = None

    def path(self, path: Path) -> str:
        return f"Z:{path}" if self.name == "wine" else str(path)

    @contextmanager
    def session(self, log: Log) -> Iterator[dict[str, str]]:
        """The environment in which to start programs."""
        environment = inherited_environment()
        if self.name != "wine":
            yield environment
            return
        with cache.locked("wine", log):
            environment |= {
                "WINEDEBUG": "-all",
                "WINEDLLOVERRIDES": "mshtml=;winemenubuilder.exe,winedbg.exe=d",
                "DISPLAY": "",
            }
            environment["WINEPREFIX"] = str(cache.root() / "tools" / "wine")
            try:
                cache.prepared("wine", log, lambda _: self._boot(log, environment))
                yield environment
            finally:
                # The server would outlive the run.
                output_of([tools.which("wineserver") or "wineserver", "--kill"], env=environment, answers=(0, 1))

    def _boot(self, log: Log, environment: dict[str, str]) -> None:
        log.step("setting wine up, once")
        log.run(
            [*self.launcher, "wineboot", "--init"],
            env=environment | {"WINEDLLOVERRIDES": "mscoree=;mshtml="},
            timeout=300,
        )
        log.run([*self.launcher, "winecfg", "-v", "win10"], env=environment, timeout=60)
        with suppress(BuildError):
            log.run([tools.which("wineserver") or "wineserver", "--wait"], env=environment, timeout=60)


def machine_for(platform: Platform | None) -> Machine:
    """Raises MissingToolError with the reason why there is none."""
    host = host_platform()
    if platform is None or platform == host or (platform.arch == "universal2" and sys.platform == "darwin"):
        return Machine("native")
    emulates = host is not None and host.name == "linux-x86_64"
    if emulates and platform.name == "windows-x86_64":
        if wine := tools.which("wine", "wine64"):
            return _with_conda(Machine("wine", (wine,), "win-64"))
        raise MissingToolError("Windows code runs here only under wine: install it")
    if emulates and platform.name == "linux-aarch64":
        root = Path(os.environ.get("QEMU_LD_PREFIX", _AARCH64_ROOT))
        if (qemu := tools.which("qemu-aarch64-static", "qemu-aarch64")) and root.is_dir():
            return _with_conda(Machine("qemu", (qemu, "-L", str(root)), "linux-aarch64"))
        raise MissingToolError("aarch64 code runs here only under qemu: install qemu-user-static and libc6-arm64-cross")
    foreign_mac = platform.os == "macos" and sys.platform != "darwin"
    raise MissingToolError(f"this machine cannot run code for {'macOS' if foreign_mac else platform.name}")


def _with_conda(machine: Machine) -> Machine:
    if conda_forge.conda() is None and not any((cache.root() / "tools").glob("python-*")):
        raise MissingToolError(f"the Python for {machine.name} comes from conda-forge: install micromamba")
    return machine


def why_no_gpu(accelerator: str | None, machine: Machine) -> str | None:
    if machine.name != "native":
        present = False
    elif probe := toolkit_for(accelerator).gpu_probe:
        try:
            present = "GPU" in (output_of(probe) or "")
        except ToolError as error:
            return f"it needs a GPU, and {error}"
    else:
        present = accelerator is not None and ACCELERATORS[accelerator].gpu_is_usual
    return None if present else "it needs a GPU, and there is none here"
