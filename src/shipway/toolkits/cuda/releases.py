"""The releases of CUDA, and the compilers and GPUs that each one takes.

Sources, read in December 2026:
- host compilers: each toolkit's crt/host_config.h, and the constraints of conda-forge's cuda-nvcc-impl
- GPU architectures: each toolkit's `nvcc --list-gpu-code`
- images: cibuildwheel's FAQ
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from shipway.pipeline.runners import Version


class CudaRelease(NamedTuple):
    version: Version
    newest_gcc: int
    newest_msvc: Version
    oldest_gpu: int
    gpus: tuple[int, ...] = ()
    """The GPU architectures above 90 that this release compiles for."""
    family_targets: bool = False
    """Whether this release knows family targets, such as 100f."""
    image: bool = False
    """Whether a manylinux image with this release is published. Other releases come from conda-forge."""

    @property
    def name(self) -> str:
        return f"{self.version[0]}.{self.version[1]}"


_BLACKWELL = (100, 103, 110, 120, 121)
RELEASES = (
    *(CudaRelease((12, minor), 12, (14, 39), 50) for minor in range(4)),
    *(CudaRelease((12, minor), 13, (14, 49), 50) for minor in (4, 5, 6)),
    CudaRelease((12, 8), 14, (14, 49), 50, (100, 101, 120)),
    CudaRelease((12, 9), 14, (14, 49), 50, (100, 101, 103, 120, 121), family_targets=True, image=True),
    CudaRelease((13, 0), 15, (14, 49), 75, _BLACKWELL, family_targets=True),
    CudaRelease((13, 1), 15, (14, 49), 75, _BLACKWELL, family_targets=True, image=True),
    *(CudaRelease((13, minor), 15, (14, 59), 75, _BLACKWELL, family_targets=True) for minor in (2, 3)),
)
DEFAULT_VERSION = "13.1"
_LAST_GPU_OF_EVERY_TOOLKIT = 90


def version_of(text: str) -> Version:
    major, minor = text.split(".")[:2]
    return int(major), int(minor)


def find_release(text: str) -> CudaRelease | None:
    """Return what is known about a CUDA version such as "12.9", or None if it is unknown.

    A later minor version of the newest series is assumed to be like the last known one.
    """
    version = version_of(text)
    last = RELEASES[-1]
    if version[0] == last.version[0] and version > last.version:
        return last._replace(version=version, image=False)
    return next((release for release in RELEASES if release.version == version), None)


def why_unavailable(version: str) -> str:
    cause = f"neither an image nor conda-forge has CUDA {version}"
    if version_of(version) < RELEASES[0].version:
        cause += " (before 12.0, conda-forge has only its libraries and a wrapper, and not the compiler nvcc itself)"
    return cause


def compiles_for(release: CudaRelease, architecture: str) -> bool:
    """Return whether a CUDA release can compile for a GPU architecture, written as in a pipeline ("90a-real").

    The result is False only if nvcc is sure to refuse the architecture.
    """
    target = architecture.partition("-")[0]
    number = int(target.rstrip("af"))
    if target.endswith("f") and not release.family_targets:
        return False
    if number <= _LAST_GPU_OF_EVERY_TOOLKIT:
        return number >= release.oldest_gpu
    return number in release.gpus or release.version >= RELEASES[-1].version


def faults(version: str, architectures: Sequence[str]) -> Iterator[str]:
    """Yield why a known CUDA version cannot compile for these GPUs, naming the nearest one that works."""
    release = find_release(version)
    if refused := [name for name in architectures if release and not compiles_for(release, name)]:
        able = [other for other in RELEASES if all(compiles_for(other, name) for name in architectures)]
        way_out = f'Use cuda: "{nearest(version, able).name}"' if able else "Split them over two variants"
        yield f"CUDA {version} cannot compile for {', '.join(refused)}. {way_out}"


def nearest(version: str, candidates: Sequence[CudaRelease] = RELEASES) -> CudaRelease:
    """Return the first candidate that is at least `version`, or else the last candidate."""
    return next((release for release in candidates if release.version >= version_of(version)), candidates[-1])
