import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from shipway.inspect.facts import Binary
from shipway.inspect.loaders import base_name
from shipway.rules.python_tags import python_tags, requires_python, version_of
from shipway.rules.rule import Context, Finding, Package, Rule, Severity
from shipway.rules.system_libraries import is_system_library
from shipway.rules.targets import Target
from shipway.wording import some

FIXES = {
    "suffix": "build with the Python that the tag names, in a clean build folder. With CMake, set Python_EXECUTABLE. "
    "A cross build needs the target's suffix, in SETUPTOOLS_EXT_SUFFIX or Python_SOABI",
    "stale copies": "build each wheel from clean sources. An in-place build for another Python has left these behind",
    "name": "give the extension the name that its PyInit_ function, PYBIND11_MODULE or #[pymodule] has",
    "Python's DLL": "build with the Python that the tag names, in a clean build folder. With CMake, set "
    "Python_EXECUTABLE. An abi3 module needs Py_LIMITED_API, so that it links python3.dll",
    "libpython": "link no libpython: use Python::Module in CMake, py.dependency() without embed in Meson, and the "
    "extension-module feature of PyO3. On macOS, pass -undefined dynamic_lookup",
    "stable ABI": "define Py_LIMITED_API as the tag's version in every source file, or raise the tag",
}
_LIBPYTHON = re.compile(r"libpython\d[\w.-]*\.(so[.\d]*|dylib)|Python3?T?")
_PYTHON_DLL = re.compile(r"python(\d)(\d+)(t?)(_d)?(-[0-9a-f]+)?\.dll", re.IGNORECASE)
_VERSIONED = re.compile(r"\.(?:cpython-|cp)(\d)(\d+)([a-z]*)(?:-([\w-]+))?\.(so|pyd)")
_STABLE = re.compile(r"\.abi3(t?)(?:-([\w-]+))?\.so")
_TRIPLETS = {"x86": r"i[3-6]86", "arm": "arm", "ppc64le": "powerpc64le", "ppc64": "powerpc64"}
_WINDOWS_TAGS = {"x86_64": "win_amd64", "x86": "win32", "aarch64": "win_arm64"}


class _Python(NamedTuple):
    """The CPython versions and builds that one wheel tag admits."""

    tag: str
    version: tuple[int, int] | None
    and_later: bool
    free_threaded: bool
    stable_abi: bool


class _Misfit(NamedTuple):
    finding: Finding
    version: tuple[int, int] | None
    """The Python version that the module was built for, if its suffix or the DLL that it links names one."""


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each extension module that a Python admitted by the wheel's tags cannot import."""
    for package in context.packages:
        if package.artifact.kind != "wheel" or (target := package.target()) is None:
            continue
        copies: dict[tuple[str, str], list[Binary]] = {}
        for binary in package.loader.binaries:
            if binary.arch in target.arches and binary.os == target.os and _is_extension(package, binary):
                copies.setdefault((_path_without_python_version(binary.path), binary.arch), []).append(binary)
        found = (f for group in copies.values() for f in _check_module(package, target, group))
        yield from dict.fromkeys(found)


def _pythons(package: Package) -> Iterator[_Python]:
    required = requires_python(package.artifact)
    for python, abi in sorted(python_tags(package.artifact)):
        if re.fullmatch(r"(cp|py)3\d*", python):
            version, and_later = version_of(python), abi.startswith("abi3") or python.startswith("py")
            admitted = [minor for minor in range(40) if python.startswith("py") and f"3.{minor}.50" in required]
            if len(admitted) == 1:
                version, and_later = (3, admitted[0]), False
            yield _Python(f"{python}-{abi}", version, and_later, abi.endswith("t"), abi.startswith("abi3"))


def _is_extension(package: Package, binary: Binary) -> bool:
    """Return whether a binary is meant to be imported as a Python extension module.

    Neither its name nor its PyInit_ function decides that alone. Projects also name libraries for ctypes like modules,
    and a library can hold the PyInit_ function of a module that links it.
    """
    stem = binary.name.partition(".")[0]
    if binary.kind != "library" or not binary.linkage.modules:
        return False
    if stem in binary.linkage.modules:
        return True
    named_like_one = re.search(r"\.(cpython-.*|abi3.*\.so|pyd)$", binary.name) is not None
    return (
        (named_like_one or not stem.startswith("lib"))
        and binary.name.endswith((".so", ".pyd"))
        and not package.loader.dependents(binary)
    )


