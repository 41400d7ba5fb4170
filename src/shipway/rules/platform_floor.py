import re
from collections.abc import Iterator

from shipway.inspect.facts import Binary
from shipway.pipeline.kinds import IN_WHEEL_FORMAT
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.targets import Target

FIXES = {
    "glibc": "build in the manylinux image that the tag names, or raise the tag with auditwheel repair",
    "libstdc++": "build with the manylinux image's own compiler, link with -static-libstdc++, or raise the tag",
    "musl": "build this file on the C library that the package promises",
    "macOS": "set MACOSX_DEPLOYMENT_TARGET to the tag's version for everything that is built, or raise the tag",
}
_FIRST_ARM_MACOS = (11, 0)
_MUSL = re.compile(r"libc\.so|libc\.musl-.*|ld-musl-.*")
# auditwheel's policies say that, up to manylinux_2_KEY, no libstdc++ newer than GLIBCXX_3.4.VALUE can be counted on.
_LIBSTDCXX = {5: 8, 12: 13, 17: 19, 24: 22, 28: 24, 31: 28, 34: 29, 38: 30, 41: 33}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each binary that needs a newer glibc, libstdc++ or macOS than its package promises.

    A binary that needs glibc where musl is promised, or the reverse, is reported too.
    """
    for package, binary in context.binaries():
        target = package.target(binary)
        if target and binary.loadable and (not target.arches or binary.arch in target.arches):
            if target.os == "linux":
                yield from _check_linux(package, binary, target)
                yield from _check_libstdcxx(package, binary, target)
            elif target.os == "macos" and target.floor and binary.linkage.macos:
                yield from _check_macos(package, binary, target, binary.linkage.macos)


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def _check_linux(package: Package, binary: Binary, target: Target) -> Iterator[Finding]:
    needs = [need.name for need in binary.linkage.needs]
    glibc = binary.linkage.glibc
    # libgcc has a symbol with a GLIBC version even on musl, so the library that is needed decides.
    if target.musl and "libc.so.6" in needs:
        yield package.finding("error", binary, f"This needs glibc, but {target.label} promises musl.", FIXES["musl"])
    elif _promises_glibc(package, binary, target) and any(map(_MUSL.fullmatch, needs)):
        yield package.finding("error", binary, f"This needs musl, but {target.label} promises glibc.", FIXES["musl"])
    elif target.floor and glibc and glibc[:2] > target.floor:
        message = f"This needs glibc {_dotted(glibc)}, but {target.label} promises {_dotted(target.floor)}."
        yield package.finding("error", binary, message, FIXES["glibc"])


def _promises_glibc(package: Package, binary: Binary, target: Target) -> bool:
    if package.artifact.kind in IN_WHEEL_FORMAT:
        return bool(target.floor)
    # Some wrappers keep a copy for musl under linux-x64, and pick it by name.
    return not target.musl and not re.search("musl|alpine", binary.path)


def _check_libstdcxx(package: Package, binary: Binary, target: Target) -> Iterator[Finding]:
    if not (target.floor and (needed := binary.linkage.libstdcxx)):
        return
    promised = next(((3, 4, last) for minor, last in _LIBSTDCXX.items() if target.floor <= (2, minor)), needed)
    if needed > promised and not any(other.name.startswith("libstdc++") for other in package.artifact.binaries):
        message = f"This needs GLIBCXX_{_dotted(needed)}, but {target.label} promises {_dotted(promised)}."
        yield package.finding("warning", binary, message, FIXES["libstdc++"])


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
    a warning. An arm64 slice's floor is 11.0 whatever the tag says. A need for a newer libstdc++ is a warning, as
    that library can be newer than the system's glibc.""",
    FIXES,
    check,
)
