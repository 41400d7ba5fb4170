"""CUDA: its architectures, nvcc's flags, and NVIDIA's runtime wheels."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from shipway.pipeline import pytorch
from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.pipeline.recipe import Recipe

if TYPE_CHECKING:
    from shipway.pipeline.model.builds import Variant
    from shipway.pipeline.spec import BuildSpec

_LIBRARIES = (
    *("cuda", "nvcuda", "cudart", "cublas", "cublasLt", "cudnn", "cufft", "cufftw", "cufile", "cupti", "curand"),
    *("cusolver", "cusolverMg", "cusparse", "cusparseLt", "cutensor", "nccl", "nvrtc", "nvJitLink", "nvjpeg"),
    *("nvinfer", "nvonnxparser", "nvToolsExt", "nvidia-ml", "nvml", "nvshmem", "nvcuvid", "nppc", "nppig", "npps"),
)
_RUNTIME_WHEEL = re.compile(r"nvidia[-_](?!ml)|cuda[-_]toolkit", re.IGNORECASE)
_LINKED_RUNTIME = re.compile(r"libcudart(?:-\w+)?\.so\.(\d+)[.\d]*|cudart64_(\d\d)[\w-]*\.dll", re.IGNORECASE)
_REQUIRED_RUNTIME = re.compile(
    r"nvidia[-_]cuda[-_]runtime[-_]cu(\d+)\b"
    r"|(?:nvidia[-_]cuda[-_]runtime|cuda[-_]toolkit)(?:\[.*\])? *\(?[=~]=\s*(\d+)",
    re.IGNORECASE,
)
# Up to CUDA 12 each library has a folder under nvidia/, mostly of its own name. From 13 on most share cu13.
_FOLDERS = {"cudart": "cuda_runtime", "nvrtc": "cuda_nvrtc", "cupti": "cuda_cupti", "cublaslt": "cublas"}
_FOLDERS |= {"cufftw": "cufft", "cusolvermg": "cusolver", "nvtoolsext": "nvtx"}
_FOLDERS |= dict.fromkeys(("nppc", "nppig", "npps"), "npp")


class Cuda(Accelerator):
    """NVIDIA's CUDA, with its architectures, nvcc's flags and its runtime wheels."""

    def architectures(self, typed: Iterable[str]) -> tuple[str, ...]:
        """Return CUDA architectures without "sm_" and without repeats. Raise ValueError for a malformed one."""
        names = tuple(name.removeprefix("sm_") for name in typed)
        if wrong := next((name for name in names if not re.fullmatch(r"\d{2,3}[af]?(-real|-virtual)?", name)), None):
            raise ValueError(f'"{wrong}" is not a CUDA architecture such as 80, 90a, 100f, 80-real or 90-virtual')
        return tuple(dict.fromkeys(names))

    def stated_version(self, variant: Variant) -> str | None:
        """Return the CUDA version that a variant asks for, or None."""
        return variant.cuda

    def recipe(self, spec: BuildSpec) -> Recipe:
        """Return nvcc's flags for the configuration, the GPU architectures, and the variables that torch reads."""
        cell = spec.cell
        configuration = spec.configuration
        optimized = ["-O3", "-lineinfo"] if configuration.symbols else ["-O3"]
        variables = {"CUDAARCHS": ";".join(cell.architectures)} if cell.architectures else {}
        if spec.on_windows and "CMAKE_GENERATOR" not in cell.environment:
            # The Visual Studio generator ignores CUDACXX, and needs a toolkit that is integrated into Visual Studio.
            variables |= {"CMAKE_GENERATOR": "Ninja", "CMAKE_GENERATOR_PLATFORM": ""}
        # nvcc passes this level on to the host's compiler, which it otherwise leaves at -O0.
        flags = {"NVCC_APPEND_FLAGS": optimized if configuration.optimized else ["-G", "-g"]}
        return Recipe({}, variables, flags).then(pytorch.cuda_recipe(spec))

    def check_dependency(self, name: str, version: str, folder: Path, toolkit: str) -> list[str]:
        """Raise BuildError if the dependency is a torch that does not fit this CUDA toolkit. Return any notes."""
        return pytorch.check_cuda(folder, version, toolkit) if name == pytorch.NAME else []

    def shown_flags(self, recipe: Recipe) -> dict[str, list[str]]:
        """Return nvcc's flags from a recipe, for a plan to show."""
        return {"nvcc": recipe.flags["NVCC_APPEND_FLAGS"]}

    def runtime_from_wheels(self, library: str, requirements: Iterable[str]) -> list[str]:
        """Return the folders under site-packages where NVIDIA's wheels put a CUDA library, if they are required."""
        if self.is_driver(library) or not (self.owns(library) and any(map(_RUNTIME_WHEEL.match, requirements))):
            return []
        name = re.split(r"[._-]", library.removeprefix("lib").lower())[0]
        return [f"nvidia/{_FOLDERS.get(name, name)}/lib", "nvidia/cu13/lib"]

    def linked_major(self, library: str) -> int | None:
        """Return the CUDA major version in the file name of a cudart library, or None for another library."""
        return _major(_LINKED_RUNTIME.fullmatch(library))

    def required_major(self, requirement: str) -> int | None:
        """Return the CUDA major version that a requirement on NVIDIA's runtime or toolkit wheel asks for, or None."""
        return _major(_REQUIRED_RUNTIME.match(requirement))


def _major(found: re.Match[str] | None) -> int | None:
    """Return the number that a match captured in its first or second group, or None if there is no match."""
    return int(found[1] or found[2]) if found else None


CUDA = Cuda(
    "cuda",
    "CUDA",
    ("linux-x86_64", "linux-aarch64", "windows-x86_64"),
    _LIBRARIES,
    packages=r"nvidia[-_.](?!ml)|cuda[-_.]toolkit|cupy[-_.]cuda",
    cmake_architectures="CMAKE_CUDA_ARCHITECTURES",
    compiler="nvcc",
    no_gpu_errors=r"(libcuda\.so|libnvidia-ml\.so)\S*: cannot open|nvcuda\.dll|Found no NVIDIA driver|No CUDA GPUs are"
    r"|CUDA driver version is insufficient|no CUDA-capable device|cudaError(NoDevice|InsufficientDriver)",
    drivers=r"libcuda\.so|libnvidia-|libnvcuvid|nvcuda\.dll|nvml\.dll",
)
