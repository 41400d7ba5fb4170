"""What an existing project's files say about the release that it needs."""

import re
import sys
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from shipway.adopt.cuda_switch import Switch, find_switch, find_switch_in_setup
from shipway.adopt.dotnet_clues import DotnetClues
from shipway.pipeline import pytorch
from shipway.pipeline.backends import backend_named
from shipway.pipeline.project import NO_PYTHON, PROJECT_FILES, has_python_package, lookup, read_toml, supported_pythons
from shipway.sources.history import tags_of, top_folder
from shipway.sources.listing import source_files

_PYTHONS = [f"3.{minor}" for minor in range(9, 15)]
USUAL_PLATFORMS = ("linux-x86_64", "linux-aarch64", "windows-x86_64", "macos-arm64", "macos-x86_64")
_NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f", ".f90", ".m", ".zig", ".go")
_BUILDS_NATIVE_CODE = rb"ext[_-]modules|Extension\b|cythonize|cffi_modules|mypyc|rust[_-]ext|build_ext|cmake"
_DEFINES_A_MODULE = re.compile(rb"(?:PyInit_|(?:PYBIND11|NB)_MODULE\(\s*)(\w+)")
_NOT_THE_PRODUCT = re.compile(
    r"(^|[/.])((unit)?tests?|sandbox|examples?|samples|bench\w*|docs?|third[_-]?party|vendor|extern(al)?)[/.]", re.I
)


@dataclass(frozen=True)
class CudaClue:
    """How a project builds its CUDA code: under a CMake switch, always, or in a way that was not found."""

    switch: Switch | None
    always: bool


class ProjectClues:
    """Guesses about how a project is built, made from its source files apart from tests, examples and vendored code."""

    def __init__(self, folder: Path, backend: str) -> None:
        self._folder = folder
        self._backend = backend
        names = sorted(file.relative_to(folder).as_posix() for file in source_files(folder) if file.is_file())
        self._files = [name for name in names if not _NOT_THE_PRODUCT.search(name)]
        self.dotnet = DotnetClues(folder, self._files, list(filter(_NOT_THE_PRODUCT.search, names)))

    def _text(self, *suffixes: str, under: str = "") -> bytes:
        """Return the joined contents of the project's files that end in one of `suffixes` and start with `under`."""
        chosen = (name for name in self._files if name.endswith(suffixes) and name.startswith(under))
        return b"\n".join((self._folder / name).read_bytes() for name in chosen)

    def is_pure(self) -> bool:
        compiles = backend_named(self._backend).compiles
        if compiles == "always" or self._backend == NO_PYTHON:
            return False
        has_sources = any(name.lower().endswith(_NATIVE_SUFFIXES) for name in self._files)
        builds_them = re.search(_BUILDS_NATIVE_CODE, self._text("setup.py", "setup.cfg", "pyproject.toml"))
        return not builds_them if compiles == "what is declared" else not (has_sources or builds_them)

    def python_folder(self) -> Path:
        """Return the subfolder that most likely has the Python package, or this folder if it has a .NET wrapper."""
        folders = (Path(name).parent for name in self._files if Path(name).name in PROJECT_FILES)
        found = (folder for folder in folders if not self.dotnet.wrapper and has_python_package(self._folder / folder))
        return self._folder / min(found, key=lambda f: ("py" not in f.as_posix().lower(), len(f.parts)), default="")

    def import_name(self, distribution: str) -> str:
        """Guess the name of the project's top-level package or module, which need not be the distribution's name."""
        plain = re.sub(r"\W+", "_", distribution).lower()
        pyproject = read_toml(self._folder / "pyproject.toml")
        crate = lookup(read_toml(self._folder / "Cargo.toml"), "lib", "name") if "maturin" in str(pyproject) else None
        if stated := lookup(pyproject, "project", "import-names") or lookup(
            pyproject, "tool", "maturin", "module-name"
        ):
            return re.split(r"[.;]", str(stated[0] if isinstance(stated, list) else stated))[0]
        for pattern in (r"(\w+)/__init__\.pyi?", r"(?!setup|noxfile|conftest)(\w+)\.py[xi]?"):
            matches = (re.fullmatch(rf"(?:src/|python/|lib/)?{pattern}", name) for name in self._files)
            if names := [found[1] for found in matches if found]:
                close = get_close_matches(plain, names, 1, cutoff=0 if "__init__" in pattern else 0.5)
                if close:
                    return close[0]
        modules = _DEFINES_A_MODULE.findall(self._text(".c", ".cc", ".cpp"))
        return str(crate or (modules[0].decode() if len(set(modules)) == 1 else plain))

    def pythons(self) -> list[str]:
        """Return the usual Python versions that the project supports or, if there are none, the running version."""
        supported = supported_pythons(self._folder)
        return [python for python in _PYTHONS if f"{python}.99" in supported] or [f"3.{sys.version_info.minor}"]

    def pure_switch(self) -> dict[str, str]:
        """Return the variable with which setup.py leaves its extensions out, and its value, if there is one."""
        names = re.findall(
            rb"""["'](\w*(?:(?:NO|DISABLE|WITHOUT)_(?:C_?)?(?:EXT|SPEEDUPS)|PURE)\w*)["']""", self._text("setup.py")
        )
        return {name.decode(): "1" for name in names[:1]}

    def may_use_the_stable_abi(self) -> bool:
        return b"py_limited_api" in self._text("setup.py")

    def cuda(self) -> CudaClue | None:
        cmake = re.sub(rb"#.*", b"", self._text("CMakeLists.txt", ".cmake"))
        if not (any(name.endswith(".cu") for name in self._files) or re.search(rb"\bCUDA(Toolkit)?\s*[ )]", cmake)):
            return None
        switch = find_switch(cmake.decode(errors="replace"))
        return CudaClue(switch, switch is None and re.search(rb"(?i:\bproject)\s*\([^)]*\bCUDA\b", cmake) is not None)

    def torch_extension(self) -> Switch | None:
        """Return the environment variables that switch a PyTorch extension's CUDA code, or None for other projects."""
        if not pytorch.BUILDS_AN_EXTENSION.search(self._text("setup.py", "CMakeLists.txt")):
            return None
        return find_switch_in_setup(self._text("setup.py").decode(errors="replace"))

    def tags(self) -> str | None:
        """Return the pattern of the newest git tag that ends in a version, such as "v*", or None if there is none."""
        tags = tags_of(self._folder, "--sort=-creatordate") if top_folder(self._folder) else []
        named = (re.fullmatch(r"([\w./-]*?)\d+(\.\d+)+([-.+]?[A-Za-z][\w.-]*)?", tag) for tag in tags)
        return next((f"{found[1]}*" for found in named if found), None)

    def cmake_folder(self) -> str | None:
        """Return the outermost folder whose CMakeLists.txt calls project(), or None if there is none."""
        lists = (name for name in self._files if name.rpartition("/")[2] == "CMakeLists.txt")
        starting = [name for name in lists if re.search(rb"(?i)\bproject\s*\(", (self._folder / name).read_bytes())]
        return Path(min(starting, key=len)).parent.as_posix() if starting else None
