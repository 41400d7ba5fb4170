"""What the cross builder can build, and how."""

import re
import sys
from importlib.util import find_spec
from pathlib import Path

from shipway.builders import compilers, local
from shipway.builders.backends.recipes import backend_named
from shipway.builders.builder import Builder, RawWheel, Toolset
from shipway.builders.job import Job, backend_of
from shipway.host import tools
from shipway.host.processes import Log
from shipway.pipeline import pythons
from shipway.pipeline.cells import CarrierCell, PlatformWheelCell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.project import lookup, read_toml
from shipway.registries import BACKENDS
from shipway.sources.staging import Sources


class CrossBuilder(Builder):
    for_rehearsals = True

    def obstacle(self, cell: PlatformWheelCell, pipeline: Pipeline, named: bool) -> str | None:
        name, elsewhere = backend_of(pipeline.release, cell), f"Build this cell on {cell.platform}"
        backend = backend_named(name)
        if not backend.cross_compiles:
            able = ", ".join(other for other, known in BACKENDS.all().items() if known.cross_compiles)
            return f"the cross builder compiles C and C++ through {able}, not {name}. {elsewhere}"
        if beyond := _beyond_zig(cell, _main_build_files(cell, pipeline)):
            return f"the cross builder only compiles C and C++, and this project {beyond}. {elsewhere}"
        if cell.target.arch == "universal2" or pythons.is_pypy(cell.python):
            return f"the cross builder builds for one processor, and for CPython. {elsewhere}"
        if cell.accelerator not in (None, "cuda"):
            return f"the cross builder has no SDK for {cell.accelerator}. {elsewhere}"
        if sys.platform == "win32" and not backend.cross_compiles_on_windows:
            return f"on Windows, {name} only drives MSVC. {elsewhere}"
        if tools.zig() is None or find_spec("abi3info") is None:
            return f'zig is missing: {local.GET_EXTRA} "cross" or "all"'
        return local.missing_python(cell) or local.missing_toolkit(cell)

    def toolset(self, cell: PlatformWheelCell, sources: Sources, log: Log) -> Toolset:
        versions = local.python_toolset(local.python_of(cell), cell, sources, log).versions
        return Toolset(local.programs_for(cell, sources, {"zig": tools.zig()}, log), versions)

    def script_environment(self, job: Job[PlatformWheelCell]) -> dict[str, str]:
        from shipway.builders.cross import toolchain

        folder = job.folder("script-toolchain")
        return compilers.for_scripts(job, toolchain.set_up(job, None, folder), cross_files=folder)

    def build(self, job: Job[PlatformWheelCell]) -> RawWheel:
        from shipway.builders.cross import toolchain

        folder = job.folder("toolchain")
        python = None if isinstance(job.cell, CarrierCell) else local.python_of(job.cell)
        variables = toolchain.set_up(job, python, folder)
        return RawWheel(local.compile_wheel(job, variables, cross_files=folder), needs_retargeting=True)


def _main_build_files(cell: PlatformWheelCell, pipeline: Pipeline) -> list[Path]:
    project, dotnet = pipeline.project_folder, pipeline.release.settings.dotnet
    if isinstance(cell, CarrierCell) and dotnet:
        return [project / str(dotnet.cmake) / "CMakeLists.txt"]
    stated = lookup(read_toml(project / "pyproject.toml"), "tool", "scikit-build", "cmake", "source-dir")
    cmake = Path(cell.config_settings.get("cmake.source-dir") or str(stated or "."), "CMakeLists.txt")
    return [project / name for name in (cmake, "meson.build", "setup.py", "pyproject.toml")]


def _beyond_zig(cell: PlatformWheelCell, files: list[Path]) -> str | None:
    """Something in these that zig cannot build, or that would have to run on the target."""
    text = re.sub(rb"#.*", b"", b"\n".join(file.read_bytes() for file in files if file.is_file()))
    declared = rb"(?i:\b(?:project|enable_language|add_languages)\s*\()(?:[^)]*[\s,\[])?'?%s'?[\s,)\]]"
    signs = {"has Fortran": declared % rb"(?:Fortran|fortran(?='))", "has Rust": rb"setuptools[-_]rust"}
    if cell.accelerator == "cuda":
        signs["compiles host code with nvcc"] = declared % rb"(?:CUDA|cuda(?='))" + rb"|CUDAExtension"
    if b"CMAKE_CROSSCOMPILING" not in text:
        signs["runs what it builds"] = rb"(?i)\b(nanobind_add_stub|try_run|check_(c_|cxx_)?source_runs)\s*\("
    return next((what for what, sign in signs.items() if re.search(sign, text)), None)


BUILDER = CrossBuilder()
