"""Carry a cell's configuration into its build backend. A backend is one module with a function `configure`."""

from importlib import import_module

from shipway.build.backends.recipe import Recipe, Request
from shipway.pipeline.platforms import PLATFORMS

KNOWN = ("scikit-build-core", "setuptools", "meson-python", "maturin")


def recipe_for(backend: str, request: Request) -> Recipe:
    recipe = Recipe({key: [value] for key, value in request.cell.config_settings.items()})
    if request.cell.platform is None:
        return recipe
    _configure_compilers(recipe, request)
    if backend in KNOWN:
        import_module(f"{__name__}.{backend.replace('-', '_')}").configure(recipe, request)
    else:
        recipe.notes.append(f"shipway cannot set the configuration for the backend {backend}, so the gate decides")
    if backend != "scikit-build-core":
        # The convention by which build scripts pass arguments on to CMake.
        recipe.add("CMAKE_ARGS", *(f"-D{name}={value}" for name, value in request.cell.cmake.items()))
    return recipe


def _configure_compilers(recipe: Recipe, request: Request) -> None:
    """Any backend can start make, CMake or nvcc for a bundled library."""
    configuration, cell = request.configuration, request.cell
    recipe.variables["CMAKE_BUILD_TYPE"] = configuration.name
    if not request.msvc:
        recipe.add("CFLAGS", *configuration.gcc)
        recipe.add("CXXFLAGS", *configuration.gcc)
    if PLATFORMS[str(cell.platform)].os == "linux":
        recipe.add("LDFLAGS", "-Wl,--build-id=sha1")
    elif request.on_windows and not request.msvc:
        # It ties MinGW's DWARF to the binary that it is split from.
        recipe.add("LDFLAGS", "-Wl,--build-id")
    if cell.accelerator == "cuda":
        if request.on_windows and "CMAKE_GENERATOR" not in cell.environment:
            # The Visual Studio generator ignores CUDACXX, and needs a toolkit that is integrated into Visual Studio.
            recipe.variables |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_GENERATOR_PLATFORM": ""}
        recipe.add("NVCC_APPEND_FLAGS", *configuration.nvcc)
        if cell.architectures:
            recipe.variables["CUDAARCHS"] = ";".join(cell.architectures)
