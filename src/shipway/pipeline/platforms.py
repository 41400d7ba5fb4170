"""The platforms that a pipeline can name, and what each tool calls them."""

import platform
import sys
import sysconfig
from collections.abc import Iterator
from typing import NamedTuple


class Platform(NamedTuple):
    name: str
    os: str
    arch: str
    runtime_id: str
    zig_target: str
    python_platform: str
    cibuildwheel_id: str
    musl: bool = False

    @property
    def built_on(self) -> str:
        """Return the system of the machines that build for this platform."""
        return _BUILT_ON.get(self.os, self.os)

    @property
    def is_a_guest(self) -> bool:
        """Return whether this is a phone or a browser, for which only cibuildwheel builds, and only wheels."""
        return self.os in _BUILT_ON

    @property
    def oldest_macos(self) -> str | None:
        return self.python_platform.split("-")[1] if self.os == "macos" else None

    @property
    def rust_target(self) -> str | None:
        """Return Rust's target triple for a Windows or macOS platform with one processor, or else None.

        Linux cells need none, as they are built where they run.
        """
        system = RUST_SYSTEMS.get(self.os)
        return f"{'i686' if self.arch == 'x86' else self.arch}-{system}" if system and len(self.arches()) == 1 else None

    def arches(self) -> tuple[str, ...]:
        """Return the platform's processor architectures: two for universal2, and otherwise one."""
        return ("x86_64", "aarch64") if self.arch == "universal2" else (self.arch,)

    def runs_on(self, arch: str) -> bool:
        """Return whether a processor of this architecture runs the platform's code without an emulator."""
        return arch in self.arches() or (self.arch, arch) in (("x86", "x86_64"), ("arm", "aarch64"))


_TABLE = """
windows-x86_64    windows  x86_64      win-x64    x86_64-windows-gnu   win-amd64               win_amd64
windows-arm64     windows  aarch64     win-arm64  aarch64-windows-gnu  win-arm64               win_arm64
windows-x86       windows  x86         win-x86    x86-windows-gnu      win32                   win32
macos-arm64       macos    aarch64     osx-arm64  aarch64-macos.11.0   macosx-11.0-arm64       macosx_arm64
macos-x86_64      macos    x86_64      osx-x64    x86_64-macos.10.15   macosx-10.15-x86_64     macosx_x86_64
macos-universal2  macos    universal2  osx        -                    macosx-10.15-universal2 macosx_universal2
"""
_GUESTS_TABLE = """
android-arm64        android  aarch64  android_arm64_v8a
android-x86_64       android  x86_64   android_x86_64
ios-arm64            ios      aarch64  ios_arm64_iphoneos
iossimulator-arm64   ios      aarch64  ios_arm64_iphonesimulator
iossimulator-x86_64  ios      x86_64   ios_x86_64_iphonesimulator
pyodide-wasm32       pyodide  wasm32   pyodide_wasm32
"""
_BUILT_ON = {"android": "linux", "ios": "macos", "pyodide": "linux"}
# The columns are the processor's name in a wheel's tag, in shipway, in .NET and in zig, then the ABI suffix of zig's
# target, and the oldest glibc.
_LINUX_TABLE = """
x86_64   x86_64   x64      x86_64       -       2.17
aarch64  aarch64  arm64    aarch64      -       2.17
i686     x86      x86      x86          -       2.17
armv7l   arm      arm      arm          eabihf  2.17
ppc64le  ppc64le  ppc64le  powerpc64le  -       2.19
s390x    s390x    s390x    s390x        -       2.17
riscv64  riscv64  riscv64  riscv64      -       2.31
"""


def _all_platforms() -> Iterator[Platform]:
    rows = [line.split() for line in _LINUX_TABLE.strip().splitlines()]
    for musl in (False, True):
        for tag, arch, dotnet, zig, abi, glibc in rows:
            target = f"{zig}-linux-musl{abi.strip('-')}" if musl else f"{zig}-linux-gnu{abi.strip('-')}.{glibc}"
            name, runtime_id = (
                (f"musllinux-{tag}", f"linux-musl-{dotnet}") if musl else (f"linux-{tag}", f"linux-{dotnet}")
            )
            family = "musllinux" if musl else "manylinux"
            yield Platform(name, "linux", arch, runtime_id, target, f"linux-{tag}", f"{family}_{tag}", musl)
    for name, os, arch, runtime_id, zig, python, cibuildwheel in map(str.split, _TABLE.strip().splitlines()):
        yield Platform(name, os, arch, runtime_id, zig, python, cibuildwheel)
    for name, os, arch, cibuildwheel in map(str.split, _GUESTS_TABLE.strip().splitlines()):
        yield Platform(
            name, os, arch, runtime_id="-", zig_target="-", python_platform="-", cibuildwheel_id=cibuildwheel
        )


PLATFORMS = {platform.name: platform for platform in _all_platforms()}
OS_TITLES = {
    "linux": "Linux",
    "windows": "Windows",
    "macos": "macOS",
    "android": "Android",
    "ios": "iOS",
    "pyodide": "Pyodide",
}
RUST_SYSTEMS = {"windows": "pc-windows-msvc", "macos": "apple-darwin"}
ARCH_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "i386": "x86", "i686": "x86", "armv7l": "arm"}


def find_platform(os: str, arch: str, musl: bool = False, simulator: bool = False) -> Platform | None:
    alike = (p for p in PLATFORMS.values() if (p.os, p.arch, p.musl) == (os, arch, musl))
    return next((platform for platform in alike if ("simulator" in platform.name) == simulator), None)


def host_platform() -> Platform | None:
    os = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    return find_platform(os, ARCH_ALIASES.get(machine, machine), musl)


def platforms_for(runtime_id: str) -> list[Platform]:
    """Return the platforms on which .NET takes this runtime id's files. Phones and browsers have none."""
    names = (runtime_id, f"{runtime_id}-x64", f"{runtime_id}-arm64")
    return [
        platform for platform in PLATFORMS.values() if platform.runtime_id in names and platform.arch != "universal2"
    ]


def platform_name(runtime_id: str) -> str | None:
    return next((platform.name for platform in PLATFORMS.values() if platform.runtime_id == runtime_id), None)
