import re
from collections.abc import Iterator
from itertools import groupby

from shipway.inspect.facts import Binary
from shipway.inspect.loaders import base_name
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.targets import FORMATS, Target

FIXES = {
    "wrong processor or format": "build this file for the package's platform. A cross build often picks up the "
    "build machine's compiler or a prebuilt library: check CC, ARCHFLAGS and CMAKE_OSX_ARCHITECTURES",
    "missing slice": 'build with ARCHFLAGS="-arch x86_64 -arch arm64", or declare only one processor',
    "pure tag": "give the wheel a platform tag, by declaring the extension module to the build backend",
}
_TITLES = {"elf": "ELF", "pe": "PE", "macho": "Mach-O"}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        loadable = (binary for binary in package.artifact.binaries if binary.loadable and binary.arch != "anycpu")
        files = [list(slices) for _, slices in groupby(loadable, lambda binary: binary.path)]
        for slices in files:
            if target := package.target(slices[0]):
                yield from _check_file(package, target, slices, files)
        yield from _check_pure_wheel(package, files)


def _fits(target: Target, slices: list[Binary]) -> bool:
    first = slices[0]
    # IL runs on any system, and ReadyToRun code names its own.
    system_fits = first.os in (None, target.os) if first.managed else first.format == FORMATS[target.os]
    system_fits &= not (first.os == "ios" and target.os == "macos")
    return system_fits and (not target.arches or any(binary.arch in target.arches for binary in slices))


def _check_file(package: Package, target: Target, slices: list[Binary], files: list[list[Binary]]) -> Iterator[Finding]:
    """Yield a finding if a file is for another platform than `target`, or lacks a slice of a universal2 wheel.

    `slices` holds the file's binary for each processor, and `files` holds the same for every file of the package.
    """
    first = slices[0]
    present = [binary.arch for binary in slices]
    if not _fits(target, slices):
        found = f"{_TITLES[first.format]} for {' and '.join(present)}"
        if _has_fitting_copy(package, target, first, files):
            message = f"This is {found}, beside a copy that fits {target.label}."
            yield package.finding("warning", first, message, "leave it out, unless it serves other processes")
        else:
            message = f"This is {found}, but the package promises {target.label}."
            yield package.finding("error", first, message, FIXES["wrong processor or format"])
    elif set(target.arches) == {"x86_64", "aarch64"} and (missing := set(target.arches) - set(present)):
        # A library can be meant for one processor, and loaded only there.
        arch = missing.pop()
        needed = first.linkage.modules or _is_linked_on(arch, first, files)
        message = f"This has no {arch} slice, but the package promises {target.label}."
        yield package.finding("error" if needed else "warning", first, message, FIXES["missing slice"])


def _is_linked_on(arch: str, library: Binary, files: list[list[Binary]]) -> bool:
    """Return whether a binary for `arch` needs this library, and the package has no copy of it for `arch`."""
    there = [binary for slices in files for binary in slices if binary.arch == arch]
    needs = {base_name(need.name) for binary in there for need in binary.linkage.needs if not need.optional}
    return library.name in needs - {binary.name for binary in there}


def _without_platform_words(path: str) -> str:
    """Return a path without processor and system names, lib prefix, suffix and punctuation.

    Copies of one file for different platforms then compare equal.
    """
    processors = r"x86[_-]64|amd64|aarch64|arm64|x64|x86|i[36]86|armv?\d?l?|(32|64)([_-]?bit)?"
    words = rf"{processors}|win(dows)?|linux|darwin|macos|osx|^lib|(?<=/)lib"
    return re.sub(r"[_.-]", "", re.sub(rf"\.(exe|dll|dylib|so[.\d]*)$|{words}", "", path.lower()))


def _has_fitting_copy(package: Package, target: Target, binary: Binary, files: list[list[Binary]]) -> bool:
    """Return whether the wheel also has a copy of this foreign binary that fits the target platform.

    Launchers and debuggers ship one helper for each processor, and pick at run time.
    """
    if package.artifact.kind != "wheel":
        return False
    stem = _without_platform_words(binary.path)
    copies = (other[0] for other in files if _fits(target, other) and _without_platform_words(other[0].path) == stem)
    # `_f32` and `_f64` are two modules, however alike their names.
    return any(copy.linkage.modules == binary.linkage.modules for copy in copies)


def _check_pure_wheel(package: Package, files: list[list[Binary]]) -> Iterator[Finding]:
    """Yield a warning for each extension module in a wheel tagged `any`, if they are all for a single platform.

    Such a wheel is mistagged, whereas a pure wheel may carry binaries for several platforms.
    """
    metadata = package.artifact.metadata
    if metadata and metadata.tags == ("any",):
        extensions = [slices[0] for slices in files if slices[0].linkage.modules]
        if len({(binary.format, binary.arch) for binary in extensions}) == 1:
            message = "This extension module is for one platform, but the wheel's tag promises any."
            yield from (package.finding("warning", binary, message, FIXES["pure tag"]) for binary in extensions)


RULE = Rule(
    "a binary's format or processor contradicts the wheel's tag or the runtime id",
    """A cross build that falls back to the build machine's compiler still produces a wheel with the right name. An
    extension module in a universal2 wheel needs both slices, and so does a library that both slices link. AnyCPU
    assemblies fit everywhere, CUDA and AMDGPU ELF files are device code, and a wheel tagged `any` may carry binaries
    for several platforms. A foreign helper beside a copy that fits, such as a 32-bit launcher, is a warning.""",
    FIXES,
    check,
)
