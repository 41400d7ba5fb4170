"""Plain CMake, for libraries that no Python package holds. packages/libraries/carrier.py runs it."""

from shipway.builders.backends.backend import Backend
from shipway.builders.backends.recipe import Recipe, Request
from shipway.pipeline.project import ProjectFiles


class CMake(Backend):
    modules = ()
    cross_compiles = True
    cross_compiles_on_windows = True
    finds_msvc = False

    def abi(self, files: ProjectFiles) -> str:
        return "none"

    def recipe(self, request: Request) -> Recipe:
        generator = request.cell.environment.get("CMAKE_GENERATOR", "Ninja")
        variables = {"CMAKE_GENERATOR": generator, "SHIPWAY_BUILD_FOLDER": request.build_folder}
        # The libraries end up side by side, whether or not the project installs them.
        defines = {"CMAKE_BUILD_WITH_INSTALL_RPATH": "ON"}
        if origin := {"linux": "$ORIGIN", "macos": "@loader_path"}.get(request.cell.target.os):
            defines["CMAKE_INSTALL_RPATH"] = origin
        if request.cell.target.os == "macos" and request.cross_files is None:
            arch = request.cell.target.python_platform.rpartition("-")[2]
            defines["CMAKE_OSX_ARCHITECTURES"] = "arm64;x86_64" if arch == "universal2" else arch
        return Recipe({}, variables, {"CMAKE_ARGS": [f"-D{name}={value}" for name, value in defines.items()]})


BACKEND = CMake()