def _path_without_python_version(path: str) -> str:
    """Return a module's path without its suffix and without any Python version.

    The copies of one module for different Pythons then compare equal.
    """
    folder, _, name = path.rpartition("/")
    return re.sub(r"(?<![\d.])[23][._]?\d\d?(?!\d)t?", "", f"{folder}/{name.partition('.')[0]}")


def _check_module(package: Package, target: Target, copies: list[Binary]) -> Iterator[Finding]:
    """Yield the findings for one extension module, given all its copies for different Pythons.

    Each of the wheel's tags needs a copy that fits. The copies that fit are then checked for their PyInit_ function,
    for a link to libpython, and against the stable ABI.
    """
    needed: list[Binary] = []
    for python in _pythons(package):
        faults = [list(_wrong_python_faults(python, target, package, copy)) for copy in copies]
        fitting = [copy for copy, found in zip(copies, faults, strict=True) if not found]
        versions = {found[0].version for found in faults if found} - {None}
        if not fitting and python.and_later and not python.stable_abi and len(versions) > 1:
            # The wheel has a copy for each Python version, so no single copy has to fit them all.
            fitting = copies
        if not fitting:
            yield faults[0][0].finding
        needed += copies if python.and_later and not python.stable_abi else fitting
        for copy in fitting:
            yield from _name_faults(package, copy)
            yield from _libpython_faults(package, target, copy)
            yield from _stable_abi_faults(python, package, copy, len(copies))
    # A project's own loader may pick a copy by its folder, but Python alone picks one by its suffix.
    folders = {posixpath.dirname(copy.path) for copy in needed}
    for copy in (c for c in copies if c not in needed and posixpath.dirname(c.path) in folders):
        message = "This is a copy of a module for another Python, which is never loaded from this wheel."
        yield package.finding("warning", copy, message, FIXES["stale copies"], merges=True)


def _wrong_python_faults(python: _Python, target: Target, package: Package, module: Binary) -> Iterator[_Misfit]:
    suffix = f".{module.name.partition('.')[2]}"
    if not _takes_suffix(python, target, module.arch, suffix):
        built = _VERSIONED.fullmatch(suffix)
        message = f"A Python that the tag {python.tag}-{target.label} admits does not import a file with this suffix."
        finding = package.finding("error", module, message, FIXES["suffix"], f"It is {suffix}.")
        yield _Misfit(finding, built and (int(built[1]), int(built[2])))
    for link in package.loader.links(module):
        if not link.need.optional and (found := _PYTHON_DLL.fullmatch(link.need.name)):
            version = (int(found[1]), int(found[2]))
            if python.and_later or (version, bool(found[3])) != (python.version, python.free_threaded):
                message = f"This needs another Python's DLL than the tag {python.tag} promises."
                detail = f"{link.binary.name} links {link.need.name}."
                fix = FIXES["Python's DLL"]
                yield _Misfit(package.finding("error", module, message, fix, detail, symbol=link.need.name), version)


def _takes_suffix(python: _Python, target: Target, arch: str, suffix: str) -> bool:
    """Return whether the Pythons that a tag admits can import a module with this file suffix on the target."""
    if suffix == (".pyd" if target.os == "windows" else ".so"):
        return True
    if target.os != "windows" and (stable := _STABLE.fullmatch(suffix)):
        # Python 3.15 added abi3t and the suffixes that name a platform, and its free-threaded build dropped abi3.
        is_recent = (python.version or (3, 0)) >= (3, 15)
        if not stable[1] and python.free_threaded and is_recent:
            return False
        return suffix == ".abi3.so" or (is_recent and (not stable[2] or _names_the_platform(stable[2], target, arch)))
    if not (found := _VERSIONED.fullmatch(suffix)) or python.and_later:
        return False
    version, flags, platform = (int(found[1]), int(found[2])), found[3], found[4] or ""
    if (version, "t" in flags) != (python.version, python.free_threaded):
        return False
    if target.os == "windows":
        return found[5] == "pyd" and suffix.startswith(".cp3") and platform == _WINDOWS_TAGS.get(arch, platform)
    if target.os != "linux" and found[5] != "so":
        return False
    # Before 3.11, Python on musl has "gnu" in its suffix, unless a distribution patched that.
    is_either = target.musl and version < (3, 11)
    return (version < (3, 5) and target.os == "linux") or _names_the_platform(platform, target, arch, is_either)


