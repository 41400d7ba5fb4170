"""The accelerators that a variant can target: where each runs, and which libraries betray it."""

import re
from dataclasses import dataclass

from shipway.pipeline.platforms import OS_TITLES, PLATFORMS, Platform


@dataclass(frozen=True)
class Accelerator:
    name: str
    title: str
    platforms: tuple[str, ...]
    library_pattern: str
    repair_excludes: tuple[str, ...] = ()
    leaves_no_trace: bool = False
    """Its library is often opened at run time, and a CPU build may link it too."""

    def owns(self, library: str) -> bool:
        """Whether a library's file name belongs to this accelerator's runtime."""
        return re.fullmatch(self.library_pattern, library, re.IGNORECASE) is not None

    def why_not_on(self, platform: Platform) -> str | None:
        if platform.name in self.platforms:
            return None
        same_os = any(PLATFORMS[name].os == platform.os for name in self.platforms)
        return f"{self.title} has no {platform.name if same_os else OS_TITLES[platform.os]} runtime"


def _libraries(*stems: str) -> str:
    # A stem is followed by a version, a part's name or a repair tool's hash, never by more letters.
    return rf"(lib)?({'|'.join(stems)})([\d_.-].*)?\.(so(\..*)?|dll|dylib)"


_CUDA = (
    *("cuda", "nvcuda", "cudart", "cublas", "cublasLt", "cudnn", "cufft", "cufftw", "cufile", "cupti", "curand"),
    *("cusolver", "cusolverMg", "cusparse", "cusparseLt", "cutensor", "nccl", "nvrtc", "nvJitLink", "nvjpeg"),
    *("nvinfer", "nvonnxparser", "nvToolsExt", "nvidia-ml", "nvml", "nvshmem", "nvcuvid", "nppc", "nppig", "npps"),
)
_ROCM = (
    *("amdhip", "hsa-runtime", "amd_comgr", "hiprtc", "hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver"),
    *("hipsparse", "rocblas", "rocfft", "rocrand", "rocsolver", "rocsparse", "rocm_smi", "roctracer", "rccl"),
    *("MIOpen", "migraphx"),
)
_XPU = ("sycl", "ze_loader", "ur_loader", "mkl_sycl", "svml", "imf", "intlc", "irng")
_ANYWHERE = tuple(PLATFORMS)
ACCELERATORS = {
    accelerator.name: accelerator
    for accelerator in (
        Accelerator("cuda", "CUDA", ("linux-x86_64", "linux-aarch64", "windows-x86_64"), _libraries(*_CUDA), _CUDA),
        Accelerator("rocm", "ROCm", ("linux-x86_64", "windows-x86_64"), _libraries(*_ROCM), _ROCM),
        Accelerator("metal", "Metal", ("macos-arm64", "macos-x86_64"), r"Metal(Kit|PerformanceShaders(Graph)?)?"),
        Accelerator(
            "directml",
            "DirectML",
            ("windows-x86_64", "windows-arm64", "windows-x86"),
            _libraries("DirectML"),
            ("DirectML",),
        ),
        Accelerator("vulkan", "Vulkan", _ANYWHERE, _libraries("vulkan", "MoltenVK"), ("vulkan",), True),
        Accelerator("opencl", "OpenCL", _ANYWHERE, _libraries("OpenCL"), ("OpenCL",), True),
        Accelerator("xpu", "Intel XPU", ("linux-x86_64", "windows-x86_64"), _libraries(*_XPU), _XPU, True),
        Accelerator("other", "Another accelerator", _ANYWHERE, r"(?!)", (), True),
    )
}


def accelerator_of(library: str) -> Accelerator | None:
    """Whose runtime a library betrays."""
    telling = (accelerator for accelerator in ACCELERATORS.values() if not accelerator.leaves_no_trace)
    return next((accelerator for accelerator in telling if accelerator.owns(library)), None)
