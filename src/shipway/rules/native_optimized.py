from collections.abc import Iterator

from shipway.inspect.demangling import function_name
from shipway.inspect.facts import Binary, NativeCode, Region
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.targets import FORMATS
from shipway.wording import format_size

FIXES = {
    "setuptools": "CFLAGS and CXXFLAGS replace Python's own flags, -O3 among them. Unset them, or add -O3 to them",
    "CMake": "set CMAKE_BUILD_TYPE to Release or RelWithDebInfo (an empty or misspelt type passes no flags), "
    "or pass --config Release to a multi-config generator",
    "Meson": "set -Dbuildtype=release or debugoptimized",
    "autoconf": "CFLAGS replaces configure's default -O2. Add -O2 to it where this library is built",
    "cargo": "build with cargo's release profile (--release), and check opt-level in [profile.release]",
    "MSVC": "build the Release configuration, or replace /Od with /O2",
    "Go": "remove -N from -gcflags",
    "nvcc": "pass -O3 to nvcc, which does not optimize host code by default",
    "a pipeline": "shipway's flags win over the environment's, so look for a flag in the project's own build files",
    "no code": "find out from the build's log why nothing was compiled. Waive a wheel that is meant to be so",
    "any other": "compile with -O2 or -O3. A CFLAGS that is set replaces the build's default flags, "
    "and CMake passes none without CMAKE_BUILD_TYPE=Release",
}
_GENERATORS = {"setuptools": "setuptools", "bdist_wheel": "setuptools", "scikit-build": "CMake", "skbuild": "CMake"}
_GENERATORS |= {"meson": "Meson"}
_REGIONS_SHOWN = 3


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each binary whose machine code is unoptimized or cannot be judged.

    A pipeline's platform wheel that holds no machine code at all gets a warning.
    """
    for package in context.packages:
        artifact = package.artifact
        if (
            context.release
            and artifact.kind == "wheel"
            and package.target()
            and not (artifact.binaries or artifact.problems)
        ):
            # An optional extension that fails to compile leaves a wheel that works, slowly.
            message = "This wheel is for one platform, but holds no machine code."
            yield package.finding("warning", None, message, FIXES["no code"], unknown=True, blocks_publishing=True)
    for package, binary in context.binaries():
        if (code := binary.native) is None:
            continue
        if code.verdict != "optimized" and _is_for_another_platform(package, binary):
            message = "An archive in this wheel holds code for other platforms, which is not held against it."
            yield package.finding("note", binary, message, "nothing needs to change", merges=True)
        elif code.verdict == "unknown":
            message, detail = "Whether this code is optimized is unknown.", f"{code.evidence}."
            if code.unreadable:
                fix = "confirm how it was built, then waive it"
                yield package.finding("warning", binary, message, fix, detail, unknown=True, blocks_publishing=True)
            else:
                yield package.finding("note", binary, message, "nothing needs to change", detail, unknown=True)
        elif code.verdict != "optimized":
            whole = code.verdict == "unoptimized"
            message = "This machine code is not optimized." if whole else "Part of this machine code is not optimized."
            detail = f"{binary.arch}: {code.evidence}.{_where(code)}"
            fix = _fix(package, binary, code)
            if context.release:
                fix += f". If shipway built this: {FIXES['a pipeline']}"
            yield package.finding(context.optimization_severity, binary, message, fix, detail)
        elif code.by_design:
            message = f"This holds {' and '.join(code.by_design)}, which its makers leave unoptimized."
            yield package.finding("note", binary, message, "nothing needs to change")


def _is_for_another_platform(package: Package, binary: Binary) -> bool:
    """Return whether a binary lies in an archive inside the wheel, and is for another platform than the wheel.

    A jar has a copy of its library for every platform, and a wheel's users run only their own.
    """
    target = package.target() if binary.nested else None
    return target is not None and (binary.format != FORMATS[target.os] or binary.arch not in target.arches)


def _where(code: NativeCode) -> str:
    """Return a sentence that lists the largest regions of unoptimized code, or "" if there are none."""
    if not (largest := sorted(code.regions, key=lambda region: -region.size)):
        return ""
    places = [_describe(region) for region in largest[:_REGIONS_SHOWN]]
    if len(largest) > _REGIONS_SHOWN:
        places.append(f"and {len(largest) - _REGIONS_SHOWN} more places")
    return f" Where: {'; '.join(places)}."


def _describe(region: Region) -> str:
    functions = list(dict.fromkeys(map(function_name, region.names)))
    names = ", ".join([*(source[-60:] for source in region.sources[:3]), *(name[:160] for name in functions[:3])])
    extent = f"{format_size(region.size)} at {region.address:#x}"
    return f"{extent} ({names})" if names else extent


def _fix(package: Package, binary: Binary, code: NativeCode) -> str:
    if code.toolchain == "rustc" and code.verdict == "unoptimized":
        return FIXES["cargo"]
    if code.toolchain == "go" and not code.regions:
        return FIXES["Go"]
    if code.toolchain == "msvc":
        fix = FIXES["MSVC"]
    else:
        generator = "".join(package.artifact.metadata.wheel.get("generator", ())) if package.artifact.metadata else ""
        backend = next((name for sign, name in _GENERATORS.items() if sign in generator), "any other")
        # The wheel's backend built its extension modules, and probably not the libraries beside them.
        fix = FIXES[backend if binary.linkage.modules else "any other"]
    if binary.device and (compiler := ACCELERATORS[binary.device.accelerator].compiler):
        fix += f". For .cu files, {FIXES[compiler]}"
    if code.toolchain == "rustc":
        fix += f". For Rust code, {FIXES['cargo']}"
    if code.recorded_flags == "-O0":
        fix = f"remove the -O0 that the compiler recorded: the last -O wins. Otherwise: {fix}"
    return f"find the source file or static library named above, then: {fix}" if code.verdict == "mixed" else fix


RULE = Rule(
    "machine code is unoptimized, wholly or in part",
    """One stray CFLAGS, an empty build type or a forgotten profile gives a binary that passes every test and runs
    several times slower. shipway reads the machine code itself, so it needs no symbols and no build log. `mixed`
    means that a source file or a static library is unoptimized inside optimized code. `unknown` is a note, and an
    error under --strict. Substantial code that shipway cannot read is a warning that blocks publishing until it is
    waived, and so is a pipeline's platform wheel that holds no machine code. 32-bit Arm code is not read, and needs no
    waiver.""",
    FIXES,
    check,
)
