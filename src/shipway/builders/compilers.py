"""The environment in which any build script compiles for a cell's target and configuration."""

from collections.abc import Mapping
from pathlib import Path

from shipway.builders import compiler_cache, local, prefix
from shipway.builders.backends.recipe import Recipe, Request, applied, compiler_flags
from shipway.builders.backends.recipes import for_any_compiler
from shipway.builders.job import Job
from shipway.host import tools
from shipway.pipeline.cells import PlatformWheelCell


def for_scripts(
    job: Job[PlatformWheelCell], variables: Mapping[str, str], msvc: bool = False, cross_files: Path | None = None
) -> dict[str, str]:
    """`variables` already point at the builder's toolchain."""
    cell, configuration = job.cell, job.release.configuration
    request = Request(cell, configuration, msvc, str(job.work / "build"), cross_files)
    own = {"CMAKE_CONFIG_TYPE": configuration.name, "SHIPWAY_PLATFORM": cell.platform}
    if job.prefix:
        own["CMAKE_INSTALL_PREFIX"] = job.prefix.as_posix()
    if (msvc or cross_files) and tools.which("ninja") and "CMAKE_GENERATOR" not in cell.environment:
        own["CMAKE_GENERATOR"] = "Ninja"
    if cell.target.os == "macos" and cross_files is None:
        own["CMAKE_OSX_ARCHITECTURES"] = ";".join(variables.get("ARCHFLAGS", "").split()[1::2])
    recipe = for_any_compiler(request).then(Recipe(variables=own)).then(_flags(job, variables, request))
    recipe = recipe.then(prefix.for_building(job.prefix, request)).then(local.toolchain_recipe(job, request))
    if cross_files is None:
        recipe = recipe.then(prefix.for_running(job.prefix, cell.target.os))
    usual = {"CC": "cl", "CXX": "cl", "AR": "lib"} if msvc else {"CC": "cc", "CXX": "c++", "AR": "ar"}
    result = applied(recipe, {**usual, **variables})
    return applied(compiler_cache.for_this_machine(job, result, wraps_compilers=False), result)


def _msvc_probes(job: Job[PlatformWheelCell]) -> dict[str, str]:
    """CMake probes a compiler as Debug, whose /RTC1 cannot stand beside /O2."""
    file = job.folder("toolchain") / "probes.cmake"
    file.write_text("set(CMAKE_TRY_COMPILE_CONFIGURATION Release)\n", encoding="utf-8")
    return {"CMAKE_TOOLCHAIN_FILE": job.cell.environment.get("CMAKE_TOOLCHAIN_FILE", file.as_posix())}


def _flags(job: Job[PlatformWheelCell], variables: Mapping[str, str], request: Request) -> Recipe:
    configuration = job.release.configuration
    if request.msvc:
        level = ["/O2"] if configuration.optimized else []
        return compiler_flags("/MD", *level, *configuration.msvc).then(Recipe(variables=_msvc_probes(job)))
    if request.cell.target.os == "windows":
        return Recipe()
    # A static library ends up inside a shared one.
    return compiler_flags("-fPIC", *variables.get("ARCHFLAGS", "").split())
