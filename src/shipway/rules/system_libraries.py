"""The libraries that a user's machine can be relied on to have."""

import re
from functools import cache
from pathlib import Path

# The manylinux policies allow these libraries, but a minimal system does not have them.
_NOT_IN_SLIM_IMAGES = r"lib(atomic|expat|X11|Xext|Xrender|ICE|SM|GL|g(lib|object|thread)-2\.0)"
# These are the other libraries that the policies allow, the dynamic loaders, and musl.
_LINUX = r"""ld(64|-linux|-musl)?[\w.-]* libc libc\.musl-\w+ libm libmvec libdl librt libpthread libutil libnsl libanl
libresolv libgcc_s libstdc\+\+ libz"""
_FREEBSD = r"libthr libc\+\+ libcxxrt libexecinfo libelf libkvm libprocstat libsys"
_ANDROID = "liblog libandroid libEGL libGLESv[23] libOpenSLES libjnigraphics libvulkan libpython3[.\\d]*"
# Windows has gained these libraries since the oldest version in its table. Python brings those on the last line.
_WINDOWS = r"""
api-ms-.* ext-ms-.* bcryptprimitives bluetoothapis combase coremessaging d3d\d+(_1)? d3dcompiler_47 dcomp dxcore
gdiplus
icu(in|uc)? mscoree msvcp_win shcore synchronization ucrtbase winspool xinput[\d_]+
python[23]\d*t? libpypy3[.\d]*-c python-native vcruntime140(_1)?"""
_PATTERNS = {
    "elf": rf"({'|'.join(_LINUX.split())}|{_NOT_IN_SLIM_IMAGES})\.so(\.\d+)*|({'|'.join(_ANDROID.split())})\.so",
    "pe": rf"(?i)({'|'.join(_WINDOWS.split())})(\.dll|\.drv)?",
    "macho": r"/(usr/lib|System)/.*",
}
_OF_DOTNET_OR_APPLE = (
    r"__Internal|\*|QCall|(lib)?System(\.[\w.]+)?|(lib)?(objc|proc|iconv|hostfxr|coreclr)(\.A)?(\.dylib)?"
    r"|.*\.framework/.*"
)
_VISUAL_CPP = re.compile(
    r"(msvc[pr]\d+|vcruntime140|concrt140|vcomp140|vccorlib140|mfc140u?)(_\w+)?\.dll", re.IGNORECASE
)


_MUSL = r"(ld-musl-\w+|libc|libc\.musl-\w+|libz)\.so(\.\d+)*"
_MINGW = r"(?i)(lib(gcc_s_\w+|stdc\+\+|winpthread|gfortran|quadmath|gomp|ssp|atomic)-\d+|msys-2\.0|cygwin1)\.dll"


def words_of(name: str) -> list[str]:
    """Return the words in the file tables/NAME.txt, skipping the first line, which describes them."""
    return (Path(__file__).parent / "tables" / f"{name}.txt").read_text(encoding="utf-8").partition("\n")[2].split()


@cache
def table(name: str) -> frozenset[str]:
    return frozenset(words_of(name))


def is_system_library(format: str, library: str, musl: bool = False) -> bool:
    """Return whether users' machines can be relied on to have a library. `format` is "elf", "pe" or "macho"."""
    if musl and format == "elf":
        return re.fullmatch(_MUSL, library) is not None
    if format == "pe" and library.lower().removesuffix(".dll") in table("windows_libraries"):
        return True
    return re.fullmatch(_PATTERNS[format], library) is not None


def is_absent_from_slim_images(library: str) -> bool:
    return re.fullmatch(rf"{_NOT_IN_SLIM_IMAGES}\.so[.\d]*", library) is not None


def is_freebsd_library(library: str) -> bool:
    return re.fullmatch(rf"({'|'.join(_FREEBSD.split())})\.so[.\d]*", library) is not None


def is_mingw_runtime(library: str) -> bool:
    return re.fullmatch(_MINGW, library) is not None


def is_visual_cpp_runtime(library: str) -> bool:
    """Return whether a DLL is part of Microsoft's Visual C++ redistributable.

    Most Windows machines have the redistributable, but Windows and Python do not promise it.
    """
    return _VISUAL_CPP.fullmatch(library) is not None


def is_bundled_by_repair(path: str, name: str) -> bool:
    """Return whether a library was copied into the wheel by a repair tool such as auditwheel.

    Repair tools copy other people's libraries into a folder of their own, or add a hash to their names.
    """
    return re.search(r"\.(libs|dylibs)/", path) is not None or re.search(r"-[0-9a-f]{8,32}\.", name) is not None


def is_system_import(module: str) -> bool:
    spellings = (module, f"{module}.so", f"lib{module}.so", f"{module.removesuffix('.dylib')}.so")
    return bool(re.fullmatch(_OF_DOTNET_OR_APPLE, module)) or any(
        is_system_library(format, name) for format in _PATTERNS for name in spellings
    )
