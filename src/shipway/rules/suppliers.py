"""Which of a wheel's declared dependencies supplies a library. The gate reads no index, so it goes by their names."""

import re
from collections.abc import Sequence

from shipway.inspect.facts import Binary
from shipway.pipeline.accelerators import ACCELERATORS, accelerator_of
from shipway.rules.rule import Package

# Packages that others link against, whose libraries are not named after them.
_LIBRARIES_OF = {
    "torch": r"torch\w*|c10\w*|shm|caffe2\w*|gomp|i?omp\w*|fbgemm|asmjit|msvcp140\w*",
    "pyarrow": r"arrow\w*|parquet",
    "intel-openmp": r"iomp5\w*",
    "pyside6": r"qt6?[a-z]+\w*|shiboken6|icu\w+",
    "pyside6-essentials": r"qt6?[a-z]+\w*|pyside6\w*|icu\w+",
    "pyqt6-qt6": r"qt6?[a-z]+\w*",
    "pyqt5-qt5": r"qt5?[a-z]+\w*",
    "tensorrt": r"nvinfer\w*|nvonnxparser\w*",
}
# Its builds for a GPU load that GPU's runtime, before any extension that links it.
_BRINGS_A_GPU_RUNTIME = ("torch",)


def known_owner(library: str) -> str | None:
    """Return the package that a library is known to come with, declared or not."""
    return "torch" if re.fullmatch(r"torch(_\w+)?|c10(_\w+)?", _stem(library)) else None


def is_supplied(library: str, binary: Binary, package: Package, others: Sequence[Package]) -> bool:
    """`binary` needs the library. `others` are the packages that are checked with its own."""
    metadata = package.artifact.metadata
    if metadata is None or package.artifact.kind != "wheel":
        return False
    # An extension module has to import without extras. A plain library can be a plug-in for those who ask for it.
    is_plug_in = not any(user.linkage.modules for user in (binary, *package.loader.dependents(binary)))
    requires = [text for text in metadata.requires if is_plug_in or "extra" not in text.partition(";")[2]]
    names = {_project(text) for text in requires} - {_project(metadata.name)}
    if any(accelerator.runtime_from_wheels(library, requires) for accelerator in ACCELERATORS.values()):
        return True
    if accelerator_of(library) and names.intersection(_BRINGS_A_GPU_RUNTIME):
        return True
    siblings = (o for o in others if o.artifact.metadata and _project(o.artifact.metadata.name) in names)
    if any(other.name.lower() == library.lower() for sibling in siblings for other in sibling.artifact.binaries):
        return True
    return any(_is_named_after(library, name) or _is_on_a_search_path(binary, name) for name in names)


def _project(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _stem(library: str) -> str:
    return re.sub(r"^lib|(-[0-9a-f]{8,32})?\..*", "", library.lower())


def _is_named_after(library: str, project: str) -> bool:
    """libmkl_rt comes with mkl, and libtvm_ffi with apache-tvm-ffi. libzmq does not come with pyzmq."""
    stem = _stem(library)
    if re.fullmatch(_LIBRARIES_OF.get(project, "(?!)"), stem):
        return True
    words = re.split(r"[-_]", stem)
    return words[0] == project.partition("-")[0] or (len(words) > 1 and f"-{'-'.join(words)}-" in f"-{project}-")


def _is_on_a_search_path(binary: Binary, project: str) -> bool:
    """Whether one of the binary's relative search paths leads into the folder of this project."""
    folders = (re.match(r"(\$\{?ORIGIN\}?|@loader_path)(/\.\.)+/(\w+)", path) for path in binary.linkage.search_paths)
    return any(found and _project(found[3]) == project for found in folders)
