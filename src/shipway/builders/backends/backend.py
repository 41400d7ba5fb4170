"""What shipway has to know about a build backend."""

from typing import Protocol

from shipway.builders.backends.recipe import Recipe, Request
from shipway.pipeline.project import ProjectFiles


class Backend(Protocol):
    modules: tuple[str, ...]
    """Its values of `build-backend`."""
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
        """cpython, abi3 or none, as the project's static settings say."""

    def recipe(self, request: Request) -> Recipe:
        """What it needs beyond the variables that any compiler reads."""

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        """That part of a whole recipe, as a plan shows it: by the name of the tool that reads it."""
        return {}
