"""The Python packages that others link against, and whose libraries are not named after them."""

from typing import NamedTuple


class Supplier(NamedTuple):
    """What is known of such a package. Its patterns match a library's name, without "lib" and its suffix."""

    libraries: str
    """A pattern for the libraries that it brings, beside its own."""
    own_libraries: str = "(?!)"
    """A pattern for the libraries that nothing else brings. They keep no stable C++ interface."""
    loads_gpu_runtime: bool = False
    """Whether its builds for a GPU load that runtime before any extension does."""
    exports_cplusplus_runtime: bool = False
    """Whether its own libraries export the newer C++ runtime that they were built with."""
    stable_interface: str | None = None


SUPPLIERS = {
    "torch": Supplier(
        r"shm|caffe2\w*|gomp|i?omp\w*|fbgemm|asmjit|msvcp140\w*",
        own_libraries=r"torch(_\w+)?|c10(_\w+)?",
        loads_gpu_runtime=True,
        exports_cplusplus_runtime=True,
        stable_interface="PyTorch's stable C interface, which is under torch/csrc/stable",
    ),
    "pyarrow": Supplier(r"arrow\w*|parquet"),
    "intel-openmp": Supplier(r"iomp5\w*"),
    "pyside6": Supplier(r"qt6?[a-z]+\w*|shiboken6|icu\w+"),
    "pyside6-essentials": Supplier(r"qt6?[a-z]+\w*|pyside6\w*|icu\w+"),
    "pyqt6-qt6": Supplier(r"qt6?[a-z]+\w*"),
    "pyqt5-qt5": Supplier(r"qt5?[a-z]+\w*"),
    "tensorrt": Supplier(r"nvinfer\w*|nvonnxparser\w*"),
}
