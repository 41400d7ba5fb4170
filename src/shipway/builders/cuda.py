"""The CUDA toolkit that builds a cell on this machine. A stated version is that version, or the cell is not built."""

import re
from pathlib import Path

from shipway.builders.backends.recipe import Recipe
from shipway.builders.tool_variables import tool_variables
from shipway.errors import MissingToolError
from shipway.host import cuda_toolkit, tools
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.runners import cuda_release
from shipway.sources.staging import Sources

_LIBRARIES = re.compile(rb"cublas|cufft|curand|cusolver|cusparse|nvrtc|nvjitlink|nvjpeg|cufile|\bnpp[a-z]*\b", re.I)
_BUILD_FILES = (
    ".cu",
    ".cuh",
    ".c",
    ".cc",
    ".cpp",
    ".h",
    ".hpp",
    ".cmake",
    "CMakeLists.txt",
    "meson.build",
    ".py",
    ".pyx",
)


def _named_by_the_pipeline(cell: Cell) -> bool:
    return "CUDACXX" in cell.environment or any(
        name.startswith("CMAKE_CUDA_COMPILER") and "_LAUNCHER" not in name for name in cell.cmake
    )


def obstacle(cell: Cell) -> str | None:
    usual = tools.nvcc(tool_variables(cell))
    if cell.cuda is None:
        return (
            None
            if usual
            else 'nvcc is missing: install the CUDA toolkit, or install shipway with its extra "cuda" or "all"'
        )
    if _named_by_the_pipeline(cell):
        fits = usual and cuda_toolkit.release_of(usual) == cuda_release(cell.cuda)
        return None if fits else f"the compiler that the pipeline names is not the nvcc of CUDA {cell.cuda}"
    if cuda_toolkit.installed(cell.cuda, tool_variables(cell)) or cuda_toolkit.can_fetch(cell.cuda):
        return None
    return f"CUDA {cell.cuda} is missing: install it, or micromamba, which fetches versions 12 and 13"


def uses_libraries(sources: Sources) -> bool:
    files = (sources.root / name for name in sources.hashes if name.endswith(_BUILD_FILES))
    return any(_LIBRARIES.search(file.read_bytes()) for file in files if file.is_file())


def nvcc_for(cell: Cell, sources: Sources, log: Log) -> str | None:
    """Fetches the toolkit, if need be."""
    if cell.accelerator != "cuda":
        return None
    if cause := obstacle(cell):
        raise MissingToolError(cause)
    if cell.cuda is None:
        return tools.nvcc(tool_variables(cell))
    if nvcc := cuda_toolkit.installed(cell.cuda, tool_variables(cell)):
        return nvcc
    home = cuda_toolkit.fetch(cell.cuda, log, with_libraries=uses_libraries(sources))
    return tools.which(str(home / "bin" / "nvcc"))


def recipe(cell: Cell, sources: Sources, log: Log) -> Recipe:
    if (nvcc := nvcc_for(cell, sources, log)) is None:
        return Recipe()
    # CMake would take backslashes for escapes.
    variables = {"CUDACXX": Path(nvcc).as_posix()}
    if cell.cuda is None:
        return Recipe(variables=variables)
    # Build scripts look in each of these, and another toolkit may be installed.
    home = Path(nvcc).resolve().parent.parent
    variables |= dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"), home.as_posix())
    host = {} if "CUDAHOSTCXX" in tool_variables(cell) else cuda_toolkit.variables_for(home, cell.cuda)
    if compiler := host.get("CUDAHOSTCXX"):
        return Recipe({}, variables | {"CUDAHOSTCXX": compiler}, {"NVCC_PREPEND_FLAGS": [f"-ccbin={compiler}"]})
    return Recipe(variables=variables)
