"""What the builders that work on this machine have in common: the tools that they need, and running the backend."""

import os
from collections.abc import Mapping
from importlib.metadata import version as installed_version
from pathlib import Path

from shipway.builders import flags
from shipway.builders.backends.recipe import Recipe, Request, compiler_flags
from shipway.builders.backends.recipes import recipe_for
from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.errors import MissingToolError
from shipway.host import cache, interpreters, tools
from shipway.host.interpreters import Interpreter
from shipway.host.processes import Log
from shipway.host.virtual_environments import installed_versions
from shipway.pipeline.cells import Cell, PlatformWheelCell
from shipway.sources.staging import Sources

GET_EXTRA = "install shipway with its extra"
_CMAKE_COMPILERS = {
    "CC": "CMAKE_C_COMPILER",
    "CXX": "CMAKE_CXX_COMPILER",
    "FC": "CMAKE_Fortran_COMPILER",
    "CUDACXX": "CMAKE_CUDA_COMPILER",
}


def missing_python(cell: PlatformWheelCell) -> str | None:
    if interpreters.python_for(cell.python, cell.abi):
        return None
    return f"Python {cell.python} is missing: install it, with uv or pyenv for example"


def missing_toolkit(cell: PlatformWheelCell) -> str | None:
    if cell.accelerator == "cuda" and nvcc_of(cell) is None:
        return f'nvcc is missing: install the CUDA toolkit, or {GET_EXTRA} "cuda" or "all"'
    if cell.accelerator == "rocm" and tools.which("hipcc", "hipconfig") is None:
        return "hipcc is missing: install ROCm"
    return None


def python_of(cell: PlatformWheelCell) -> Interpreter:
    if (python := interpreters.python_for(cell.python, cell.abi)) is None:
        raise MissingToolError(f"Python {cell.python} is missing")
    return python


def python_for_pure(cell: Cell) -> Interpreter:
    """Any Python will do where the cell's own is missing."""
    return interpreters.python_for(cell.python, cell.abi) or interpreters.this_python()


def tool_variables(cell: Cell) -> dict[str, str]:
    """The environment in which a cell's programs are looked for. CMake's own settings win, as they do in CMake."""
    defined = {name.partition(":")[0]: value for name, value in cell.cmake.items()}
    by_cmake = {variable: defined[name] for variable, name in _CMAKE_COMPILERS.items() if name in defined}
    return {**os.environ, **cell.environment, **by_cmake}


def own_compilers(cell: Cell, sources: Sources) -> dict[str, str | None]:
    variables = tool_variables(cell)
    compilers = {"cc": tools.compiler("CC", variables), "c++": tools.compiler("CXX", variables)}
    if "FC" in variables or any(name.lower().endswith((".f", ".f90", ".f95")) for name in sources.hashes):
        compilers["fortran"] = tools.compiler("FC", variables)
    return compilers | {"ld": tools.which("ld", path=tools.search_path(variables))}


def programs_for(cell: PlatformWheelCell, sources: Sources, compilers: Mapping[str, str | None]) -> dict[str, str]:
    path = tools.search_path(tool_variables(cell))
    programs = {**compilers, "cmake": tools.which("cmake", path=path), "ninja": tools.which("ninja", path=path)}
    if cell.accelerator == "cuda":
        programs["nvcc"] = nvcc_of(cell)
    if any(name.endswith("Cargo.toml") for name in sources.hashes):
        programs["rustc"] = tools.which(tool_variables(cell).get("RUSTC", "rustc"), path=path)
    if cell.target.os == "macos":
        programs["dsymutil"] = tools.dsymutil()
    return {name: program for name, program in programs.items() if program}


def python_toolset(python: Interpreter, sources: Sources, log: Log) -> Toolset:
    """The interpreter, `build`, and the project's build requirements."""
    from shipway.builders.frontend import build_environment, static_requirements

    environment = build_environment(python, static_requirements(sources.root / sources.project), log)
    versions = {"python": python.full_version, **installed_versions(environment), "build": installed_version("build")}
    return Toolset(versions=versions)


def run_backend(job: Job[Cell], python: Interpreter, variables: Mapping[str, str], recipe: Recipe, kind: str) -> Path:
    """`kind` is wheel or sdist."""
    from shipway.builders.frontend import Frontend

    variables = flags.appended({**variables, **recipe.variables}, recipe.flags)
    job.note(recipe.notes)
    for name in sorted({"CFLAGS", "CXXFLAGS", "LDFLAGS"} & variables.keys()):
        job.log.write(f"{name}={variables[name]}")
    frontend = Frontend(job.project, python, job.log, variables, recipe.config_settings)
    built = frontend.build(kind, job.folder("built"))
    job.record_tools(installed_versions(frontend.environment))
    return built


def compile_wheel(
    job: Job[PlatformWheelCell], variables: Mapping[str, str], msvc: bool = False, cross_files: Path | None = None
) -> Path:
    request = Request(job.cell, job.release.configuration, msvc, str(job.work / "build"), cross_files)
    recipe = recipe_for(job.release.project.backend, request)
    if not msvc:
        # Symbols then name sources relative to the project, and the bytes do not depend on where they were built.
        # MinGW is often older than GCC 8, which brought the option that also covers __FILE__.
        option = "-fdebug-prefix-map" if request.on_windows else "-ffile-prefix-map"
        places = ((cache.root(), "shipway"), (job.work, ".."), (job.staged_root, "."))
        recipe = recipe.then(compiler_flags(*(f"{option}={old.as_posix()}={new}" for old, new in places)))
    return run_backend(job, python_of(job.cell), variables, recipe.then(nvcc_recipe(job.cell)), "wheel")


def nvcc_of(cell: Cell) -> str | None:
    return tools.nvcc(tool_variables(cell)) if cell.accelerator == "cuda" else None


def nvcc_recipe(cell: PlatformWheelCell) -> Recipe:
    nvcc = nvcc_of(cell)
    # CMake would take backslashes for escapes.
    return Recipe(variables={"CUDACXX": Path(nvcc).as_posix()} if nvcc else {})
