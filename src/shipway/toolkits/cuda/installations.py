"""CUDA toolkits: fetch one from conda-forge, and fit the host compiler to it."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.host import cache, conda_forge, tools
from shipway.host.processes import Log, output_of
from shipway.toolkits.cuda.releases import find_release, version_of

_OLDEST_GCC = 9


def _packages(version: str, with_libraries: bool) -> list[str]:
    """Return the conda-forge packages that make up one version of the CUDA toolkit.

    The parts have version numbers of their own, so only `cuda-version` is pinned.
    """
    major, minor = version_of(version)
    # On Windows the driver's import library comes with the runtime's.
    driver = [] if sys.platform == "win32" else ["cuda-driver-dev"]
    rest = ["cuda-libraries-dev"] if with_libraries else ["cuda-cudart-dev", *driver, "cuda-cccl"]
    return [f"cuda-version={major}.{minor}", "cuda-nvcc-impl", "cuda-cudart-static", *rest]


def release_of(nvcc: str) -> str | None:
    found = re.search(r"release (\d+\.\d+)", tools.version_of(nvcc))
    return found[1] if found else None


def installed(version: str, environment: Mapping[str, str]) -> str | None:
    """Return the path of an installed nvcc of this CUDA version, or None.

    The default nvcc is tried first, then the folders that NVIDIA's installers use, then shipway's own from PyPI.
    """
    major, minor = version_of(version)
    homes = [f"/usr/local/cuda-{major}.{minor}", environment.get(f"CUDA_PATH_V{major}_{minor}")]
    beside = (tools.which(str(Path(home, "bin", "nvcc"))) for home in homes if home)
    candidates = filter(None, (tools.nvcc(environment), *beside, tools.nvcc_from_pypi()))
    return next((nvcc for nvcc in candidates if release_of(nvcc) == f"{major}.{minor}"), None)


def can_fetch(version: str) -> bool:
    is_available = any(conda_forge.is_available(_packages(version, whole)) for whole in (True, False))
    return is_available and find_release(version) is not None


def fetch(version: str, log: Log, subdir: str | None = None, with_libraries: bool = True) -> Path:
    """Fetch a CUDA toolkit from conda-forge into the cache, and return the folder that holds bin/nvcc.

    `subdir` is the conda platform, if not this machine's. cuBLAS and the other libraries are most of a toolkit's size,
    so `with_libraries` can leave them out.
    """
    with_libraries = with_libraries or cache.is_prepared(conda_forge.conda_name(_packages(version, True), subdir))
    prefix = conda_forge.from_conda_forge(_packages(version, with_libraries), log, subdir)
    for home in (prefix, prefix / "Library"):
        if any(home.glob("bin/nvcc*")):
            return home
    raise MissingToolError(f"conda-forge's CUDA {version} has no nvcc")


def variables_for(home: Path, version: str) -> dict[str, str]:
    variables = {"CUDACXX": str(tools.which(str(home / "bin" / "nvcc"))), "CUDA_PATH": str(home)}
    toolkit = find_release(version)
    if toolkit and (older := _older_gcc(toolkit.newest_gcc)):
        variables |= {"CUDAHOSTCXX": older, "NVCC_PREPEND_FLAGS": f"-ccbin={older}"}
    return variables


def _older_gcc(newest: int) -> str | None:
    """Return the path of an installed g++ whose major version is at most `newest`, if the default g++ is too new.

    Return None if the default will do, or if there is no older one.
    """
    if os.name == "nt":
        return None
    default = output_of([tools.which("g++") or "g++", "-dumpversion"]) or "0"
    if int(default.split(".")[0]) <= newest:
        return None
    return tools.which(*(f"g++-{major}" for major in range(newest, _OLDEST_GCC - 1, -1)))


def windows_search_paths(nvcc: str) -> dict[str, list[str]]:
    """Return the toolkit's folders to add to INCLUDE and LIB on Windows.

    conda-forge's toolkit keeps headers and libraries in folders that only nvcc knows, and C++ files need them too.
    """
    home = Path(nvcc).parent.parent
    places = {"INCLUDE": ("include/targets/x64", "include/targets/x64/cccl"), "LIB": ("lib/x64", "lib")}
    return {name: [str(home / f) for f in folders if (home / f).is_dir()] for name, folders in places.items()}
