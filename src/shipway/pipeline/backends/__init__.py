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
    """A project may name any backend. Its packages are built as they come, with a note."""

    def __init__(self, name: str) -> None:
        self.modules = (name,)

    def abi(self, files: ProjectFiles) -> str:
        return limited_api(files)

    def recipe(self, spec: BuildSpec) -> Recipe:
        note = f"shipway cannot set the configuration for the backend {self.modules[0]}, so the gate decides"
        return Recipe(notes=(note,))


def backend_named(name: str) -> Backend:
    return BACKENDS.get(name) or _Unregistered(name)
