"""CUDA toolkits: find or fetch one for this machine or for a container, and fit the host compiler to it."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from shipway.errors import MissingToolError, UsageError
from shipway.host import cache, conda_forge, tools
from shipway.host.processes import Log, output_of
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import Container
from shipway.toolkits.cuda.releases import DEFAULT_VERSION, CudaRelease, find_release, version_of, why_unavailable

_OLDEST_GCC = 9
_HOME = "/opt/shipway-cuda"
_CONDA_PLATFORMS = {"x86_64": ("linux-64", "x86_64-linux"), "aarch64": ("linux-aarch64", "sbsa-linux")}
# The CUDA images have only these libraries. NVIDIA's repository is configured in them, so dnf can add the rest.
_IN_THE_IMAGES = {"cublas", "curand"}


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


def set_up_for_ci(version: str, log: Log) -> dict[str, str]:
    """Find or fetch a toolkit, and return the variables with which a CI job's later steps use it."""
    nvcc = installed(version, os.environ)
    if not (nvcc or find_release(version)):
        raise UsageError(f'{why_unavailable(version)}, and no step under "ci.before" has installed it')
    return variables_for(Path(nvcc).resolve().parent.parent if nvcc else fetch(version, log), version)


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


def with_toolkit(cell: Cell, usual_image: str, libraries: set[str], log: Log) -> tuple[Container, Recipe]:
    """Return a container that has the cell's CUDA version, and the settings that point a build at it.

    A published CUDA image is used if there is one. Otherwise a toolkit from conda-forge is mounted into `usual_image`.
    `libraries` are the CUDA libraries that the sources mention, such as cufft.
    """
    if (release := find_release(cell.cuda or DEFAULT_VERSION)) is None:
        note = f'{why_unavailable(str(cell.cuda))}, so a step has to install it. Or name an "image" that has it'
        log.write(f"== {note}")
        return Container(usual_image), Recipe(notes=(note,))
    if not release.image:
        return _with_mounted_toolkit(cell, usual_image, release, bool(libraries), log)
    major, minor = release.version
    image = f"{_registry(cell.target.arch)}/manylinux_cuda/manylinux_2_28_{cell.target.arch}_cuda{major}_{minor}:latest"
    setup = (f"dnf install -y cuda-libraries-devel-{major}-{minor}",) if libraries - _IN_THE_IMAGES else ()
    return Container(image, setup=setup), Recipe()


def _registry(arch: str) -> str:
    """Return the registry of cibuildwheel's own images, which has the CUDA images too."""
    from shipway.internals.cibuildwheel import full_image_name

    return full_image_name("manylinux_2_28", f"manylinux_{arch}").partition("/")[0]


def _with_mounted_toolkit(
    cell: Cell, image: str, release: CudaRelease, with_libraries: bool, log: Log
) -> tuple[Container, Recipe]:
    """Fetch a CUDA toolkit from conda-forge, and return a container that mounts it, with the settings for using it."""
    subdir, target = _CONDA_PLATFORMS[cell.target.arch]
    home = fetch(release.name, log, None if cell.target == host_platform() else subdir, with_libraries)
    files = f"{_HOME}/targets/{target}"
    gcc = release.newest_gcc
    variables = {"CUDACXX": f"{_HOME}/bin/nvcc", "CUDA_HOME": _HOME, "CUDA_PATH": _HOME}
    recipe = Recipe(
        variables={name: value for name, value in variables.items() if name not in cell.environment},
        flags={"CPPFLAGS": [f"-I{files}/include"], "LDFLAGS": [f"-L{files}/lib"]},
        # The older compiler's folder exists only where it had to be installed.
        paths={"PATH": [f"/opt/rh/gcc-toolset-{gcc}/root/usr/bin", f"{_HOME}/bin"]},
    )
    # A GCC toolset from the image's own distribution needs no newer libstdc++ than the manylinux tag allows.
    older_compiler = (
        f'{{ test "$(g++ -dumpversion | cut -d. -f1)" -le {gcc} || yum install -y gcc-toolset-{gcc}-gcc-c++; }}'
    )
    return Container(image, (f"{home}:{_HOME}:ro",), (older_compiler,)), recipe
