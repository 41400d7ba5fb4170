"""What the builders that work on this machine have in common: the tools that they need, and running the backend."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version as installed_version
from pathlib import Path

from shipway.builders import compiler_cache, cuda, prefix
from shipway.builders.backends.recipe import Recipe, Request, applied, compiler_flags
from shipway.builders.backends.recipes import backend_named, recipe_for
from shipway.builders.builder import Toolset
from shipway.builders.job import Job
from shipway.builders.tool_variables import tool_variables
from shipway.errors import MissingToolError
from shipway.host import cache, interpreters, tools
from shipway.host.interpreters import Interpreter
from shipway.host.processes import Log
from shipway.host.virtual_environments import installed_versions
from shipway.pipeline.cells import Cell, PlatformWheelCell
from shipway.pipeline.project import lookup, read_toml
from shipway.sources.staging import Sources

GET_EXTRA = "install shipway with its extra"


def missing_python(cell: PlatformWheelCell) -> str | None:
    if interpreters.python_for(cell.python, cell.abi):
        return None
    return f"Python {cell.python} is missing: install it, with uv or pyenv for example"


def missing_toolkit(cell: PlatformWheelCell) -> str | None:
    if cell.accelerator == "cuda":
        return cuda.obstacle(cell)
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


def own_compilers(cell: Cell, sources: Sources) -> dict[str, str | None]:
    variables = tool_variables(cell)
    compilers = {"cc": tools.compiler("CC", variables), "c++": tools.compiler("CXX", variables)}
    if "FC" in variables or any(name.lower().endswith((".f", ".f90", ".f95")) for name in sources.hashes):
        compilers["fortran"] = tools.compiler("FC", variables)
    return compilers | {"ld": tools.which("ld", path=tools.search_path(variables))}


def programs_for(
    cell: PlatformWheelCell, sources: Sources, compilers: Mapping[str, str | None], log: Log
) -> dict[str, str]:
    path = tools.search_path(tool_variables(cell))
    programs = {**compilers, "cmake": tools.which("cmake", path=path), "ninja": tools.which("ninja", path=path)}
    if cell.accelerator == "cuda":
        programs["nvcc"] = cuda.nvcc_for(cell, sources, log)
    if any(name.endswith("Cargo.toml") for name in sources.hashes):
        programs["rustc"] = tools.which(tool_variables(cell).get("RUSTC", "rustc"), path=path)
    if cell.target.os == "macos":
        programs["dsymutil"] = tools.dsymutil()
    return {name: program for name, program in programs.items() if program}


def python_toolset(python: Interpreter, cell: Cell, sources: Sources, log: Log) -> Toolset:
    """The interpreter, `build`, and the project's build requirements."""
    from shipway.builders.frontend import Requirements

    environment = Requirements(python, cell, sources, log).environment(())
    versions = {"python": python.full_version, **installed_versions(environment), "build": installed_version("build")}
    return Toolset(versions=versions)


def run_backend(job: Job[Cell], python: Interpreter, variables: Mapping[str, str], recipe: Recipe, kind: str) -> Path:
    """`kind` is wheel or sdist."""
    from shipway.builders.frontend import Frontend

    variables = applied(recipe, variables)
    job.note(recipe.notes)
    for name in sorted({"CFLAGS", "CXXFLAGS", "LDFLAGS"} & variables.keys()):
        job.log.write(f"{name}={variables[name]}")
    frontend = Frontend(job, python, variables, recipe.config_settings)
    built = frontend.build(kind, job.folder("built"))
    job.record_tools(installed_versions(frontend.environment))
    return built


def toolchain_recipe(job: Job[PlatformWheelCell], request: Request) -> Recipe:
    recipe = cuda.recipe(job.cell, job.sources, job.log)
    if request.msvc:
        return recipe
    # Symbols then name sources relative to the project, and the bytes do not depend on where they were built.
    # MinGW is often older than GCC 8, which brought the option that also covers __FILE__.
    option = "-fdebug-prefix-map" if request.on_windows else "-ffile-prefix-map"
    places = ((cache.root(), "shipway"), (job.work, ".."), (job.staged_root, "."))
    return recipe.then(compiler_flags(*(f"{option}={old.as_posix()}={new}" for old, new in places)))


def compile_wheel(
    job: Job[PlatformWheelCell], variables: Mapping[str, str], msvc: bool = False, cross_files: Path | None = None
) -> Path:
    request, backend = (
        Request(job.cell, job.release.configuration, msvc, str(job.work / "build"), cross_files),
        job.backend,
    )
    recipe = recipe_for(backend, request).then(toolchain_recipe(job, request))
    recipe = recipe.then(prefix.for_building(job.prefix, request))
    if cross_files is None:
        recipe = recipe.then(prefix.for_running(job.prefix, job.cell.target.os))
    wraps_compilers = backend_named(backend).reads_only_cc and not msvc
    recipe = recipe.then(compiler_cache.for_this_machine(job, variables, wraps_compilers))
    job.note(_ignored_commands(job))
    return run_backend(job, python_of(job.cell), variables, recipe, "wheel")


def _ignored_commands(job: Job[PlatformWheelCell]) -> Iterator[str]:
    own = lookup(read_toml(job.backend_folder / "pyproject.toml"), "tool", "cibuildwheel")
    for key in ("before-all", "before-build"):
        if lookup(own, key) or lookup(own, job.cell.target.os, key):
            yield (
                f"the {job.builder} builder does not run cibuildwheel's {key}, so this wheel can differ from the real "
                'one. Steps under "before" run under every builder'
            )
