"""The variables, such as CC, that choose a cell's compilers."""

import os

from shipway.pipeline.cells import Cell

_CMAKE_COMPILERS = {
    "CC": "CMAKE_C_COMPILER",
    "CXX": "CMAKE_CXX_COMPILER",
    "FC": "CMAKE_Fortran_COMPILER",
    "CUDACXX": "CMAKE_CUDA_COMPILER",
}


def tool_variables(cell: Cell) -> dict[str, str]:
    """Return the environment in which to look for a cell's compilers: the user's variables, then the cell's.

    CMake settings such as CMAKE_C_COMPILER replace CC and the like, as they do in CMake.
    """
    defined = {name.partition(":")[0]: value for name, value in cell.cmake.items()}
    by_cmake = {variable: defined[name] for variable, name in _CMAKE_COMPILERS.items() if name in defined}
    return {**os.environ, **cell.environment, **by_cmake}
