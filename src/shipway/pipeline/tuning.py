"""The flags for link-time and profile-guided optimization."""

import re

from shipway.pipeline.backends import backend_named
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

HOT, COLD = ".text.hot", ".text.unlikely"
SCRIPT_NAME = "sections.ld"
SCRIPT = f"SECTIONS {{ {HOT} : {{ *({HOT} {HOT}.*) }} {COLD} : {{ *({COLD} {COLD}.*) }} }} INSERT BEFORE .text;\n"
"""A linker script that keeps hot and cold functions in sections of their own, which show that a profile was applied."""
# Without these, GCC optimizes untrained code for size, and stops at a header that lay in another build environment.
_FOR_GCC = ("-fprofile-partial-training", "-Wno-missing-profile", "-Wno-error=coverage-mismatch")


def link_time(spec: BuildSpec) -> Recipe:
    if not spec.release.settings.lto:
        return Recipe()
    if spec.toolchain.cross_files and spec.cell.target.os == "macos":
        return Recipe(notes=("it was built without link-time optimization, which zig lacks for macOS",))
    cargo = Recipe(variables={f"CARGO_PROFILE_{spec.configuration.cargo_profile.upper()}_LTO": "fat"})
    return cargo.then(_for_each_compiler(spec, ["-flto"], [], ["/LTCG"]))


def instrumenting(spec: BuildSpec, folder: str) -> Recipe:
    """Return the flags with which code writes a profile into `folder`. GCC and Clang take the same."""
    gcc = [f"-fprofile-generate={folder}", "-fprofile-update=atomic"]
    return _with_script(spec, folder, gcc, [f"-Cprofile-generate={folder}"], "/GENPROFILE")


def using(spec: BuildSpec, folder: str, has_gcc_counts: bool, has_llvm_counts: bool) -> Recipe:
    """Return the flags with which compilers read the profile in `folder`."""
    gcc = [f"-fprofile-use={folder}", *(_FOR_GCC if has_gcc_counts else ())]
    rust = [f"-Cprofile-use={folder}/default.profdata"] * has_llvm_counts
    return _with_script(spec, folder, gcc, rust, "/USEPROFILE")


def _with_script(spec: BuildSpec, folder: str, gcc: list[str], rust: list[str], msvc_linker: str) -> Recipe:
    script = [f"-Wl,-T,{folder}/{SCRIPT_NAME}"] if spec.cell.target.os == "linux" else []
    flags = _for_each_compiler(spec, gcc, [*rust, *(f"-Clink-arg={word}" for word in script)], ["/LTCG", msvc_linker])
    return flags.then(Recipe(flags={"LDFLAGS": script}))


def _for_each_compiler(spec: BuildSpec, gcc: list[str], rust: list[str], msvc_linker: list[str]) -> Recipe:
    # RUSTFLAGS would replace the flags in the project's cargo configuration, to which the other variable is added.
    has_rustflags = re.search(r"\bRUSTFLAGS\b", str([spec.variables, spec.toolchain.settings]))
    flags = {"RUSTFLAGS" if has_rustflags else "CARGO_BUILD_RUSTFLAGS": rust}
    # The C code of a crate is linked by rustc, which knows neither GCC's objects nor its runtime.
    if not backend_named(spec.backend).compiles_rust:
        msvc = {"_CL_": ["/GL"], "_LINK_": msvc_linker}
        flags |= msvc if spec.toolchain.msvc else dict.fromkeys(("CFLAGS", "CXXFLAGS", "LDFLAGS"), gcc)
    return Recipe(flags=flags)
