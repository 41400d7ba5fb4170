"""What the toolchains on this machine have in common: the programs, the accelerator's toolkit and repeatable paths."""

from collections.abc import Mapping

from shipway.builders.job import BuildRequest
from shipway.child_environment import search_path
from shipway.errors import MissingToolError
from shipway.host import cache, interpreters, tools
from shipway.host.tool_variables import tool_variables
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.project_files import lookup, read_toml
from shipway.pipeline.pythons import Interpreter
from shipway.pipeline.recipe import Recipe, compiler_flags
from shipway.pipeline.spec import BuildSpec
from shipway.toolkits.registry import toolkit_for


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
