"""What an existing project's files say about the release that it needs."""

import re
import sys
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from cibuildwheel.selector import selector_matches
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from shipway.pipeline.platforms import ARCH_ALIASES, PLATFORMS, Platform
from shipway.pipeline.project import lookup, read_toml
from shipway.sources.listing import source_files

_PYTHONS = [f"3.{minor}" for minor in range(9, 15)]
_USUAL_PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64", "macos-arm64", "macos-x86_64")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90", ".m", ".zig", ".go")
_BUILDS_NATIVE_CODE = rb"ext[_-]modules|Extension\b|cythonize|cffi_modules|mypyc|rust[_-]ext|build_ext|cmake"
_NOT_THE_PRODUCT = re.compile(
    r"(^|[/.])(tests?|examples?|samples|bench\w*|docs?|third[_-]?party|vendor|extern(al)?)[/.]", re.I
)


@dataclass(frozen=True)
class Cuda:
    switch: str | None
    """The CMake option that turns it on."""
    always: bool


@dataclass(frozen=True)
class Wrapper:
    project: str
    libraries: list[str]


class ProjectClues:
    def __init__(self, folder: Path, backend: str) -> None:
        self._folder, self._backend = folder, backend
        self._pyproject = read_toml(folder / "pyproject.toml")
        self._cibuildwheel: dict[str, Any] = lookup(self._pyproject, "tool", "cibuildwheel") or {}
        names = sorted(file.relative_to(folder).as_posix() for file in source_files(folder) if file.is_file())
        self._files = [name for name in names if not _NOT_THE_PRODUCT.search(name)]

    def _text(self, *suffixes: str, under: str = "") -> bytes:
        chosen = (name for name in self._files if name.endswith(suffixes) and name.startswith(under))
        return b"\n".join((self._folder / name).read_bytes() for name in chosen)

    def is_pure(self) -> bool:
        if self._backend in ("scikit-build-core", "meson-python", "maturin"):
            return False
        has_sources = any(name.lower().endswith(_NATIVE_SUFFIXES) for name in self._files)
        builds_them = re.search(_BUILDS_NATIVE_CODE, self._text("setup.py", "setup.cfg", "pyproject.toml"))
        return not builds_them if self._backend == "setuptools" else not (has_sources or builds_them)

    def import_name(self, distribution: str) -> str:
        """The project's top-level package or module, whose name need not be the distribution's."""
        plain = re.sub(r"[-.]+", "_", distribution).lower()
        for pattern in (r"(\w+)/__init__\.py", r"(?!setup|noxfile|conftest)(\w+)\.pyx?"):
            matches = (re.fullmatch(rf"(?:src/|python/|lib/)?{pattern}", name) for name in self._files)
            if names := [found[1] for found in matches if found]:
                close = get_close_matches(plain, names, 1, cutoff=0 if "__init__" in pattern else 0.5)
                return close[0] if close else plain
        return plain

    def _selected(self, python: str, platform: Platform) -> bool:
        def patterns(key: str, default: str) -> str:
            value = self._cibuildwheel.get(key, default)
            return value if isinstance(value, str) else " ".join(value)

        identifier = f"cp{python.replace('.', '')}-{platform.cibuildwheel_id}"
        return selector_matches(patterns("build", "*"), identifier) and not selector_matches(
            patterns("skip", ""), identifier
        )

    def pythons(self) -> list[str]:
        try:
            supported = SpecifierSet(str(lookup(self._pyproject, "project", "requires-python") or ""))
        except InvalidSpecifier:
            supported = SpecifierSet()
        usable = (python for python in _PYTHONS if f"{python}.99" in supported)
        selected = [python for python in usable if any(self._selected(python, p) for p in PLATFORMS.values())]
        return selected or [f"3.{sys.version_info.minor}"]

    def platforms(self) -> list[str]:
        def wanted(platform: Platform) -> bool:
            stated = lookup(self._cibuildwheel, platform.os, "archs") or self._cibuildwheel.get("archs") or []
            words = {
                ARCH_ALIASES.get(word.lower(), word.lower())
                for word in (stated.split() if isinstance(stated, str) else stated)
            }
            by_name = platform.arch in words or "universal2" in words or "all" in words
            automatic = not words or bool(words & {"auto", "auto64", "native"})
            named_musl = "musllinux" in str(self._cibuildwheel.get("build", ""))
            usual = platform.name in _USUAL_PLATFORMS or (platform.musl and named_musl)
            chosen = (by_name and (named_musl or not platform.musl)) or (automatic and usual)
            return chosen and any(self._selected(python, platform) for python in self.pythons())

        return [name for name, platform in PLATFORMS.items() if wanted(platform)] or list(_USUAL_PLATFORMS)

    def states_pythons(self) -> bool:
        return "cp3" in str(self._cibuildwheel.get("build", ""))

    def states_platforms(self) -> bool:
        tables = (self._cibuildwheel, *(self._cibuildwheel.get(system, {}) for system in ("linux", "windows", "macos")))
        return any("archs" in table for table in tables) or bool(
            re.search("linux|win|macos", str(self._cibuildwheel.get("build", "")))
        )

    def cuda(self) -> Cuda | None:
        cmake = re.sub(rb"#.*", b"", self._text("CMakeLists.txt", ".cmake"))
        if not (any(name.endswith(".cu") for name in self._files) or re.search(rb"\bCUDA(Toolkit)?\s*[ )]", cmake)):
            return None
        options = [name.decode() for name in re.findall(rb"(?i)\boption\s*\(\s*(\w*(?:CUDA|GPU)\w*)", cmake)]
        switch = min(options, key=lambda name: (not name.upper().endswith("CUDA"), len(name)), default=None)
        return Cuda(switch, switch is None and re.search(rb"(?i:\bproject)\s*\([^)]*\bCUDA\b", cmake) is not None)

    def wrapper(self) -> Wrapper | None:
        """The .NET library that calls native code."""
        for name in (name for name in self._files if name.endswith((".csproj", ".fsproj"))):
            code = self._text(".cs", ".fs", under=name[: name.rfind("/") + 1])
            imports = re.findall(rb"""(?:DllImport|LibraryImport)\s*\(\s*(?:@?"([^"]+)"|(?:\w+\.)*(\w+))""", code)
            constants = dict(re.findall(rb"""\b(\w+)\s*=\s*@?"([^"]+)\"""", code))
            libraries = sorted(
                {(literal or constants.get(constant, b"")).decode(errors="replace") for literal, constant in imports}
                - {""}
            )
            if libraries and not re.search(rb"<OutputType>\s*(Win)?Exe|Test\.Sdk", (self._folder / name).read_bytes()):
                return Wrapper(name, [re.sub(r"^lib|\.(dll|so|dylib)$", "", library) for library in libraries])
        return None
