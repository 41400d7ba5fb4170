"""The toolchains on this machine: its own compilers, its Pythons, the accelerator's toolkit and repeatable paths."""

import sys
from collections.abc import Mapping
from dataclasses import replace

from shipway.builders.job import BuildRequest
from shipway.child_environment import Role, child_environment, search_path
from shipway.errors import MissingToolError
from shipway.host import cache, interpreters, msvc, tools
from shipway.host.tools import tool_variables
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.project import lookup, read_toml
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.recipe import Recipe, compiler_flags
from shipway.pipeline.spec import BuildSpec, Toolchain
from shipway.toolkits.registry import toolkit_for
from shipway.toolkits.toolkit import LocalToolkit


def missing_tool(cell: Cell) -> str | None:
    """Return a message if this machine lacks the cell's Python or its accelerator's toolkit, or else None."""
    if interpreters.python_for(cell.python, cell.abi) is None:
        return f"Python {cell.python} is missing: install it, with uv or pyenv for example"
    return toolkit_for(cell.accelerator).obstacle(cell)


def python_of(cell: Cell) -> Interpreter | None:
    """Return the interpreter that runs the cell's backend, or None for a cell without a Python, such as the steps'."""
    if cell.python is None:
        return None
    if (python := interpreters.python_for(cell.python, cell.abi)) is None:
        raise MissingToolError(f"Python {cell.python} is missing")
    return python


def programs_for(request: BuildRequest, compilers: Mapping[str, str | None]) -> dict[str, str]:
    """Return the paths of the programs that can shape the cell's package, by name.

    These are the given compilers that were found, and build tools such as cmake and ninja.
    """
    variables = tool_variables(request.cell)
    path = search_path(variables)
    programs = {**compilers, "cmake": tools.which("cmake", path=path), "ninja": tools.which("ninja", path=path)}
    if any(name.endswith("Cargo.toml") for name in request.sources.hashes):
        programs["rustc"] = tools.which(variables.get("RUSTC", "rustc"), path=path)
    if request.cell.target.os == "macos":
        programs["dsymutil"] = tools.dsymutil()
    return {name: program for name, program in programs.items() if program}


def repeatable_paths(spec: BuildSpec, on_windows: bool) -> Recipe:
    """Return compiler flags that map the build's folders to relative paths.

    The output's bytes then do not depend on where they were built.
    """
    # MinGW is often older than GCC 8, which brought the option that also covers __FILE__.
    option = "-fdebug-prefix-map" if on_windows else "-ffile-prefix-map"
    places = ((cache.root(), "shipway"), (spec.work, ".."), (spec.staged_root, "."))
    return compiler_flags(*(f"{option}={old.as_posix()}={new}" for old, new in places))


def notes_on_cibuildwheel(spec: BuildSpec, request: BuildRequest) -> Recipe:
    """Return a recipe with a note for each of the project's cibuildwheel commands that this builder does not run."""
    folder = request.sources.root / spec.subfolder / backend_named(spec.backend).folder
    own = lookup(read_toml(folder / "pyproject.toml"), "tool", "cibuildwheel")
    notes = (
        f"the {spec.builder} builder does not run cibuildwheel's {key}, so this wheel can differ from the real "
        'one. Steps under "before" run under every builder'
        for key in ("before-all", "before-build")
        if lookup(own, key) or lookup(own, spec.cell.target.os, key)
    )
    return Recipe(notes=tuple(notes))


def shared_with_cibuildwheel(spec: BuildSpec, request: BuildRequest) -> Toolchain:
    """Return the part of the toolchain that cibuildwheel does not set up by itself."""
    toolkit = toolkit_for(spec.cell.accelerator).on_this_machine(request.cell, request.sources.files, request.log)
    with_msvc = spec.cell.target.os == "windows" and msvc.is_chosen(spec.variables)
    return Toolchain(
        variables=_developer_prompt(spec, request, toolkit) if with_msvc else {},
        recipe=toolkit.recipe,
        programs=programs_for(request, _compilers(request) | toolkit.programs),
        versions=msvc.versions(),
        msvc=with_msvc,
    )


def whole(spec: BuildSpec, request: BuildRequest) -> Toolchain:
    """Return the complete toolchain for a native build on this machine, for use outside cibuildwheel."""
    toolchain = shared_with_cibuildwheel(spec, request)
    system = spec.cell.target.os
    if system == "macos":
        toolchain = replace(toolchain, variables=for_macos(spec))
    if toolchain.msvc:
        return toolchain
    return replace(toolchain, recipe=toolchain.recipe.then(repeatable_paths(spec, system == "windows")))


def _compilers(request: BuildRequest) -> dict[str, str | None]:
    variables = tool_variables(request.cell)
    compilers = {"cc": tools.compiler("CC", variables), "c++": tools.compiler("CXX", variables)}
    if "FC" in variables or any(name.lower().endswith((".f", ".f90", ".f95")) for name in request.sources.hashes):
        compilers["fortran"] = tools.compiler("FC", variables)
    return compilers | {"ld": tools.which("ld", path=search_path(variables))}


def _developer_prompt(spec: BuildSpec, request: BuildRequest, toolkit: LocalToolkit) -> dict[str, str]:
    """Return the variables that Visual Studio's developer prompt sets, or none if the build finds MSVC by itself.

    setuptools, cargo and CMake's Visual Studio generator find it. Ninja, nvcc and Meson do not.
    """
    wants_ninja = "Ninja" in spec.variables.get("CMAKE_GENERATOR", "")
    if sys.platform != "win32" or not (toolkit.with_msvc or wants_ninja or not backend_named(spec.backend).finds_msvc):
        return {}
    takes_any = "allow-unsupported-compiler" in str([spec.variables, spec.cell.cmake])
    before = child_environment(Role.BUILD) | spec.variables
    after = msvc.activated(before, spec.cell.target, None if takes_any else toolkit.newest_msvc, request.log)
    if "VSCMD_ARG_TGT_ARCH" in after:
        # Runners also have MinGW on PATH, and setuptools would look for the newest toolset again.
        after = {"CC": "cl", "CXX": "cl", "DISTUTILS_USE_SDK": "1"} | after
        after = toolkit.with_msvc.applied_to(after) if toolkit.with_msvc else after
    return {name: value for name, value in after.items() if before.get(name) != value}


def for_macos(spec: BuildSpec) -> dict[str, str]:
    """Return ARCHFLAGS and _PYTHON_HOST_PLATFORM for the cell's processors, unless the pipeline sets ARCHFLAGS.

    A universal2 Python would otherwise build for both processors.
    """
    if "ARCHFLAGS" in spec.cell.environment:
        return {}
    arch = spec.cell.target.python_platform.rpartition("-")[2]
    arches = "-arch arm64 -arch x86_64" if arch == "universal2" else f"-arch {arch}"
    return {"ARCHFLAGS": arches, "_PYTHON_HOST_PLATFORM": f"macosx-{spec.deployment_target}-{arch}"}
