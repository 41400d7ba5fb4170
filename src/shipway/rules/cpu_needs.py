"""What a binary needs of every user's processor, given what else its package holds."""

import re
from collections.abc import Sequence

from shipway.inspect.facts import Binary, CpuUse
from shipway.inspect.loaders import Loader
from shipway.pipeline import baselines
from shipway.rules.rule import Package
from shipway.rules.system_libraries import is_system_library

_SHARED_EXPORTS = 0.8


def unguarded_uses(package: Package, binary: Binary) -> list[CpuUse]:
    """Return the binary's uses of CPU extensions above the platform's default baseline that no run-time test guards.

    Each extension is listed once, with its best evidence.
    """
    uses = _uses_above_default_baseline(binary)
    if any(use.sign == "untested" for use in uses) and _another_could_test(package.loader, binary):
        uses = [use for use in uses if use.sign != "untested"]
    return list({use.feature: use for use in reversed(uses)}.values())[::-1]


def required_features(package: Package, binary: Binary, beside: Sequence[Binary] = ()) -> list[str]:
    """Return the CPU extensions above the default baseline that every user needs because of this binary.

    The list is empty if the binary is one of several builds for different CPUs. `beside` holds binaries outside the
    package that can stand in for it.
    """
    uses = unguarded_uses(package, binary)
    return [] if uses and _is_per_cpu(package, binary, uses, beside) else [use.feature for use in uses]


def level_of(package: Package, binary: Binary) -> str | None:
    """Return the lowest CPU level that a binary runs on, such as x86-64-v3.

    The result is None if shipway does not read that processor's instructions.
    """
    if binary.cpu is None:
        return None
    return baselines.lowest_with((use.feature for use in unguarded_uses(package, binary)), binary.arch, binary.os)


def _uses_above_default_baseline(binary: Binary) -> list[CpuUse]:
    if binary.cpu is None or not binary.loadable or binary.os == "ios":
        return []
    usual = baselines.features(baselines.default(binary.arch, binary.os))
    return [use for use in binary.cpu.uses if use.feature not in usual]


def _another_could_test(loader: Loader, binary: Binary) -> bool:
    """Return whether another binary that loads with this one could test the CPU's features on its behalf.

    A needed library that is neither in the package nor part of the system is assumed to do so.
    """
    links = loader.links(binary)
    if any(not link.found and not is_system_library(binary.format, link.need.name) for link in links):
        return True
    others = (*(link.found for link in links if link.found), *loader.dependents(binary))
    return any(other.cpu and other.cpu.tests_cpu for other in others)


def _is_per_cpu(package: Package, binary: Binary, uses: list[CpuUse], beside: Sequence[Binary]) -> bool:
    """Return whether a binary is one of several builds for different CPUs, of which the package loads one that fits."""
    alike = [
        b for b in (*package.loader.binaries, *beside) if b.cpu and (b.format, b.arch) == (binary.format, binary.arch)
    ]
    modest = [other for other in alike if other is not binary and not unguarded_uses(package, other)]
    users = package.loader.dependents(binary)
    if any(user is other for user in users for other in modest):
        # A baseline binary links this one, so it loads on every machine. Calls to it may still follow a CPU test.
        return baselines.names_a_cpu(binary.name) and not any(use.sign in ("declared", "start-up") for use in uses)
    if baselines.names_a_cpu(binary.path):
        return bool(modest)
    if users and all(baselines.names_a_cpu(user.path) for user in users):
        return bool(modest)
    return any(_are_twins(binary, other) for other in modest)


def _are_twins(one: Binary, other: Binary) -> bool:
    """Return whether two binaries look like builds of the same code.

    Extension modules and programs are compared by file name, and other libraries by their exports.
    """
    if one.kind != other.kind or _python_minors_in_path(one) != _python_minors_in_path(other):
        return False
    if one.linkage.modules or one.kind == "executable":
        return one.name == other.name
    ours, theirs = ({n for n in binary.linkage.exports.as_set() if n[:1] not in b"#_"} for binary in (one, other))
    return bool(ours) and len(ours & theirs) >= _SHARED_EXPORTS * max(len(ours), len(theirs))


def _python_minors_in_path(binary: Binary) -> list[str]:
    return re.findall(r"(?:cpython-|cp|py(?:thon)?)3\.?(\d+)", binary.path)
