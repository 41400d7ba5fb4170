"""A cell's whole recipe: what any compiler reads, and what its backend adds."""

from dataclasses import replace

from shipway.builders.backends.backend import Backend
from shipway.builders.backends.recipe import Recipe, Request, compiler_flags
from shipway.builders.job import backend_of
from shipway.pipeline.cells import Cell, PlatformWheelCell
from shipway.pipeline.loading import Release
from shipway.pipeline.project import ProjectFiles, limited_api
from shipway.registries import BACKENDS


class _Unregistered(Backend):
    """A project may name any backend. Its packages are built as they come, with a note."""

    def __init__(self, name: str) -> None:
        self.modules = (name,)

    def abi(self, files: ProjectFiles) -> str:
        return limited_api(files)

    def recipe(self, request: Request) -> Recipe:
        note = f"shipway cannot set the configuration for the backend {self.modules[0]}, so the gate decides"
        return Recipe(notes=(note,))


def backend_named(name: str) -> Backend:
    return BACKENDS.get(name) if name in BACKENDS.names else _Unregistered(name)


def stated_settings(cell: Cell) -> Recipe:
    return Recipe({key: [value] for key, value in cell.config_settings.items()})


def recipe_for(backend_name: str, request: Request) -> Recipe:
    backend = backend_named(backend_name)
    recipe = stated_settings(request.cell).then(for_any_compiler(request)).then(backend.recipe(request))
    if backend.takes_cmake_defines:
        return recipe
    # The convention by which build scripts pass arguments on to CMake.
    defines = [f"-D{name}={value}" for name, value in request.cell.cmake.items()]
    return recipe.then(Recipe(flags={"CMAKE_ARGS": defines}))


def for_any_compiler(request: Request) -> Recipe:
    """Any backend can start make, CMake or nvcc for a bundled library."""
    configuration, cell = request.configuration, request.cell
    variables, flags = {"CMAKE_BUILD_TYPE": configuration.name}, {}
    if cell.target.os == "linux":
        flags["LDFLAGS"] = ["-Wl,--build-id=sha1"]
    elif request.on_windows and not request.msvc:
        # It ties MinGW's DWARF to the binary that it is split from.
        flags["LDFLAGS"] = ["-Wl,--build-id"]
    if cell.accelerator == "cuda":
        flags["NVCC_APPEND_FLAGS"] = list(configuration.nvcc)
        if cell.architectures:
            variables["CUDAARCHS"] = ";".join(cell.architectures)
        if request.on_windows and "CMAKE_GENERATOR" not in cell.environment:
            # The Visual Studio generator ignores CUDACXX, and needs a toolkit that is integrated into Visual Studio.
            variables |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_GENERATOR_PLATFORM": ""}
    recipe = Recipe(variables=variables, flags=flags)
    return recipe if request.msvc else recipe.then(compiler_flags(*configuration.gcc))


def shown_flags(release: Release, cell: PlatformWheelCell) -> dict[str, list[str]]:
    """The cell's recipes, by the tool that reads each part. On Windows there is one for MSVC and one for others."""
    backend = backend_of(release, cell)
    request = Request(cell, release.configuration, False, "build")
    recipe = recipe_for(backend, request)
    shown = {"cc": recipe.flags["CFLAGS"]}
    if cell.target.os == "windows":
        recipe = recipe_for(backend, replace(request, msvc=True))
        shown["msvc"] = recipe.flags.get("_CL_", [])
    if defines := recipe.flags.get("CMAKE_ARGS"):
        shown["cmake"] = [f"-DCMAKE_BUILD_TYPE={recipe.variables['CMAKE_BUILD_TYPE']}", *defines]
    shown |= backend_named(backend).shown_flags(recipe)
    if "NVCC_APPEND_FLAGS" in recipe.flags:
        shown["nvcc"] = recipe.flags["NVCC_APPEND_FLAGS"]
    return shown
