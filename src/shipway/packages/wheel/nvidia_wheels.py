"""Let a wheel that depends on NVIDIA's runtime wheels find their libraries, on a machine with no toolkit."""

import posixpath
import re
from collections.abc import Iterator

from shipway.builders.job import Job
from shipway.packages.wheel.repair import patchelf
from shipway.packages.wheel.tree import WheelTree
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import PlatformWheelCell

REQUIREMENT = re.compile(r"nvidia[-_](?!ml)|cuda[-_]toolkit", re.IGNORECASE)
DRIVER = re.compile(r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda\.dll|nvml\.dll")
# Up to CUDA 12 each library has a folder under nvidia/, mostly of its own name. From 13 on most share one.
_FOLDERS = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cupti": "cuda_cupti", "cublaslt": "cublas"}
_FOLDERS |= {
    "cufftw": "cufft",
    "cusolvermg": "cusolver",
    "nvtoolsext": "nvtx",
    "nppc": "npp",
    "nppig": "npp",
    "npps": "npp",
}
_SHARED_FOLDERS = ("cu13",)


def reach_nvidias_wheels(tree: WheelTree, job: Job[PlatformWheelCell]) -> Iterator[str]:
    """Yields notes for the user."""
    requires = re.findall(r"(?m)^Requires-Dist: *(.*)", (tree.dist_info / "METADATA").read_text(encoding="utf-8"))
    if job.cell.accelerator != "cuda" or not any(map(REQUIREMENT.match, requires)):
        return
    binaries = list(tree.images())
    packed = {file.name for file, _ in binaries}
    for file, image in binaries:
        names = (need.name for need in image.linkage.needs if need.name not in packed and not DRIVER.match(need.name))
        if not (needed := list(filter(ACCELERATORS["cuda"].owns, names))):
            continue
        if image.format != "elf":
            yield f"{file.name} needs {needed[0]}. On Windows, the package has to call os.add_dll_directory for it"
            continue
        stems = [re.split(r"[._-]", name.removeprefix("lib").lower())[0] for name in needed]
        folders = [*(_FOLDERS.get(stem, stem) for stem in stems), *_SHARED_FOLDERS]
        here = re.sub(r"^[^/]+\.data/(plat|pure)lib", ".", file.parent.relative_to(tree.folder).as_posix())
        wheels = [f"$ORIGIN/{posixpath.relpath(f'/nvidia/{folder}/lib', f'/{here}')}" for folder in folders]
        own = [path for path in image.linkage.search_paths if path.startswith("$ORIGIN")]
        # RPATH comes before LD_LIBRARY_PATH, where another toolkit can stand.
        job.log.run([patchelf(), "--force-rpath", "--set-rpath", ":".join(dict.fromkeys([*own, *wheels])), file])
