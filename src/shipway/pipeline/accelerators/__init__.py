"""The accelerators that a variant can target."""

from shipway.pipeline.accelerators.accelerator import Accelerator
from shipway.pipeline.accelerators.cuda import CUDA
from shipway.pipeline.platforms import PLATFORMS

_ROCM = (
    *("amdhip", "hsa-runtime", "amd_comgr", "hiprtc", "hipblas", "hipblaslt", "hipfft", "hiprand", "hipsolver"),
    *("hipsparse", "rocblas", "rocfft", "rocrand", "rocsolver", "rocsparse", "rocm_smi", "roctracer", "rccl"),
    *("MIOpen", "migraphx"),
)
_XPU = ("sycl", "ze_loader", "ur_loader", "mkl_sycl", "svml", "imf", "intlc", "irng")
_ANYWHERE = tuple(PLATFORMS)
_X86_64 = ("linux-x86_64", "windows-x86_64")
_WINDOWS = ("windows-x86_64", "windows-arm64", "windows-x86")
ACCELERATORS = {
    accelerator.name: accelerator
    for accelerator in (
        CUDA,
        Accelerator(
            "rocm",
            "ROCm",
            _X86_64,
            _ROCM,
            packages=r"cupy[-_.]rocm|rocm[-_.]",
            cmake_architectures="CMAKE_HIP_ARCHITECTURES",
            drivers=r"libdrm|amdhip64",
        ),
        Accelerator(
            "metal",
            "Metal",
            ("macos-arm64", "macos-x86_64"),
            other_libraries=r"Metal(Kit|PerformanceShaders(Graph)?)?",
            is_part_of_the_system=True,
            gpu_is_usual=True,
        ),
        Accelerator("directml", "DirectML", _WINDOWS, ("DirectML",), gpu_is_usual=True),
        Accelerator(
            "vulkan",
            "Vulkan",
            _ANYWHERE,
            ("vulkan",),
            r"(lib)?MoltenVK\b.*\.dylib",
            leaves_no_trace=True,
            drivers=r"(lib)?vulkan[.-]",
        ),
        Accelerator("opencl", "OpenCL", _ANYWHERE, ("OpenCL",), leaves_no_trace=True, drivers=r"(lib)?OpenCL\."),
        Accelerator("xpu", "Intel XPU", _X86_64, _XPU, leaves_no_trace=True, drivers=r"(lib)?ze_(loader|intel)"),
        Accelerator("other", "Another accelerator", _ANYWHERE, leaves_no_trace=True),
    )
}


def accelerator_of(library: str) -> Accelerator | None:
    """Return the accelerator whose runtime or driver a library's file name belongs to, or None.

    Accelerators that a CPU build may link too, such as Vulkan, do not count.
    """
    telling = (accelerator for accelerator in ACCELERATORS.values() if not accelerator.leaves_no_trace)
    return next((accelerator for accelerator in telling if accelerator.owns(library)), None)


def is_gpu_driver(library: str) -> bool:
    return any(accelerator.is_driver(library) for accelerator in ACCELERATORS.values())


def is_accelerators_import(module: str) -> bool:
    """Return whether a P/Invoke's library, which may be named without a suffix, is a GPU's runtime or driver."""
    names = (module, f"{module}.dll", f"{module}.so", f"lib{module}.so")
    return any(own.owns(name) or own.is_driver(name) for own in ACCELERATORS.values() for name in names)
