"""The symbols that a process has without the package's help."""

import re
from collections.abc import Sequence
from functools import cache

from shipway.inspect.facts import Binary
from shipway.rules.system_libraries import table, words_of

_PYTHON = (b"Py", b"_Py", b"GraalPy", b"PY_TIMEOUT_MAX")
# These are the C library's and the compiler's reserved names, and the math functions for _Float32 and its like.
_RESERVED = (
    r"__(?!cxa_(?!atexit|finalize|thread_atexit_impl)|gxx_|kmpc_|dynamic_cast|\w+_MOD_)\w+|\w+f(32|64|128)x?"
    r"|_(IO|Unwind|ITM|Jv|dl|res|obstack)\w*|_[eE]xit|_environ|_(set|long)jmp|_to(low|upp)er"
)
# This matches all of std, __gnu_cxx and __cxxabiv1, with their vtables, thunks and guards, and new and delete.
_CPLUSPLUS = (
    r"_Z(T[CHISTV]|T[vh]\w+|GV)?N?K?[RO]?(S[abdiost]|9__gnu_cxx|10__cxxabi|11__gnu_debug)\w*|_ZT[IS]P?K?[a-zD]\w?"
    r"|_Z(n[wa]|d[la])\w+|__cxa_\w+|__gxx_\w+|__dynamic_cast"
)
_ZLIB = r"(de|in)flate\w*|(adler|crc)32\w*|gz\w+|(un)?compress\w*|zlib\w+|zError|get_crc_table"
# Each system library is mapped to a pattern for its symbols. Most of these libraries do not version their symbols.
_FAMILIES = {
    r"libz\.": _ZLIB,
    r"libexpat\.": r"XML_\w+",
    r"libX": r"_?X\w+",
    r"lib(ICE|SM)\.": r"_?(Ice|Sm)\w+",
    r"libGL\.": r"gl[A-Z]\w+",
    r"libg(lib|object|thread)-": r"g(lib)?_\w+",
    r"libatomic\.": r"atomic_\w+",
    r"libmvec\.": r"_ZGV\w+",
    r"libnsl\.": r"(yp|nis|xdr)\w+",
    r"libstdc\+\+\.": _CPLUSPLUS,
}
# macOS has hundreds of libraries in every process.
_MACOS = (
    rf"k?[A-Z]{{2,}}[a-z]\w*|k?Sec[A-Z]\w+|(OBJC|objc|os|dispatch|mach|dyld)_[\w$]+|_?NS\w+|iconv\w*|_tlv_\w+"
    rf"|{_ZLIB}|{_CPLUSPLUS}"
)


def is_pythons(name: bytes) -> bool:
    return name.startswith(_PYTHON)


def is_in_librt(name: str, glibc: tuple[int, ...]) -> bool:
    """Return whether a version of glibc keeps a function in librt. Later ones have moved it to the C library."""
    if re.fullmatch(r"clock_([gs]ettime|getres|getcpuclockid|nanosleep)", name):
        return glibc < (2, 17)
    return (
        glibc < (2, 34) and name in table("libc_symbols") and name.startswith(("shm_", "timer_", "mq_", "aio_", "lio_"))
    )


def is_of_the_cplusplus_runtime(name: str) -> bool:
    return re.fullmatch(_CPLUSPLUS, name) is not None


def is_the_systems(name: str, binary: Binary, libraries: Sequence[str]) -> bool:
    """Return whether a symbol is supplied by the C library, or by another system library that the binary loads.

    `libraries` holds the names of the libraries that load with the binary.
    """
    if (
        name.partition("$")[0] in table("libc_symbols")
        or name in table("glibc_symbols")
        or re.fullmatch(_RESERVED, name)
    ):
        return True
    if binary.format == "macho":
        return re.fullmatch(_MACOS, name) is not None
    linked = (names for library, names in _FAMILIES.items() if any(re.match(library, other) for other in libraries))
    return any(re.fullmatch(names, name) for names in linked)


@cache
def _newer_runtime_symbols() -> dict[str, int]:
    """Map each C or C++ runtime symbol that manylinux_2_17 lacks to the N of the first manylinux_2_N that has it."""
    found = {}
    minor = 0
    for word in words_of("newer_runtime_symbols"):
        if word.endswith(":"):
            minor = int(word[:-1])
        else:
            found[word] = minor
    return found


def first_manylinux_with(name: str) -> tuple[int, int] | None:
    """Return the first manylinux whose C or C++ runtime has a symbol, if that is later than manylinux_2_17."""
    minor = _newer_runtime_symbols().get(name)
    # The table leaves out two large families: std::filesystem, and what GCC 5 added with its new strings.
    if minor is None and re.match(r"_Z(T[ISV])?NK?St10filesystem", name):
        minor = 31
    elif minor is None and re.match(
        r"_Z(T[ISTV])?NK?St7__cxx11\d+basic_(string|[io]?stringstream|stringbuf)I[cw]", name
    ):
        minor = 24
    return (2, minor) if minor else None
