"""What a package gives its users on one platform, and what it asks of their machines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shipway.inspect.facts import Artifact, Binary, GpuTarget
from shipway.inspect.loaders import installed_path
from shipway.pipeline import baselines
from shipway.pipeline.accelerators import accelerator_of
from shipway.pipeline.versions import build_label
from shipway.pipeline.wheel_variants import label_of
from shipway.rules.cpu_needs import required_features
from shipway.rules.python_tags import admits, python_tags
from shipway.rules.rule import Package
from shipway.rules.system_libraries import is_bundled_by_repair
from shipway.rules.targets import Target, runtime_id_of, runtime_target

ANY = "any"
_LARGEST_INTERFACE = 300


class Offer(NamedTuple):
    """The part of a package that serves one platform: what it gives users there, and what their machines need."""

    package: Package
    platform: str
    target: Target | None
    binaries: tuple[Binary, ...]

    def project(self) -> str:
        """Return the normalized project name, which is the same for every release and platform.

        A local version that names a build, such as +cu129, is kept, and so is a wheel variant's label, since
        that build counts as a project of its own.
        """
        artifact = self.package.artifact
        if artifact.metadata is None:
            return artifact.name
        if artifact.kind == "nuget":
            return artifact.metadata.name.lower()
        name = re.sub(r"[-_.]+", "-", artifact.metadata.name).lower()
        return "+".join(filter(None, [name, build_label(artifact.metadata.version), label_of(artifact.file.name)]))

    def pythons(self) -> frozenset[tuple[str, str]]:
        return python_tags(self.package.artifact)

    def modules(self) -> set[str]:
        """Return the installed paths of the extension modules, without their suffixes."""
        paths = (installed_path(self.package.artifact, b.path) for b in self.binaries if is_module(b))
        return {re.sub(r"\.[^/]*$", "", path) for path in paths}

    def own_libraries(self) -> dict[str, Binary]:
        """Return the project's own shared libraries that users open directly, keyed by their path without a version."""
        own = (b for b in self.binaries if b.kind == "library" and not is_bundled_by_repair(b.path, b.name))
        is_wheel = self.package.artifact.kind == "wheel"
        return {
            re.sub(r"([.-]\d+)+(?=\.dylib$|\.so$|\.dll$|$)|\.(cpython|cp\d|abi3|pypy)[^/]*$", "", binary.path): binary
            for binary in own
            if not is_module(binary) and not (is_wheel and self.package.loader.dependents(binary))
        }

    def interface_of(self, library: Binary) -> list[str]:
        """Return the C names that a library exports as its public interface.

        The list is empty for a wheel's library that seems to export everything, since those names are internal.
        """
        exports = library.linkage.exports.starting_with("")
        # C++ and Rust export whatever the compiler did not inline, which differs from build to build.
        names = [name for name in exports if name[:1].isalpha()]
        exports_all = len(names) > _LARGEST_INTERFACE or sum(name.startswith(("_Z", "?")) for name in exports) > len(
            names
        )
        return [] if exports_all and self.package.artifact.kind == "wheel" else names

    def files(self) -> dict[str, str]:
        """Map the installed path of each wheel member that is not a binary or metadata to its path in the wheel."""
        artifact = self.package.artifact
        others = {binary.path for binary in artifact.binaries} | {problem.path for problem in artifact.problems}
        members = (path for path in artifact.members if path not in others and ".dist-info/" not in path)
        return {_installed(artifact, path): path for path in members} if artifact.kind == "wheel" else {}

    def programs(self) -> dict[str, bool]:
        """Map the installed path of each program or script in a wheel to whether it has its executable bit."""
        artifact = self.package.artifact
        own = {b.path for b in self.binaries if b.kind == "executable" and b.format != "pe"}
        paths = own | {path for path in artifact.members if re.search(r"\.sh$|(?<!\.data)/bin/[^/.]+$", path)}
        is_wheel = artifact.kind == "wheel"
        return {_installed(artifact, path): path in artifact.executable_members for path in paths if is_wheel}

    def device_targets(self) -> set[GpuTarget]:
        # A bundled GPU runtime is left out, because it has kernels for every architecture.
        return {t for b in self.binaries if b.device and not accelerator_of(b.name) for t in b.device.targets}

    def gpu_targets(self) -> list[str]:
        return [str(target) for target in sorted(self.device_targets(), key=lambda target: (target.ptx, target))]

    def floor(self) -> tuple[int, ...] | None:
        """Return the oldest glibc or macOS version supported: the one in a wheel's tag, or else what binaries need."""
        if self.target and self.target.floor:
            return self.target.floor
        is_musl = self.target is not None and self.target.musl
        needed = (None if is_musl else b.linkage.glibc or b.linkage.macos for b in self.binaries)
        return max((version[:2] for version in needed if version), default=None)

    def system(self) -> str | None:
        """Return the oldest supported system as text, such as "glibc 2.28", "macOS 11.0" or "musl", or None."""
        if (floor := self.floor()) is None:
            return "musl" if self.target and self.target.musl else None
        is_macos = self.target.os == "macos" if self.target else any(b.linkage.macos for b in self.binaries)
        return f"{'macOS' if is_macos else 'glibc'} {'.'.join(map(str, floor))}"

    def cpu_levels(self) -> list[str]:
        """Return the lowest CPU level that the binaries need, such as x86-64-v2, for each architecture."""
        used: dict[tuple[str, str | None], set[str]] = {}
        for binary in (binary for binary in self.binaries if binary.cpu):
            used.setdefault((binary.arch, binary.os), set()).update(required_features(self.package, binary))
        return [baselines.lowest_with(features, arch, os) for (arch, os), features in sorted(used.items(), key=str)]


