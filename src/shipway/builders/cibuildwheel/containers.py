"""The container in which a Linux cell is built, and how a CUDA toolkit gets into it."""

from configparser import ConfigParser
from dataclasses import dataclass

from cibuildwheel.util.resources import PINNED_DOCKER_IMAGES

from shipway.builders.cuda import uses_libraries
from shipway.builders.job import Job
from shipway.errors import MissingToolError
from shipway.host import cuda_toolkit
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.runners import DEFAULT_CUDA, Toolkit, find_toolkit

_HOME = "/opt/shipway-cuda"
_CONDA_PLATFORMS = {"x86_64": ("linux-64", "x86_64-linux"), "aarch64": ("linux-aarch64", "sbsa-linux")}


@dataclass(frozen=True)
class Container:
    image: str
    volumes: tuple[str, ...] = ()
    before_all: str = ""
    assignments: str = ""
    """In a shell's syntax."""


def choose(job: Job[PlatformWheelCell], platform: Platform, own_image: str) -> Container:
    """An image that the pipeline names wins, and so does the project's own CUDA image unless a version is stated."""
    stated = job.release.settings.variants[job.cell.variant].cuda
    if job.cell.image or job.cell.accelerator != "cuda" or ("cuda" in own_image and not stated):
        return Container(job.cell.image or own_image)
    if (toolkit := find_toolkit(stated or DEFAULT_CUDA)) is None:
        raise MissingToolError(f'neither an image nor conda-forge has CUDA {stated}: name an "image" that has')
    if not toolkit.image:
        return _with_toolkit_mounted(job, platform, own_image, toolkit)
    # They are published in the registry that has cibuildwheel's own images.
    pinned = ConfigParser()
    pinned.read(PINNED_DOCKER_IMAGES, encoding="utf-8")
    registry, (major, minor) = pinned[platform.arch]["manylinux_2_28"].partition("/")[0], toolkit.version
    return Container(f"{registry}/manylinux_cuda/manylinux_2_28_{platform.arch}_cuda{major}_{minor}:latest")


def _with_toolkit_mounted(job: Job[PlatformWheelCell], platform: Platform, image: str, toolkit: Toolkit) -> Container:
    subdir, target = _CONDA_PLATFORMS[platform.arch]
    foreign = None if platform == host_platform() else subdir
    home = cuda_toolkit.fetch(toolkit.name, job.log, foreign, uses_libraries(job.sources))
    files, gcc = f"{_HOME}/targets/{target}", toolkit.newest_gcc
    assignments = [
        f"CUDACXX={_HOME}/bin/nvcc CUDA_HOME={_HOME} CUDA_PATH={_HOME}",
        # The older compiler's folder exists only where it had to be installed.
        f'PATH="/opt/rh/gcc-toolset-{gcc}/root/usr/bin:{_HOME}/bin:$PATH"',
        f'CPPFLAGS="$CPPFLAGS -I{files}/include" LDFLAGS="$LDFLAGS -L{files}/lib"',
    ]
    # A toolset of the image's own distribution keeps the image's promises about libstdc++.
    older_compiler = (
        f'{{ test "$(g++ -dumpversion | cut -d. -f1)" -le {gcc} || yum install -y gcc-toolset-{gcc}-gcc-c++; }}'
    )
    return Container(image, (f"{home}:{_HOME}:ro",), older_compiler, " ".join(assignments))
