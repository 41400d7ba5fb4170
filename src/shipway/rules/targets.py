"""The machine that a wheel's tag or a NuGet runtime id promises to run on."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from shipway.pipeline.kinds import IN_WHEEL_FORMAT
from shipway.pipeline.platforms import ARCH_ALIASES, find_platform

if TYPE_CHECKING:
    from shipway.inspect.facts import Artifact

FORMATS = {
    "linux": "elf",
    "android": "elf",
    "freebsd": "elf",
    "windows": "pe",
    "macos": "macho",
    "ios": "macho",
    "wasm": "wasm",
    "pyodide": "wasm",
}
_LEGACY_MANYLINUX = {
    "manylinux1": "manylinux_2_5",
    "manylinux2010": "manylinux_2_12",
    "manylinux2014": "manylinux_2_17",
}
_ARCHES = {
    **{alias: (arch,) for alias, arch in ARCH_ALIASES.items()},
    **dict.fromkeys(("armv6l", "armv7l", "armv8l", "armeabi_v7a", "armel", "armv6"), ("arm",)),
    "arm64_v8a": ("aarch64",),
    "universal2": ("x86_64", "aarch64"),
    **dict.fromkeys(("intel", "universal", "fat", "fat3", "fat32", "fat64"), ("x86_64", "x86", "ppc", "ppc64")),
}
_RUNTIME_SYSTEMS = {
    **dict.fromkeys(("linux", "alpine", "centos", "debian", "fedora", "rhel", "ubuntu", "opensuse", "sles"), "linux"),
    **{"win": "windows", "osx": "macos", "android": "android", "freebsd": "freebsd", "browser": "wasm", "wasi": "wasm"},
    **dict.fromkeys(("ios", "iossimulator", "tvos", "tvossimulator", "maccatalyst"), "ios"),
}


class Target(NamedTuple):
    """The operating system and processors that a wheel's platform tag or a NuGet runtime id promises to run on."""

    label: str
    os: str
    arches: tuple[str, ...]
    """The processor architectures. The tuple is empty if any will do."""
    floor: tuple[int, ...] | None = None
    """The oldest glibc or macOS that is promised."""
    musl: bool = False

    @property
    def platform(self) -> str | None:
        """Return the pipeline's name for this platform, such as linux-x86_64, or None if it has none."""
        arch = "universal2" if set(self.arches) == {"x86_64", "aarch64"} else "+".join(self.arches)
        found = find_platform(self.os, arch, self.musl, "simulator" in self.label)
        return found.name if found else None


def target_of(artifact: Artifact, path: str | None) -> Target | None:
    """Return the target that a wheel's tags promise or, in a NuGet package, that the runtime id in `path` promises."""
    if artifact.kind in IN_WHEEL_FORMAT and artifact.metadata:
        return wheel_target(artifact.metadata.tags)
    runtime_id = runtime_id_of(path) if artifact.kind == "nuget" and path else None
    return runtime_target(runtime_id) if runtime_id else None


def runtime_id_of(path: str) -> str | None:
    found = re.match(r"runtimes/([^/]+)/", path, re.IGNORECASE)
    return found[1].lower() if found else None


@lru_cache(maxsize=256)
def wheel_target(tags: tuple[str, ...]) -> Target | None:
    """Combine a wheel's platform tags into one target, or return None unless they name exactly one operating system."""
    targets = [target for tag in tags if (target := _tag_target(tag))]
    if not targets or len({target.os for target in targets}) > 1:
        return None
    arches = tuple(dict.fromkeys(arch for target in targets for arch in target.arches))
    # The lowest floor is the widest promise.
    widest = min(targets, key=lambda target: target.floor or (999,))
    return Target(widest.label, widest.os, arches, widest.floor, all(target.musl for target in targets))


def _tag_target(tag: str) -> Target | None:
    family, _, rest = tag.partition("_")
    modern = f"{_LEGACY_MANYLINUX.get(family, family)}_{rest}"
    if found := re.fullmatch(r"(manylinux|musllinux|macosx)_(\d{1,4})_(\d{1,4})_(\w+)", modern):
        floor = None if found[1] == "musllinux" else (int(found[2]), int(found[3]))
        os = "macos" if found[1] == "macosx" else "linux"
        return Target(tag, os, _ARCHES.get(found[4], (found[4],)), floor, found[1] == "musllinux")
    if family in ("linux", "win", "win32"):
        return Target(tag, "linux" if family == "linux" else "windows", _ARCHES.get(rest, (rest or "x86",)))
    if found := re.fullmatch(r"(android|ios)_[\d_]+_([a-z]\w+?)(_iphone\w+)?", tag):
        return Target(tag, found[1], _ARCHES.get(found[2], (found[2],)))
    return Target(tag, "pyodide", ("wasm32",)) if family in ("pyodide", "pyemscripten") else None


def runtime_target(runtime_id: str) -> Target | None:
    system, *rest = runtime_id.removesuffix("-aot").split("-")
    if (os := _RUNTIME_SYSTEMS.get(re.sub(r"[\d.]+$", "", system))) is None:
        return None
    arch = next((part for part in rest if part not in ("musl", "bionic")), None)
    arches = _ARCHES.get(arch, (arch,)) if arch else ()
    os = "android" if "bionic" in rest else os
    return Target(runtime_id, os, arches, musl="musl" in rest or system.startswith("alpine"))
