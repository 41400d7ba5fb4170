"""The oldest Linux machine that a wheel's tag promises: old C and C++ libraries, on the baseline processor.

qemu-user emulates the processor, and the libraries and the Python come from conda-forge. No container is needed.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from shipway.errors import MissingToolError
from shipway.host import conda_forge
from shipway.host.processes import Log
from shipway.machines.machine import Emulator, has_glibc_for, own_glibc
from shipway.machines.qemu import program_for
from shipway.pipeline import baselines
from shipway.pipeline.platforms import PLATFORMS, host_platform
from shipway.rules.targets import Target

# For each glibc that conda-forge has, the GCC whose libstdc++ the manylinux policy of that version allows.
# conda-forge has none older than 8, so manylinux2014's is newer than promised. For aarch64 any has to do.
_GCC_OF_GLIBC = {"x86_64": {17: "=8", 28: "=8", 34: "=11", 39: "=14"}, "aarch64": dict.fromkeys((17, 28, 34, 39), "")}
# conda-forge's glibc 2.39 for x86-64 is itself built for x86-64-v3.
_NEEDS_V3 = ("x86_64", 39)
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# qemu's processors, the oldest first, with the level that each reaches and what it lacks.
_PROCESSORS = {
    "x86_64": [("Nehalem", "x86-64-v2", "no AVX"), ("Haswell", "x86-64-v3", "no AVX-512")],
    "aarch64": [
        ("cortex-a53", "armv8-a+crc+crypto", "ARMv8.0"),
        ("neoverse-n1", "armv8.2-a+crypto+dotprod+fp16+rcpc", "ARMv8.2"),
        ("max", "armv8.6-a+crypto+sha3+fp16+sve", "ARMv8.6"),
    ],
}


@dataclass(frozen=True)
class OldestMachine(Emulator):
    name: ClassVar[str] = "oldest"
    shows_libraries: ClassVar[bool] = False


def has_oldest_machine(target: Target) -> bool:
    return target.os == "linux" and not target.musl and target.arches[0] in _PROCESSORS


def emulator_for(arch: str) -> str:
    if sys.platform != "linux":
        raise MissingToolError("an old Linux machine can be emulated only on Linux")
    if (qemu := program_for(arch)) is None:
        raise MissingToolError("the oldest machine is emulated by qemu: apt install qemu-user-static")
    return qemu


def oldest_machine(target: Target, stated_baselines: Sequence[str], log: Log) -> OldestMachine:
    """Return an emulated machine with the oldest glibc and processor that a wheel for `target` has to run on.

    Raise MissingToolError, with the reason, if no such machine can be emulated here.
    """
    if not has_oldest_machine(target):
        raise MissingToolError("an old machine can be emulated only for glibc Linux on x86-64 and aarch64")
    qemu = emulator_for(arch := target.arches[0])
    baseline = baselines.chosen(stated_baselines, arch, "linux")
    glibc = next((minor for minor in _GCC_OF_GLIBC[arch] if target.floor and (2, minor) >= target.floor), None)
    platform = PLATFORMS[f"linux-{arch}"]
    foreign = None if platform == host_platform() else _CONDA_PLATFORMS[arch]
    has_own = not foreign and has_glibc_for(target)
    if (arch, glibc) == _NEEDS_V3 and has_own and own_glibc() <= (2, 39):
        glibc = None
    processors = _PROCESSORS[arch][(arch, glibc) == _NEEDS_V3 :]
    fitting = (row for row in processors if baselines.features(baseline) <= baselines.features(row[1]))
    if (processor := next(fitting, None)) is None:
        raise MissingToolError(f"qemu has no processor for {baseline}")
    launcher = (qemu, "-cpu", processor[0])
    if glibc is None:
        if not has_own:
            raise MissingToolError(f"conda-forge has no glibc for {target.label}")
        return OldestMachine(f"this machine's glibc, {processor[2]}", platform, launcher)
    title = f"glibc 2.{glibc}, {processor[2]}"
    options = _old_libraries(arch, glibc, foreign, log)
    return OldestMachine(title, platform, (*launcher, *options), foreign, f"{arch}-manylinux_2_{glibc}")


def _old_libraries(arch: str, glibc: int, foreign: str | None, log: Log) -> tuple[str, ...]:
    """Fetch an old glibc and libstdc++ from conda-forge, and return the qemu options that make programs use them.

    libstdc++ is preloaded, or a newer one beside the Python would be found first. `glibc` is the minor version, and
    `foreign` is the conda platform if it is not this machine's.
    """
    packages = [f"sysroot_{_CONDA_PLATFORMS[arch]}=2.{glibc}", f"libstdcxx-ng{_GCC_OF_GLIBC[arch][glibc]}"]
    home = conda_forge.from_conda_forge(packages, log, foreign)
    root = Path(home, f"{arch}-conda-linux-gnu", "sysroot")
    variables = {"LD_LIBRARY_PATH": root / "lib64", "LD_PRELOAD": home / "lib" / "libstdc++.so.6"}
    settings = ["SHIPWAY_OLD_LIBRARIES=1", *(f"{name}={path}" for name, path in variables.items())]
    return "-L", str(root), *(word for setting in settings for word in ("-E", setting))
