"""The scikit-build-core backend."""

import re

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.project import ProjectFiles, lookup
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

_DEFINE = "cmake.define."


class ScikitBuildCore(Backend):
    modules = ("scikit_build_core.build",)
    compiles = "always"
    cross_compiles = True
    cross_compiles_on_windows = True
    takes_cmake_defines = True

    def abi(self, files: ProjectFiles) -> str:
        """Return the ABI that the project's `wheel.py-api` implies. A Python older than that gets its own wheel."""
        api = str(lookup(files.pyproject, "tool", "scikit-build", "wheel", "py-api") or "")
        if api.startswith("cp3"):
            return f"{api}-abi3" if re.fullmatch(r"cp3(9|\d\d)", api) else "abi3"
        return "none" if api.startswith("py") else "cpython"

    def recipe(self, spec: BuildSpec) -> Recipe:
        # As variables, these outrank both the project's table and its config-settings.
        variables = {"SKBUILD_CMAKE_BUILD_TYPE": spec.configuration.name, "SKBUILD_BUILD_DIR": spec.build_folder}
        if spec.configuration.symbols or spec.toolchain.cross_files:
            variables["SKBUILD_INSTALL_STRIP"] = "false"
        if spec.toolchain.cross_files:
            variables["CMAKE_GENERATOR"] = "Ninja"
        return Recipe({_DEFINE + name: [value] for name, value in spec.cell.cmake.items()}, variables)

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        defines = {"CMAKE_BUILD_TYPE": recipe.variables["SKBUILD_CMAKE_BUILD_TYPE"]}
        for key, values in recipe.config_settings.items():
            if key.startswith(_DEFINE):
                defines[key.removeprefix(_DEFINE)] = values[-1]
        return {"cmake": [f"-D{name}={value}" for name, value in defines.items()]}