def _installed(artifact: Artifact, path: str) -> str:
    """Return where a member is installed, relative to site-packages or, for scripts and data, to the environment."""
    return installed_path(artifact, path).removeprefix("../../../")


def is_module(binary: Binary) -> bool:
    return binary.kind == "library" and binary.name.partition(".")[0] in (*binary.linkage.modules, "__init__")


def offers_of(package: Package) -> Iterator[Offer]:
    """Yield an Offer for each platform that a package serves.

    A universal wheel has one for each processor, and a NuGet package has one for each runtime id.
    """
    artifact = package.artifact
    binaries = tuple(binary for binary in artifact.binaries if binary.loadable or binary.device)
    if artifact.kind == "nuget":
        for runtime_id in dict.fromkeys(runtime_id_of(binary.path) for binary in binaries) or [None]:
            own = tuple(binary for binary in binaries if runtime_id_of(binary.path) == runtime_id)
            yield Offer(package, runtime_id or ANY, runtime_target(runtime_id) if runtime_id else None, own)
    elif (target := package.target()) is None:
        yield Offer(package, ANY, None, binaries)
    else:
        for arch in target.arches[:1] if "ppc" in target.arches else target.arches:
            floor = max(target.floor, (11, 0)) if target.floor and (target.os, arch) == ("macos", "aarch64") else None
            single = Target(target.label, target.os, (arch,), floor or target.floor, target.musl)
            own = tuple(binary for binary in binaries if binary.arch == arch or binary.kind == "device")
            yield Offer(package, single.platform or f"{'musllinux' if target.musl else target.os}-{arch}", single, own)


def counterpart(offer: Offer, peers: Iterable[Offer], earlier: Iterable[Offer]) -> Offer | None:
    """Return the earlier offer that served the users of this one best, or None. `peers` are of the same release.

    The wheel for the oldest system takes the earlier one for the oldest system, which shows whether the floor rose.
    """
    floor = offer.floor() or ()
    alike = (peer for peer in peers if (peer.platform, peer.pythons()) == (offer.platform, offer.pythons()))
    has_an_older_peer = any((peer.floor() or ()) < floor for peer in alike)

    def distance(other: Offer) -> tuple[object, ...]:
        pairs = [(own, theirs) for own in offer.pythons() for theirs in other.pythons()]
        return (
            other.platform != offer.platform,
            other.pythons() != offer.pythons(),
            not any(admits(own, theirs) or admits(theirs, own) for own, theirs in pairs),
            not any(own[0][:2] == theirs[0][:2] for own, theirs in pairs),
            has_an_older_peer and other.floor() != floor,
            other.floor() or (),
            other.package.platform() != offer.package.platform(),
            other.package.artifact.file.name,
        )

    # A pure wheel serves every platform.
    fitting = (other for other in earlier if offer.platform == ANY or other.platform in (offer.platform, ANY))
    label = label_of(offer.package.artifact.file.name)
    fitting = (other for other in fitting if label_of(other.package.artifact.file.name) == label)
    return min(fitting, key=distance, default=None)
