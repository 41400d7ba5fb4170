"""Which programs a cell names."""

import os

from shipway.pipeline.cells import Cell

_CMAKE_COMPILERS = {
    "CC": "CMAKE_C_COMPILER",
    "CXX": "CMAKE_CXX_COMPILER",
    "FC": "CMAKE_Fortran_COMPILER",
    "CUDACXX": "CMAKE_CUDA_COMPILER",
}


def tool_variables(cell: Cell) -> dict[str, str]:
    """The environment in which a cell's programs are looked for. CMake's own settings win, as they do in CMake."""
    defined = {name.partition(":")[0]: value for name, value in cell.cmake.items()}
    by_cmake = {variable: defined[name] for variable, name in _CMAKE_COMPILERS.items() if name in defined}
    return {**os.environ, **cell.environment, **by_cmake}
