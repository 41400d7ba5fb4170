"""Set this machine's own compilers up for a cell, under the host builder or cibuildwheel."""

import os
import sys
from collections.abc import Mapping

from shipway.builders.backends.recipes import backend_named
from shipway.builders.cuda import nvcc_for
from shipway.builders.job import Job
from shipway.host import cuda_toolkit, msvc
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import Platform


def set_up(job: Job[PlatformWheelCell], for_scripts: bool = False) -> tuple[dict[str, str], bool]:
    """The job's environment, and whether its compiler is MSVC."""
    variables, platform = job.environment(), job.cell.target
    if platform.os == "windows" and msvc.is_chosen(variables):
        return for_windows(job, variables, for_scripts), True
    return (for_macos(platform, variables, job.cell.environment) if platform.os == "macos" else variables), False


def for_windows(
    job: Job[PlatformWheelCell], environment: Mapping[str, str], for_scripts: bool = False
) -> dict[str, str]:
    """setuptools, cargo and CMake's Visual Studio generator find MSVC themselves. Ninja, nvcc and Meson do not."""
    nvcc = nvcc_for(job.cell, job.sources, job.log)
    backend = backend_named(job.backend)
    wants_ninja = "Ninja" in environment.get("CMAKE_GENERATOR", "")
    if sys.platform != "win32" or not (nvcc or wants_ninja or for_scripts or not backend.finds_msvc):
        return dict(environment)
    newest = cuda_toolkit.newest_msvc(nvcc) if nvcc else None
    if "allow-unsupported-compiler" in str([environment, job.cell.cmake]):
        newest = None
    result = msvc.activated(environment, job.cell.target, newest, job.folder("msvc"), job.log)
    if "VSCMD_ARG_TGT_ARCH" not in result:
        return result
    # Runners also have MinGW on PATH, and setuptools would look for the newest toolset again.
    result = {"CC": "cl", "CXX": "cl", "DISTUTILS_USE_SDK": "1"} | result
    if nvcc:
        for name, folders in cuda_toolkit.windows_search_paths(nvcc).items():
            result[name] = os.pathsep.join(filter(None, [result.get(name), *folders]))
        # Or nvcc would set up the default toolset for itself.
        result["NVCC_PREPEND_FLAGS"] = f"--use-local-env {result.get('NVCC_PREPEND_FLAGS', '')}".strip()
    return result


def for_macos(platform: Platform, environment: Mapping[str, str], stated: Mapping[str, str]) -> dict[str, str]:
    """A universal2 Python would build for both processors. `stated` is what the pipeline itself sets."""
    if "ARCHFLAGS" in stated:
        return dict(environment)
    _, floor, arch = platform.python_platform.split("-")
    target = environment.get("MACOSX_DEPLOYMENT_TARGET") or floor
    arches = "-arch arm64 -arch x86_64" if arch == "universal2" else f"-arch {arch}"
    own = {"ARCHFLAGS": arches, "_PYTHON_HOST_PLATFORM": f"macosx-{target}-{arch}"}
    return {**environment, **own, "MACOSX_DEPLOYMENT_TARGET": target}
