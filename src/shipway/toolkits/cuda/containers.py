"""How a CUDA toolkit gets into the container in which a Linux cell is built."""

from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import Container
from shipway.toolkits.cuda import installations
from shipway.toolkits.cuda.releases import DEFAULT_VERSION, CudaRelease, find_release, why_unavailable

_HOME = "/opt/shipway-cuda"
_CONDA_PLATFORMS = {"x86_64": ("linux-64", "x86_64-linux"), "aarch64": ("linux-aarch64", "sbsa-linux")}
# The CUDA images have only these libraries. NVIDIA's repository is configured in them, so dnf can add the rest.
_IN_THE_IMAGES = {"cublas", "curand"}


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
    home = installations.fetch(release.name, log, None if cell.target == host_platform() else subdir, with_libraries)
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
