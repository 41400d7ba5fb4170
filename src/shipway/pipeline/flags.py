"""Make the declared configuration win over stray settings in the environment, and keep the user's other flags."""

import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence

_WORD = r"""(?:[^\s"']|"[^"]*"|'[^']*'|["'])+"""
_LEVEL = r"-O(\d*|[sgz]|fast)|[-/](O[dx]|Ob0)|/O[12]"
_COMPILER = (
    rf"(-Xarch_\w+\s+)?({_LEVEL}|-g(gdb)?\d?)|-[DU]NDEBUG(=\w*)?|/RTC\w+|/[DU]NDEBUG|/Z[7iI]|-s|-Wl,(-[sS]|--strip-\w+)"
)
_NVCC = r"-G|--device-debug|((-Xptxas|-Xcompiler|-Xcicc|--ptxas-options|--compiler-options)[= ])?(-O\d|-g)"
_RUSTC = r"(-C|--codegen)[ =]?(opt-level|debuginfo|debug-assertions|strip)(=\S+)?|-g|-O"
_BUILD_TYPE = r"(-D ?)?CMAKE_BUILD_TYPE(:\w+)?=[^\s;]*"
_CONFLICTS = {
    **dict.fromkeys(("CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "FCFLAGS", "LDFLAGS", "OPT", "CL", "_CL_"), _COMPILER),
    **dict.fromkeys(("CUDAFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"), _NVCC),
    **dict.fromkeys(("RUSTFLAGS", "CARGO_BUILD_RUSTFLAGS"), _RUSTC),
    **dict.fromkeys(
        ("CMAKE_ARGS", "SKBUILD_CMAKE_ARGS", "SKBUILD_CMAKE_DEFINE", "SKBUILD_CONFIGURE_OPTIONS"), _BUILD_TYPE
    ),
    "MATURIN_PEP517_ARGS": r"--profile[ =]\S+|--release|--strip",
}
# After these options, the next word is meant for another program, so it stays.
_PASSES_ON = r"(-X(linker|assembler|preprocessor|clang)|-mllvm)\s+\S+"


def without_conflicts(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the optimization, debug and strip flags in CFLAGS and the like.

    The pipeline's configuration sets those. All other flags stay.
    """
    result = dict(environment)
    for name in _CONFLICTS.keys() & result.keys():
        separator = ";" if name.startswith("SKBUILD_CMAKE") else " "
        word = "[^;]+" if separator == ";" else _WORD
        pattern = rf"""({_PASSES_ON})|["']?(?:{_CONFLICTS[name]})["']?(?=[\s;]|$)|(?P<other>{word})"""
        kept = (found[1] or found["other"] for found in re.finditer(pattern, result[name]))
        result[name] = separator.join(filter(None, kept))
    if flags := result.get("CARGO_ENCODED_RUSTFLAGS"):
        result["CARGO_ENCODED_RUSTFLAGS"] = re.sub(r"(-C\x1f?)(opt-level|debuginfo)=\w+\x1f?", "", flags).strip("\x1f")
    return result


def join(variable: str, words: Sequence[str], windows: bool) -> str:
    """Quote and join flags into a value for `variable`, so that the tools that read it split them back correctly.

    `windows` says whether those tools run on Windows.
    """
    if variable == "CMAKE_ARGS":
        return " ".join(map(_cmake_argument, words))
    return subprocess.list2cmdline(words) if windows else shlex.join(words)


def _cmake_argument(word: str) -> str:
    """Return a -DNAME=VALUE argument for CMAKE_ARGS, with the value quoted if it has spaces, quotes or backslashes."""
    # Build scripts split these at spaces, or as a shell would. CMake itself takes single quotes off a value.
    name, equals, value = word.partition("=")
    return name + equals + shlex.quote(value) if re.search(r"""[\s"'\\]""", value) else word
