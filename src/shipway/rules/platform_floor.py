from collections.abc import Iterator

from shipway.inspect.facts import Binary
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.targets import Target

FIXES = {
    "glibc": "build in the manylinux image that the tag names, or raise the tag with auditwheel repair",
    "musl": "build this file on the C library that the package promises",
    "macOS": "set MACOSX_DEPLOYMENT_TARGET to the tag's version for everything that is built, or raise the tag",
}
_FIRST_ARM_MACOS = (11, 0)


def check(context: Context) -> Iterator[Finding]:
    for package, binary in context.binaries():
        target = package.target(binary)
        if target and binary.loadable and (not target.arches or binary.arch in target.arches):
            if target.os == "linux":
                yield from _check_linux(package, binary, target)
            elif target.os == "macos" and target.floor and binary.linkage.macos:
                yield from _check_macos(package, binary, target, binary.linkage.macos)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _check_linux(package: Package, binary: Binary, target: Target) -> Iterator[Finding]:
    needs, glibc = [need.name for need in binary.linkage.needs], binary.linkage.glibc
    # libgcc has a symbol with a GLIBC version even on musl, so the library that is needed decides.
    if target.musl and "libc.so.6" in needs:
        yield package.finding("error", binary, f"This needs glibc, but {target.label} promises musl.", FIXES["musl"])
    elif target.floor and any(name.startswith(("libc.musl-", "ld-musl-")) for name in needs):
        yield package.finding("error", binary, f"This needs musl, but {target.label} promises glibc.", FIXES["musl"])
    elif target.floor and glibc and glibc[:2] > target.floor:
        message = f"This needs glibc {_dotted(glibc)}, but {target.label} promises {_dotted(target.floor)}."
        yield package.finding("error", binary, message, FIXES["glibc"])


def _check_macos(package: Package, binary: Binary, target: Target, needed: tuple[int, ...]) -> Iterator[Finding]:
    floor = max(target.floor or (), _FIRST_ARM_MACOS if binary.arch == "aarch64" else ())
    if needed > floor:
        # From macOS 11 on a tag cannot state a minor version, so no tag would be right.
        only_minor = needed[0] == floor[0] >= 11
        message = f"This needs macOS {_dotted(needed)} on {binary.arch}, but {target.label} promises {_dotted(floor)}."
        yield package.finding("warning" if only_minor else "error", binary, message, FIXES["macOS"])


RULE = Rule(
    "a binary needs a newer glibc or macOS than the tag promises",
    """pip trusts the tag, so it installs the wheel on a system where the loader then refuses it. Every binary counts,
    programs with no suffix too. From macOS 11 on a tag's minor version is always 0, so an excess in the minor alone is
    a warning. An arm64 slice's floor is 11.0 whatever the tag says.""",
    FIXES,
    check,
)
