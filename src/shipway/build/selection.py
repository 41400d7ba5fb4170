"""Which builder each cell gets on this machine, or what stands in its way."""

import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec

from shipway.build import tools
from shipway.build.cibuildwheel_pythons import why_not_built
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Cell, Plan
from shipway.pipeline.platforms import OS_TITLES, PLATFORMS, Platform, host_platform

_CROSS_BACKENDS = ("scikit-build-core", "setuptools", "meson-python")
_EXTRA = "install shipway with its extra"


@dataclass(frozen=True)
class Choice:
    builder: str | None
    obstacle: str | None = None


class Machine:
    def __init__(self, pipeline: Pipeline, builder: str | None = None) -> None:
        """`builder` overrides the pipeline's."""
        self._pipeline, self._builder, self._host = pipeline, builder, host_platform()

    def choose_all(self, plan: Plan) -> dict[str, Choice]:
        # The search for an absent Python starts every other one, so the searches run side by side.
        with ThreadPoolExecutor() as pool:
            for python, abi in {(cell.python, cell.abi) for cell in plan.cells}:
                pool.submit(tools.python_for, python, abi)
        choices: dict[str, Choice] = {}
        known: dict[tuple[object, ...], Choice] = {}
        for cell in plan.cells:
            kind = (
                cell.kind,
                cell.platform,
                cell.python,
                cell.abi,
                cell.accelerator,
                cell.requested_builder,
                cell.needs,
            )
            if blocked := [needed for needed in cell.needs if choices[needed].builder is None]:
                known[kind] = Choice(None, f"it is made from {', '.join(blocked)}")
            elif kind not in known:
                known[kind] = self.choose(cell)
            choices[cell.id] = known[kind]
        return choices

    def choose(self, cell: Cell) -> Choice:
        if cell.needs:
            return Choice("nuget")
        if cell.kind == "nuget":
            return Choice("dotnet") if tools.can_get_dotnet() else Choice(None, tools.NO_DOTNET)
        if cell.platform is None:
            return Choice("host")
        platform, requested = PLATFORMS[cell.platform], self._builder or cell.requested_builder
        checks = {"cibuildwheel": self._cibuildwheel, "host": self._on_host, "cross": self._cross}
        obstacles = {}
        for builder in checks if requested == "auto" else [requested]:
            if (obstacle := checks[builder](cell, platform, requested != "auto")) is None:
                return Choice(builder)
            obstacles[builder] = obstacle
        # The builder that came nearest says most about what to install.
        nearest = requested if requested != "auto" else "host" if platform == self._host else "cross"
        return Choice(None, obstacles[nearest])

    def _cibuildwheel(self, cell: Cell, platform: Platform, named: bool) -> str | None:
        if platform.os == "linux":
            if not named and (self._host is None or platform.arch != self._host.arch or self._host.os == "windows"):
                return "it would need emulation"
            if not tools.container_engine():
                return "cibuildwheel needs a running Docker or Podman for Linux wheels"
            return why_not_built(cell)
        if self._host is None or platform.os != self._host.os:
            return f"cibuildwheel builds {OS_TITLES[platform.os]} wheels only on {OS_TITLES[platform.os]}"
        if not named and not os.environ.get("CI"):
            return "cibuildwheel installs Pythons, so outside CI it has to be named"
        return why_not_built(cell) or self._toolkit(cell)

    def _on_host(self, cell: Cell, platform: Platform, named: bool) -> str | None:
        if platform != self._host:
            return f"the host builder builds only this machine's platform, not {platform.name}"
        if not tools.compiler():
            return "no C compiler was found: install gcc, clang or the Visual Studio build tools, or set CC"
        if self._pipeline.release.project.backend == "maturin" and not tools.which("cargo"):
            return "cargo is missing: install Rust"
        return self._interpreter(cell) or self._toolkit(cell)

    def _cross(self, cell: Cell, platform: Platform, named: bool) -> str | None:
        backend = self._pipeline.release.project.backend
        elsewhere = f"Build this cell on {platform.name}"
        if backend not in _CROSS_BACKENDS:
            return (
                f"the cross builder compiles C and C++ through {', '.join(_CROSS_BACKENDS)}, not {backend}. {elsewhere}"
            )
        if beyond := self._beyond_cross(cell):
            return f"the cross builder only compiles C and C++, and this project {beyond}. {elsewhere}"
        if cell.accelerator not in (None, "cuda"):
            return f"the cross builder has no SDK for {cell.accelerator}. {elsewhere}"
        if sys.platform == "win32" and backend != "scikit-build-core":
            return f"on Windows, {backend} only drives MSVC. {elsewhere}"
        if tools.zig() is None or find_spec("abi3info") is None:
            return f'zig is missing: {_EXTRA} "cross" or "all"'
        return self._interpreter(cell) or self._toolkit(cell)

    def _interpreter(self, cell: Cell) -> str | None:
        found = tools.python_for(cell.python, cell.abi)
        return None if found else f"Python {cell.python} is missing: install it, with uv or pyenv for example"

    def _toolkit(self, cell: Cell) -> str | None:
        if cell.accelerator == "cuda" and tools.nvcc() is None:
            return f'nvcc is missing: install the CUDA toolkit, or {_EXTRA} "cuda" or "all"'
        if cell.accelerator == "rocm" and tools.which("hipcc", "hipconfig") is None:
            return "hipcc is missing: install ROCm"
        return None

    @cached_property
    def _build_files(self) -> bytes:
        """The project's main build files, without comments."""
        names = ("CMakeLists.txt", "meson.build", "setup.py", "pyproject.toml")
        files = (self._pipeline.project_folder / name for name in names)
        return re.sub(rb"#.*", b"", b"\n".join(file.read_bytes() for file in files if file.is_file()))

    def _beyond_cross(self, cell: Cell) -> str | None:
        """Something in the project that zig cannot build, or that would have to run on the target."""
        declared = rb"(?i:\b(?:project|enable_language|add_languages)\s*\()(?:[^)]*[\s,\[])?'?%s'?[\s,)\]]"
        signs = {"has Fortran": declared % rb"(?:Fortran|fortran(?='))", "has Rust": rb"setuptools[-_]rust"}
        if cell.accelerator == "cuda":
            signs["compiles host code with nvcc"] = declared % rb"(?:CUDA|cuda(?='))" + rb"|CUDAExtension"
        if b"CMAKE_CROSSCOMPILING" not in self._build_files:
            signs["runs what it builds"] = rb"(?i)\b(nanobind_add_stub|try_run|check_(c_|cxx_)?source_runs)\s*\("
        return next((what for what, sign in signs.items() if re.search(sign, self._build_files)), None)