def _names_the_platform(platform: str, target: Target, arch: str, takes_any_libc: bool = False) -> bool:
    """Return whether the platform part of a module's suffix, such as x86_64-linux-gnu, matches the target."""
    if target.os != "linux":
        return target.os != "macos" or platform == "darwin"
    library = "(gnu|musl)" if takes_any_libc else "musl" if target.musl else "gnu"
    return re.fullmatch(rf"{_TRIPLETS.get(arch, arch)}-linux-{library}\w*", platform) is not None


def _name_faults(package: Package, module: Binary) -> Iterator[Finding]:
    folder, _, name = module.path.rpartition("/")
    stem = name.partition(".")[0]
    wanted = folder.rpartition("/")[2] if stem == "__init__" else stem
    if (
        wanted not in module.linkage.modules
        and wanted.isascii()
        and f"PyModExport_{wanted}" not in module.linkage.exports
    ):
        # A plain .so may be meant for the project's own loader, and a name such as a-b can only be meant for that.
        certain = name != f"{stem}.so" and wanted.isidentifier()
        detail = f"It needs PyInit_{wanted}, and has {some([f'PyInit_{name}' for name in module.linkage.modules])}."
        message = "Python cannot start this module under its name."
        yield package.finding("error" if certain else "warning", module, message, FIXES["name"], detail)


def _libpython_faults(package: Package, target: Target, module: Binary) -> Iterator[Finding]:
    for link in package.loader.links(module) if target.os in ("linux", "macos") else ():
        if _LIBPYTHON.fullmatch(name := base_name(link.need.name)) and not link.need.optional:
            # On Linux the running Python's symbols win over a bundled copy's.
            severity: Severity = "warning" if link.found and target.os == "linux" else "error"
            message = "This links libpython, which many Pythons do not have, and a second one crashes the first."
            detail = f"{link.binary.name} links {link.need.name}."
            yield package.finding(severity, module, message, FIXES["libpython"], detail, symbol=name)


def _stable_abi_faults(python: _Python, package: Package, module: Binary, copies: int) -> Iterator[Finding]:
    """Yield a fault for each Python symbol that a module uses beyond the stable ABI of the tag's version.

    The check applies to abi3 tags, and to a single copy of a module that has to serve later Pythons too.
    """
    if not (python.stable_abi or (python.and_later and copies == 1)):
        return
    links = package.loader.links(module)
    closure = package.loader.closure(module)
    has_strangers = any(not link.found and not is_system_library(module.format, link.need.name) for link in links)
    for binary in closure:
        for name in (name for prefix in ("Py", "_Py") for name in binary.linkage.imports.starting_with(prefix)):
            added = _stable_since().get(name)
            if added is None and (has_strangers or any(name in other.linkage.exports for other in closure)):
                continue
            if added is None or (python.version and added > python.version):
                since = f"which is in it only from {added[0]}.{added[1]} on" if added else "which is not in it"
                message = f"This uses more than the stable ABI that the tag {python.tag} promises."
                detail = f"{binary.name} uses {name}, {since}."
                yield package.finding("error", module, message, FIXES["stable ABI"], detail, symbol=name)


@cache
def _stable_since() -> dict[str, tuple[int, int]]:
    """Map each symbol of Python's stable ABI to the version that added it."""
    import abi3info

    known = (*abi3info.FUNCTIONS.values(), *abi3info.DATAS.values())
    return {item.symbol.name: (item.added.major, item.added.minor) for item in known}


RULE = Rule(
    "a Python that the wheel's tag admits cannot import one of its extension modules",
    """A build that picks up another Python, or a stale build folder, still gives a wheel with the right name. This
    checks each module's suffix, its PyInit_ function, which pythonXY.dll it links, that it links no libpython, and that
    an abi3 module keeps to the stable ABI of the tag's version. One copy of a module for each Python that the tag
    admits is fine, and a copy for another is a warning. Wheels for PyPy, GraalPy and Python 2 are not judged.""",
    FIXES,
    check,
)
