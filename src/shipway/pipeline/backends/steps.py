"""The steps before the backend. They can be any build script, so they get all that such a script may read."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe, compiler_flags
from shipway.pipeline.spec import BuildSpec

# CMake probes a compiler as Debug, whose /RTC1 cannot stand beside /O2.
_MSVC_PROBES = {"probes.cmake": "set(CMAKE_TRY_COMPILE_CONFIGURATION Release)\n"}


class Steps(Backend):
    """The stand-in backend for the pipeline's `before` commands."""

    builds_for_python = False
    finds_msvc = False
    takes_cmake_defines = True

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return the compilers, flags and CMake variables that the `before` commands get.

        They include the install prefix, so that the build finds what the commands install.
        """
        cell = spec.cell
        toolchain = spec.toolchain
        configuration = spec.configuration
        variables = {
            "CMAKE_CONFIG_TYPE": configuration.name,
            "CMAKE_INSTALL_PREFIX": spec.places["prefix"],
            "SHIPWAY_PLATFORM": cell.target.name,
        }
        has_own_generator = "CMAKE_GENERATOR" in cell.environment
        if (toolchain.msvc or toolchain.cross_files) and "ninja" in toolchain.programs and not has_own_generator:
            variables["CMAKE_GENERATOR"] = "Ninja"
        if toolchain.msvc:
            probes = (spec.work / "probes.cmake").as_posix()
            variables["CMAKE_TOOLCHAIN_FILE"] = cell.environment.get("CMAKE_TOOLCHAIN_FILE", probes)
            recipe = Recipe(variables=variables, compilers={"CC": "cl", "CXX": "cl", "AR": "lib"}, files=_MSVC_PROBES)
            level = ["/O2"] if configuration.optimized else []
            return recipe.then(compiler_flags("/MD", *level, *configuration.msvc))
        arches = []
        if cell.target.os == "macos" and not toolchain.cross_files:
            arches = spec.base_environment.get("ARCHFLAGS", "").split()
            variables["CMAKE_OSX_ARCHITECTURES"] = ";".join(arches[1::2])
        recipe = Recipe(variables=variables, compilers={"CC": "cc", "CXX": "c++", "AR": "ar"})
        # -fPIC is needed because a static library from the steps ends up inside a shared one.
        return recipe if cell.target.os == "windows" else recipe.then(compiler_flags("-fPIC", *arches))
