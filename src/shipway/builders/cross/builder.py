"""What the cross builder can build, and how."""

import re
import sys
from dataclasses import replace
from pathlib import Path

from shipway.builders import local
from shipway.builders.builder import Builder
from shipway.builders.job import BuildRequest
from shipway.host import tools
from shipway.pipeline import pythons, pytorch
from shipway.pipeline.backends import BACKENDS, backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.building import backend_of
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.project import lookup, read_toml
from shipway.pipeline.spec import BuildSpec, Toolchain
from shipway.toolkits.registry import toolkit_for


class CrossBuilder(Builder):
    for_rehearsals = True
    cross_compiles = True

    def obstacle(self, cell: Cell, pipeline: Pipeline, named: bool) -> str | None:
        if cell.target.is_a_guest:
            return f"only cibuildwheel builds for {cell.platform}. Outside CI, name it with --builder"
        name = backend_of(cell, pipeline.release)
        elsewhere = f"Build this cell on {cell.platform}"
        backend = backend_named(name)
        if not backend.cross_compiles:
            able = ", ".join(other for other, known in BACKENDS.items() if known.cross_compiles)
            return f"the cross builder compiles C and C++ through {able}, not {name}. {elsewhere}"
        build_files = _main_build_files(cell, pipeline)
        if pipeline.release.built_against(cell.variant) or pytorch.BUILDS_AN_EXTENSION.search(build_files):
            return (
                f"this project imports and links a dependency as it builds, which a cross build cannot do. {elsewhere}"
            )
        if beyond := _beyond_zig(build_files):
            return f"the cross builder only compiles C and C++, and this project {beyond}. {elsewhere}"
        if cell.target.arch == "universal2":
            return f"the cross builder builds for one processor at a time. {elsewhere}"
        if not pythons.is_cpython(cell.python or "3"):
            return f"the cross builder builds only for CPython. {elsewhere}"
        if cause := toolkit_for(cell.accelerator).cross_obstacle(cell, build_files):
            return f"{cause}. {elsewhere}"
        if sys.platform == "win32" and not backend.cross_compiles_on_windows:
            return f"on Windows, {name} only drives MSVC. {elsewhere}"
        if tools.zig() is None:
            return 'zig is missing: install shipway with its extra "cross" or "all"'
        return local.missing_tool(cell)

    def with_own_settings(self, spec: BuildSpec, request: BuildRequest) -> BuildSpec:
        # zig's target names the oldest macOS, whatever the environment says.
        return replace(spec, deployment_target=spec.cell.target.oldest_macos)

    def toolchain(self, spec: BuildSpec, request: BuildRequest) -> Toolchain:
        from shipway.builders.cross.toolchain import zig_toolchain

        return zig_toolchain(spec, request)


def _main_build_files(cell: Cell, pipeline: Pipeline) -> bytes:
    project = pipeline.project_folder
    dotnet = pipeline.release.settings.dotnet
    if cell.traits.reads_dotnet and dotnet:
        files = [project / dotnet.cmake / "CMakeLists.txt"] if dotnet.cmake else []
    else:
        stated = lookup(read_toml(project / "pyproject.toml"), "tool", "scikit-build", "cmake", "source-dir")
        cmake = Path(cell.config_settings.get("cmake.source-dir") or str(stated or "."), "CMakeLists.txt")
        files = [project / name for name in (cmake, "meson.build", "setup.py", "pyproject.toml")]
    return re.sub(rb"#.*", b"", b"\n".join(file.read_bytes() for file in files if file.is_file()))


def _beyond_zig(text: bytes) -> str | None:
    """Return a phrase such as "has Fortran" if these build files need what a zig cross build cannot do, or None.

    That is Fortran, Rust, or running a program that was built for the target.
    """
    declared = rb"(?i:\b(?:project|enable_language|add_languages)\s*\()(?:[^)]*[\s,\[])?'?%s'?[\s,)\]]"
    signs = {"has Fortran": declared % rb"(?:Fortran|fortran(?='))", "has Rust": rb"setuptools[-_]rust"}
    if b"CMAKE_CROSSCOMPILING" not in text:
        signs["runs what it builds"] = rb"(?i)\b(nanobind_add_stub|try_run|check_(c_|cxx_)?source_runs)\s*\("
    return next((what for what, sign in signs.items() if re.search(sign, text)), None)
