"""The platforms that a pipeline can name, and what each tool calls them."""

import platform
import sys
import sysconfig
from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    name: str
    os: str
    arch: str
    runtime_id: str
    zig_target: str
    python_platform: str
    cibuildwheel_id: str
    musl: bool = False


_TABLE = """
linux-x86_64       linux    x86_64   linux-x64         x86_64-linux-gnu.2.17   linux-x86_64         manylinux_x86_64
linux-aarch64      linux    aarch64  linux-arm64       aarch64-linux-gnu.2.17  linux-aarch64        manylinux_aarch64
musllinux-x86_64   linux    x86_64   linux-musl-x64    x86_64-linux-musl       linux-x86_64         musllinux_x86_64
musllinux-aarch64  linux    aarch64  linux-musl-arm64  aarch64-linux-musl      linux-aarch64        musllinux_aarch64
windows-x86_64     windows  x86_64   win-x64           x86_64-windows-gnu      win-amd64            win_amd64
windows-arm64      windows  aarch64  win-arm64         aarch64-windows-gnu     win-arm64            win_arm64
windows-x86        windows  x86      win-x86           x86-windows-gnu         win32                win32
macos-arm64        macos    aarch64  osx-arm64         aarch64-macos.11.0      macosx-11.0-arm64    macosx_arm64
macos-x86_64       macos    x86_64   osx-x64           x86_64-macos.10.15      macosx-10.15-x86_64  macosx_x86_64
"""
PLATFORMS = {
    name: Platform(name, os, arch, runtime_id, zig, python, cibuildwheel, musl=name.startswith("musl"))
    for name, os, arch, runtime_id, zig, python, cibuildwheel in map(str.split, _TABLE.strip().splitlines())
}
OS_TITLES = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}
ARCH_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "i386": "x86", "i686": "x86"}


def find_platform(os: str, arch: str, musl: bool = False) -> Platform | None:
    return next((p for p in PLATFORMS.values() if (p.os, p.arch, p.musl) == (os, arch, musl)), None)


def host_platform() -> Platform | None:
    """This machine's platform, if it is one that shipway builds for."""
    os = {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    musl = "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or "")
    return find_platform(os, ARCH_ALIASES.get(machine, machine), musl)
