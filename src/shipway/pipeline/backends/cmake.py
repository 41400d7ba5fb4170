"""Plain CMake, for libraries that no Python package holds. packages/libraries/carrier.py runs it."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class CMake(Backend):
    modules = ()
    folder = ".shipway-carrier"
    builds_for_python = False
    cross_compiles = True
    cross_compiles_on_windows = True
    finds_msvc = False

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return CMake's generator and build folder, and the definitions for the rpath and macOS architectures."""
        generator = spec.cell.environment.get("CMAKE_GENERATOR", "Ninja")
        variables = {"CMAKE_GENERATOR": generator, "SHIPWAY_BUILD_FOLDER": spec.build_folder}
        # The libraries end up side by side, whether or not the project installs them.
        defines = {"CMAKE_BUILD_WITH_INSTALL_RPATH": "ON"}
        if origin := {"linux": "$ORIGIN", "macos": "@loader_path"}.get(spec.cell.target.os):
            defines["CMAKE_INSTALL_RPATH"] = origin
        if spec.cell.target.os == "macos" and spec.toolchain.cross_files is None:
            arch = spec.cell.target.python_platform.rpartition("-")[2]
            defines["CMAKE_OSX_ARCHITECTURES"] = "arm64;x86_64" if arch == "universal2" else arch
        return Recipe({}, variables, {"CMAKE_ARGS": [f"-D{name}={value}" for name, value in defines.items()]})
