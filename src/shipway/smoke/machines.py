"""Where a platform's code can run on this machine: natively, under wine, or under qemu-user."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from shipway.child_environment import Role, child_environment
from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host import cache, conda_forge, tools
from shipway.host.processes import Log, output_of
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.platforms import Platform, host_platform
from shipway.rules.system_libraries import is_system_library
from shipway.rules.targets import Target
from shipway.rules.trial_results import THIS_MACHINE
from shipway.toolkits.registry import toolkit_for

_AARCH64_ROOT = Path("/usr/aarch64-linux-gnu")


@dataclass(frozen=True)
class Machine:
    """A place where code can run: this machine itself, or one that wine or qemu emulates on it."""

    name: str
    """The kind of machine: native, wine, qemu or oldest."""
    title: str = THIS_MACHINE
    platform: Platform | None = field(default_factory=host_platform)
    launcher: tuple[str, ...] = ()
    conda_platform: str | None = None
    """The conda-forge platform of the machine's Python, if a Python that runs here natively will not do."""
    uv_platform: str | None = None

    @property
    def is_emulated(self) -> bool:
        return self.name != "native"

    @property
    def emulator(self) -> str:
        return "wine" if self.name == "wine" else "qemu"

    def runs(self, target: Target | None) -> bool:
        """Return whether this machine can run code built for `target`. None stands for a pure wheel."""
        own = self.platform
        if target is None or own is None:
            return target is None
        return (target.os, target.musl) == (own.os, own.musl) and own.arch in target.arches

    def path(self, path: Path) -> str:
        """Return a path as programs on this machine spell it, which under wine is on drive Z:."""
        return f"Z:{path}" if self.name == "wine" else str(path)

    @contextmanager
    def session(self, log: Log) -> Iterator[dict[str, str]]:
        """Yield the environment variables with which to start programs on this machine.

        Under wine, this locks and sets up the wine prefix first, and stops the wine server afterwards.
        """
        environment = child_environment(Role.BUILD)
        if self.name != "wine":
            yield environment
            return
        with cache.locked("wine", log):
            environment |= {
                # Only wine's own log says which DLL was not found.
                "WINEDEBUG": "-all,err+module",
                # The real C runtime lies beside python.exe, and numpy needs it.
                "WINEDLLOVERRIDES": "ucrtbase=n,b;mshtml=;winemenubuilder.exe,winedbg.exe=d",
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
        """Create the wine prefix, and set it to Windows 10."""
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
    """Return the native or emulated machine that runs a platform's code here, or raise MissingToolError."""
    host = host_platform()
    if platform is None or platform == host or (platform.arch == "universal2" and sys.platform == "darwin"):
        return Machine("native")
    emulates = host is not None and host.name == "linux-x86_64"
    if emulates and platform.name == "windows-x86_64":
        if wine := tools.which("wine", "wine64"):
            return _require_conda(Machine("wine", "wine", platform, (wine,), "win-64", "x86_64-pc-windows-msvc"))
        raise MissingToolError("Windows code runs here only under wine: apt install wine wine64")
    if emulates and platform.name == "linux-aarch64":
        root = Path(os.environ.get("QEMU_LD_PREFIX", _AARCH64_ROOT))
        if (qemu := tools.which("qemu-aarch64-static", "qemu-aarch64")) and root.is_dir():
            launcher = (qemu, "-L", str(root))
            return _require_conda(
                Machine("qemu", "aarch64 under qemu", platform, launcher, "linux-aarch64", "aarch64-manylinux_2_36")
            )
        raise MissingToolError("aarch64 code runs here only under qemu: apt install qemu-user-static libc6-arm64-cross")
    foreign_mac = platform.os == "macos" and sys.platform != "darwin"
    raise MissingToolError(f"this machine cannot run code for {'macOS' if foreign_mac else platform.name}")


def _require_conda(machine: Machine) -> Machine:
    """Return `machine`, or raise MissingToolError if there is no way to get a Python from conda-forge for it."""
    if (cause := conda_forge.why_no_download()) and not any((cache.root() / "tools").glob("python-*")):
        raise MissingToolError(f"the Python for {machine.name} comes from conda-forge, but {cause}")
    return machine


def shortcoming_of_wine(output: str) -> str | None:
    """Return what wine lacks and Windows has, if a program's output shows that this is why it failed."""
    if function := re.search(r"wine: .*[Uu]nimplemented function ([\w.-]+)", output):
        return f"this version of wine does not implement {function[1]}"
    libraries = re.findall(r"import_dll Library (\S+) .* not found", output)
    lacking = next((name for name in libraries if is_system_library("pe", name) and "python" not in name.lower()), None)
    return lacking and f"this version of wine lacks {lacking}"


def why_no_gpu(accelerator: str | None, machine: Machine) -> str | None:
    """Return why a test that needs this accelerator's GPU cannot run on `machine`, or None if a GPU is there."""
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
