"""The build backends, and how a cell's configuration reaches each one."""

from shipway.pipeline.backends.backend import Backend
from shipway.pipeline.backends.carrier import Cargo, CMake, OwnCommand
from shipway.pipeline.backends.maturin import Maturin
from shipway.pipeline.backends.meson_python import MesonPython
from shipway.pipeline.backends.scikit_build_core import ScikitBuildCore
from shipway.pipeline.backends.setuptools import Setuptools
from shipway.pipeline.backends.steps import Steps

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


def backend_named(name: str) -> Backend:
    return BACKENDS.get(name) or Backend()
