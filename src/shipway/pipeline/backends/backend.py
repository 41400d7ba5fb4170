"""What shipway has to know about a build backend."""

from typing import Protocol

from shipway.pipeline.project_files import ProjectFiles
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class Backend(Protocol):
    modules: tuple[str, ...]
    """The values of `build-backend` that mean this backend."""
    folder: str = "."
    """Where the pyproject.toml to build lies, relative to the project."""
    builds_for_python: bool = True
    """False if the code is no Python package, and needs neither Python's headers nor the build requirements."""
    cross_compiles: bool = False
    """Whether the cross builder can drive it."""
    cross_compiles_on_windows: bool = False
    finds_msvc: bool = True
    """False if it has to be started in MSVC's environment."""
    takes_cmake_defines: bool = False
    """False if the pipeline's `cmake` can reach CMake only through CMAKE_ARGS."""
    packs_only_commits: bool = False
    """Whether its sdist holds only what git has committed."""
    compiles_rust: bool = False
    reads_only_cc: bool = False
    """A compiler cache has to be put into CC and CXX themselves."""

    def abi(self, files: ProjectFiles) -> str:
        """Return cpython, abi3 or none, as the project's static settings say."""
        return "none"

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return what the backend needs beyond the variables that any compiler reads."""

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        """Pick the backend's own part from a whole recipe, for a plan to show under the tool that reads it."""
        return {}
