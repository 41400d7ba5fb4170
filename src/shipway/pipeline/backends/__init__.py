"""The build backends, and how a cell's configuration reaches each one."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.backends.cargo import Cargo
from shipway.pipeline.backends.cmake import CMake
from shipway.pipeline.backends.command import OwnCommand
from shipway.pipeline.backends.maturin import Maturin
from shipway.pipeline.backends.meson_python import MesonPython
from shipway.pipeline.backends.scikit_build_core import ScikitBuildCore
from shipway.pipeline.backends.setuptools import Setuptools
from shipway.pipeline.backends.steps import Steps
from shipway.pipeline.project_files import ProjectFiles, limited_api
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

BACKENDS: dict[str, Backend] = {
    "scikit-build-core": ScikitBuildCore(),
    "setuptools": Setuptools(),
    "meson-python": MesonPython(),
    "maturin": Maturin(),
    "cmake": CMake(),
    "cargo": Cargo(),
    "shipway-command": OwnCommand(),
    "shipway-steps": Steps(),
}


class _Unregistered(Backend):
    """A backend that shipway does not know. Its packages are built as they come, with a note."""

    def __init__(self, name: str) -> None:
        self.modules = (name,)

    def abi(self, files: ProjectFiles) -> str:
        """Return "abi3" if the project sets setuptools' py_limited_api, or else "cpython"."""
        return limited_api(files)

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return a recipe with only a note, which says that shipway cannot set this backend's configuration."""
        note = f"shipway cannot set the configuration for the backend {self.modules[0]}, so the gate decides"
        return Recipe(notes=(note,))


def backend_named(name: str) -> Backend:
    """Return the backend of this name, or a generic one if shipway does not know it."""
    return BACKENDS.get(name) or _Unregistered(name)
