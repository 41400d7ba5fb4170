"""What shipway has to know about a build backend."""

from typing import Literal

from shipway.pipeline.project import ProjectFiles, limited_api
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec


class Backend:
    """A build backend: what it can do, and how a configuration is passed to it.

    This class itself stands for a backend that shipway does not know, whose packages are built as they come.
    """

    modules: tuple[str, ...] = ()
    """The values of `build-backend` that mean this backend."""
    folder: str = "."
    """The folder of the pyproject.toml to build, relative to the project."""
    builds_for_python: bool = True
    """Whether it builds a Python package. Other code needs neither Python's headers nor the build requirements."""
    cross_compiles: bool = False
    """Whether the cross builder can drive it."""
    cross_compiles_on_windows: bool = False
    """Whether the cross builder can also drive it when shipway runs on Windows."""
    finds_msvc: bool = True
    """Whether it finds MSVC by itself. If not, it has to be started in MSVC's environment."""
    takes_cmake_defines: bool = False
    """Whether it takes the pipeline's `cmake` variables itself. If not, they are passed in CMAKE_ARGS."""
    packs_only_commits: bool = False
    """Whether its sdist holds only what git has committed."""
    discovers_packages: bool = False
    """Whether it takes the project's top-level folders for packages, unless it is told which to pack."""
    compiles: Literal["always", "what is declared", "unknown"] = "unknown"
    """When it compiles native code, from which `init` tells a pure project."""
    needs_cross_file: bool = False
    """Whether MSVC builds for another processor only if the config settings give it a --cross-file."""
    compiles_rust: bool = False
    reads_only_cc: bool = False
    """Whether a compiler cache has to be put into CC and CXX themselves."""

    def abi(self, files: ProjectFiles) -> str:
        """Return the value of `abi`, such as cpython or abi3, that the project's static settings imply."""
        return limited_api(files)

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return the settings and variables that this backend needs, beyond those that any compiler reads."""
        note = f"shipway cannot set the configuration for the backend {spec.backend}, so the gate decides"
        return Recipe(notes=(note,))

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        """Return this backend's own flags from a whole recipe, by the tool that reads them, for a plan to show."""
        return {}
