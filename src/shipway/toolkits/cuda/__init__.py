"""The CUDA toolkit that builds a cell. A cell that states a CUDA version is built with that version or not at all."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.host.processes import Log
from shipway.host.tools import tool_variables
from shipway.pipeline.accelerators.cuda import CUDA
from shipway.pipeline.cells import Cell
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.runners import Version
from shipway.pipeline.spec import Container, Toolchain
from shipway.toolkits.cuda import installations, releases
from shipway.toolkits.toolkit import CiJob, LocalToolkit, Toolkit

_LIBRARIES = re.compile(
    rb"cublas|cufft|curand|cusolver|cusparse|nvrtc|nvjitlink|nvjpeg|cufile|ATen/cuda|\bnpp[a-z]*\b", re.I
)
_BUILD_FILE = re.compile(r".*(\.(cuh?|cc?|cpp|h|hpp|cmake|pyx?)|CMakeLists\.txt|meson\.build)")
_HOST_CODE = re.compile(
    rb"(?i:\b(?:project|enable_language|add_languages)\s*\()(?:[^)]*[\s,\[])?'?(?:CUDA|cuda(?='))'?[\s,)\]]|CUDAExtension"
)


class CudaToolkit(Toolkit):
    gpu_probe = ("nvidia-smi", "-L")

    def obstacle(self, cell: Cell) -> str | None:
        usual = tools.nvcc(tool_variables(cell))
        if cell.cuda is None:
            advice = 'install the CUDA toolkit, or install shipway with its extra "cuda" or "all"'
            return None if usual else f"nvcc is missing: {advice}"
        if _pipeline_names_compiler(cell):
            fits = usual and usual == installations.installed(cell.cuda, tool_variables(cell))
            return None if fits else f"the compiler that the pipeline names is not the nvcc of CUDA {cell.cuda}"
        if installations.installed(cell.cuda, tool_variables(cell)) or installations.can_fetch(cell.cuda):
            return None
        if releases.find_release(cell.cuda) is None:
            return f"CUDA {cell.cuda} is missing, and {releases.why_unavailable(cell.cuda)}. Install it from NVIDIA"
        return f"CUDA {cell.cuda} is missing: install it, or unset SHIPWAY_NO_DOWNLOAD"

    def cross_obstacle(self, cell: Cell, build_files: bytes) -> str | None:
        cause = "the cross builder only compiles C and C++, and this project compiles host code with nvcc"
        return cause if _HOST_CODE.search(build_files) else None

    def on_this_machine(self, cell: Cell, sources: Iterable[Path], log: Log) -> LocalToolkit:
        if cause := self.obstacle(cell):
            raise MissingToolError(cause)
        nvcc = _find_or_fetch(cell, sources, log)
        # Without the flag, nvcc would set up MSVC's default toolset for itself.
        with_msvc = Recipe(
            flags={"NVCC_PREPEND_FLAGS": ["--use-local-env"]}, paths=installations.windows_search_paths(nvcc)
        )
        newest_msvc = self.newest_msvc(version) if (version := installations.release_of(nvcc)) else None
        return LocalToolkit({"nvcc": nvcc}, _recipe_for_nvcc(nvcc, cell), with_msvc, newest_msvc)

    def in_container(self, cell: Cell, usual_image: str, sources: Iterable[Path], log: Log) -> tuple[Container, Recipe]:
        if _has_own_image(cell, usual_image):
            return Container(usual_image), Recipe()
        return installations.with_toolkit(cell, usual_image, _libraries_named_in(sources), log)

    def version_for(self, cell: Cell, toolchain: Toolchain) -> str | None:
        """Return a build's CUDA version, as told by its nvcc, or else the pipeline, or else the image's name."""
        if (nvcc := toolchain.programs.get("nvcc")) and (release := installations.release_of(nvcc)):
            return release
        in_the_image = re.search(r"_cuda(\d+)_(\d+)", toolchain.container.image) if toolchain.container else None
        return cell.cuda or (f"{in_the_image[1]}.{in_the_image[2]}" if in_the_image else None)

    def newest_msvc(self, version: str) -> Version | None:
        return releases.nearest(version).newest_msvc

    def ci_version(self, cell: Cell) -> str:
        return cell.cuda or releases.DEFAULT_VERSION

    def ci_lack(self, cell: Cell, job: CiJob) -> str | None:
        if cell.platform in CUDA.on_request:
            return f'shipway fetches no CUDA for {cell.platform}. Install it in a step under "ci.before"'
        if not (cell.cuda and _is_fetched(cell, job)) or releases.find_release(cell.cuda):
            return None
        own = 'name an "image" that has it' if job.in_container else 'install it in a step under "ci.before"'
        return f'{releases.why_unavailable(cell.cuda)}. Use cuda: "{releases.nearest(cell.cuda).name}", or {own}'

    def ci_faults(self, cell: Cell, job: CiJob) -> Iterator[str]:
        if _is_fetched(cell, job):
            yield from releases.faults(self.ci_version(cell), cell.architectures)

    def hidden_from(self, environment: Mapping[str, str]) -> dict[str, str]:
        kept = {
            name: value for name, value in environment.items() if not re.fullmatch(r"CUDA_(PATH\w*|HOME|ROOT)", name)
        }
        for name in kept.keys() & {"PATH", "LD_LIBRARY_PATH"}:
            places = (place for place in kept[name].split(os.pathsep) if not any(Path(place).glob("*cudart*")))
            kept[name] = os.pathsep.join(places)
        return kept


def _is_fetched(cell: Cell, job: CiJob) -> bool:
    return job.sets_toolkit_up or (job.in_container and not _has_own_image(cell, job.own_settings))


def _has_own_image(cell: Cell, own_settings: str) -> bool:
    """Return whether the cell is built in a container image that the user chose, so that shipway adds no CUDA.

    An image that the pipeline names always counts. A CUDA image in the project's cibuildwheel settings (`own_settings`)
    counts unless the pipeline states a CUDA version.
    """
    return bool(cell.image) or ("cuda" in own_settings and not cell.cuda)


def _pipeline_names_compiler(cell: Cell) -> bool:
    return "CUDACXX" in cell.environment or any(
        name.startswith("CMAKE_CUDA_COMPILER") and "_LAUNCHER" not in name for name in cell.cmake
    )


def _libraries_named_in(sources: Iterable[Path]) -> set[str]:
    files = (file for file in sources if _BUILD_FILE.fullmatch(file.name))
    return {name.decode().lower() for file in files if file.is_file() for name in _LIBRARIES.findall(file.read_bytes())}


def _find_or_fetch(cell: Cell, sources: Iterable[Path], log: Log) -> str:
    if cell.cuda is None:
        return str(tools.nvcc(tool_variables(cell)))
    if nvcc := installations.installed(cell.cuda, tool_variables(cell)):
        return nvcc
    home = installations.fetch(cell.cuda, log, with_libraries=bool(_libraries_named_in(sources)))
    return str(tools.which(str(home / "bin" / "nvcc")))


def _recipe_for_nvcc(nvcc: str, cell: Cell) -> Recipe:
    # CMake would take backslashes for escapes.
    variables = {"CUDACXX": Path(nvcc).as_posix()}
    if cell.cuda is None:
        return Recipe(variables=variables)
    # Build scripts look in each of these, and another toolkit may be installed.
    home = Path(nvcc).resolve().parent.parent
    variables |= dict.fromkeys(("CUDA_PATH", "CUDA_HOME", "CUDAToolkit_ROOT"), home.as_posix())
    host = {} if "CUDAHOSTCXX" in tool_variables(cell) else installations.variables_for(home, cell.cuda)
    if compiler := host.get("CUDAHOSTCXX"):
        return Recipe({}, variables | {"CUDAHOSTCXX": compiler}, {"NVCC_PREPEND_FLAGS": [f"-ccbin={compiler}"]})
    return Recipe(variables=variables)
