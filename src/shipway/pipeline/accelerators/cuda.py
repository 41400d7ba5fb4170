"""CUDA: its architectures, nvcc's flags, and NVIDIA's runtime wheels."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.pipeline.recipe import Recipe

if TYPE_CHECKING:
    from shipway.pipeline.cells import Cell
    from shipway.pipeline.configurations import Configuration

_LIBRARIES = (
    *("cuda", "nvcuda", "cudart", "cublas", "cublasLt", "cudnn", "cufft", "cufftw", "cufile", "cupti", "curand"),
    *("cusolver", "cusolverMg", "cusparse", "cusparseLt", "cutensor", "nccl", "nvrtc", "nvJitLink", "nvjpeg"),
    *("nvinfer", "nvonnxparser", "nvToolsExt", "nvidia-ml", "nvml", "nvshmem", "nvcuvid", "nppc", "nppig", "npps"),
)
_RUNTIME_WHEEL = re.compile(r"nvidia[-_](?!ml)|cuda[-_]toolkit", re.IGNORECASE)
# Up to CUDA 12 each library has a folder under nvidia/, mostly of its own name. From 13 on most share cu13.
_FOLDERS = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cupti": "cuda_cupti", "cublaslt": "cublas"}
_FOLDERS |= {"cufftw": "cufft", "cusolvermg": "cusolver", "nvtoolsext": "nvtx"}
_FOLDERS |= dict.fromkeys(("nppc", "nppig", "npps"), "npp")


class Cuda(Accelerator):
    def architectures(self, typed: Iterable[str]) -> tuple[str, ...]:
        """Return CUDA architectures without "sm_" and without repeats. Raise ValueError for a malformed one."""
        names = tuple(name.removeprefix("sm_") for name in typed)
        if wrong := next((name for name in names if not re.fullmatch(r"\d{2,3}[af]?(-real|-virtual)?", name)), None):
            raise ValueError(f'"{wrong}" is not a CUDA architecture such as 80, 90a, 100f, 80-real or 90-virtual')
        return tuple(dict.fromkeys(names))

    def recipe(self, cell: Cell, configuration: Configuration, on_windows: bool) -> Recipe:
        optimized = ["-O3", "-lineinfo"] if configuration.symbols else ["-O3"]
        variables = {"CUDAARCHS": ";".join(cell.architectures)} if cell.architectures else {}
        if on_windows and "CMAKE_GENERATOR" not in cell.environment:
            # The Visual Studio generator ignores CUDACXX, and needs a toolkit that is integrated into Visual Studio.
            variables |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_GENERATOR_PLATFORM": ""}
        # nvcc passes this level on to the host's compiler, which it otherwise leaves at -O0.
        flags = {"NVCC_APPEND_FLAGS": optimized if configuration.optimized else ["-G", "-g"]}
        return Recipe({}, variables, flags)

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        return {"nvcc": recipe.flags["NVCC_APPEND_FLAGS"]}

    def runtime_from_wheels(self, library: str, requirements: Iterable[str]) -> list[str]:
        """Return the folders under site-packages where NVIDIA's wheels put a CUDA library, if they are required."""
        if self.is_driver(library) or not (self.owns(library) and any(map(_RUNTIME_WHEEL.match, requirements))):
            return []
        name = re.split(r"[._-]", library.removeprefix("lib").lower())[0]
        return [f"nvidia/{_FOLDERS.get(name, name)}/lib", "nvidia/cu13/lib"]


CUDA = Cuda(
    "cuda",
    "CUDA",
    ("linux-x86_64", "linux-aarch64", "windows-x86_64"),
    _LIBRARIES,
    packages=r"nvidia[-_.](?!ml)|cuda[-_.]toolkit|cupy[-_.]cuda",
    cmake_architectures="CMAKE_CUDA_ARCHITECTURES",
    compiler="nvcc",
    version_setting="cuda",
    linked_runtime=r"libcudart(?:-\w+)?\.so\.(\d+)[.\d]*|cudart64_(\d\d)[\w-]*\.dll",
    required_runtime=r"nvidia[-_]cuda[-_]runtime[-_]cu(\d+)\b"
    r"|(?:nvidia[-_]cuda[-_]runtime|cuda[-_]toolkit)(?:\[.*\])? *\(?[=~]=\s*(\d+)",
    drivers=r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda\.dll|nvml\.dll",
    on_request=("windows-arm64",),
)
