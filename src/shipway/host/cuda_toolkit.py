"""CUDA toolkits: fetch one from conda-forge, and fit the host compiler to it."""

import os
import re
from pathlib import Path

from shipway.errors import MissingToolError
from shipway.host import conda_forge, tools
from shipway.host.processes import Log, output_of
from shipway.pipeline.runners import Version, cuda_release, find_toolkit

_OLDEST_GCC = 9


def fetch(version: str, log: Log, subdir: str | None = None) -> Path:
    """The folder that holds bin/nvcc. A toolkit's parts have versions of their own, so only the release is named."""
    major, minor = cuda_release(version)
    packages = [f"cuda-version={major}.{minor}", "cuda-nvcc-impl", "cuda-cudart-static", "cuda-libraries-dev"]
    prefix = conda_forge.from_conda_forge(packages, log, subdir)
    for home in (prefix, prefix / "Library"):
        if any(home.glob("bin/nvcc*")):
            return home
    raise MissingToolError(f"conda-forge's CUDA {version} has no nvcc")


def variables_for(home: Path, version: str) -> dict[str, str]:
    """What points a build on this machine at a fetched toolkit."""
    variables = {"CUDACXX": str(tools.which(str(home / "bin" / "nvcc"))), "CUDA_PATH": str(home)}
    toolkit = find_toolkit(version)
    if toolkit and (older := _older_gcc(toolkit.newest_gcc)):
        variables |= {"CUDAHOSTCXX": older, "NVCC_PREPEND_FLAGS": f"-ccbin={older}"}
    return variables


def _older_gcc(newest: int) -> str | None:
    """None if the default will do, or there is no other."""
    if os.name == "nt":
        return None
    default = output_of([tools.which("g++") or "g++", "-dumpversion"]) or "0"
    if int(default.split(".")[0]) <= newest:
        return None
    return tools.which(*(f"g++-{major}" for major in range(newest, _OLDEST_GCC - 1, -1)))


def newest_msvc(nvcc: str) -> Version | None:
    release = re.search(r"release (\d+\.\d+)", tools.version_of(nvcc))
    toolkit = find_toolkit(release[1]) if release else None
    return toolkit.newest_msvc if toolkit else None


def windows_search_paths(nvcc: str) -> dict[str, list[str]]:
    """conda-forge's toolkit has headers and libraries in folders that only nvcc knows. C++ files need them too."""
    home = Path(nvcc).parent.parent
    places = {"INCLUDE": ("include/targets/x64", "include/targets/x64/cccl"), "LIB": ("lib/x64", "lib")}
    return {name: [str(home / f) for f in folders if (home / f).is_dir()] for name, folders in places.items()}
