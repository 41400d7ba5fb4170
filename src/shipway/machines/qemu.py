"""aarch64 Linux under qemu-user."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.machines.machine import Emulator
from shipway.pipeline.platforms import PLATFORMS, Platform, host_platform

LARGE_PAGE = 1 << 16


@dataclass(frozen=True)
class Qemu(Emulator):
    name: ClassVar[str] = "qemu"


def program_for(arch: str) -> str | None:
    return tools.which(f"qemu-{arch}-static", f"qemu-{arch}")


def find(platform: Platform, image: str | None) -> Qemu | None:
    """Return the machine for a platform, or None if it is not of this kind. Raise MissingToolError if a tool lacks."""
    if platform.name != "linux-aarch64" or host_platform() != PLATFORMS["linux-x86_64"]:
        return None
    root = Path(os.environ.get("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu"))
    if not ((qemu := program_for("aarch64")) and root.is_dir()):
        raise MissingToolError("aarch64 code runs here under qemu: apt install qemu-user-static libc6-arm64-cross")
    return Qemu("aarch64 under qemu", platform, (qemu, "-L", str(root)), "linux-aarch64", "aarch64-manylinux_2_36")


def with_large_pages() -> Qemu:
    """Return an aarch64 machine with pages of 64 KiB. Raise MissingToolError if none can be emulated here."""
    platform = PLATFORMS["linux-aarch64"]
    machine = find(platform, None)
    if platform == host_platform() and (qemu := program_for("aarch64")):
        machine = Qemu(platform=platform, launcher=(qemu,))
    if machine is None:
        raise MissingToolError("large pages are emulated by qemu, on Linux: apt install qemu-user-static")
    return replace(machine, title="aarch64 with 64 KiB pages", launcher=(*machine.launcher, "-p", str(LARGE_PAGE)))
