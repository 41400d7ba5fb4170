"""What shipway knows of building against PyTorch: its builds for CUDA, and what torch.utils.cpp_extension reads."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from shipway.errors import BuildError
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import Cell
from shipway.pipeline.pins import Pin
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec

NAME = "torch"
USUAL_VERSION, USUAL_CUDA = "2.14", "13.0"
"""What `init` suggests: a recent torch, and the CUDA that its wheels on the public index are built for."""
BUILDS_AN_EXTENSION = re.compile(rb"cpp_extension|find_package\s*\(\s*Torch\b")
# These are the sizes of torch installed with its dependencies, measured on Linux: 2.13 for the CPU, and 2.14
# with CUDA 13.
_BYTES_FOR_THE_CPU, _BYTES_FOR_A_GPU = 800_000_000, 5_500_000_000
# Without a list, torch asks the build machine's GPU, and fails if there is none.
_USUAL_ARCHITECTURES = ("75", "80", "90")


def disk_needed(pin: Pin, cell: Cell) -> int:
    """Return about how many bytes a cell's torch takes. On Linux, the usual index has only builds with CUDA."""
    may_have_cuda = cell.accelerator or (not pin.index and (cell.platform or "linux").startswith("linux"))
    return _BYTES_FOR_A_GPU if may_have_cuda else _BYTES_FOR_THE_CPU


def architecture_list(architectures: Sequence[str]) -> str:
    """Convert CMake's CUDA architectures into a TORCH_CUDA_ARCH_LIST value, such as "8.0;9.0+PTX".

    A "-virtual" one gets PTX and, as in torch's own wheels, so does the newest one without a suffix.
    """
    parts = [re.split(r"(\d)([af]?)(?:-(\w+))?$", name) for name in architectures]
    plain = [int(major + minor) for major, minor, suffix, form, _ in parts if not (suffix or form)]
    listed: dict[str, str] = {}
    for major, minor, suffix, form, _ in parts:
        has_ptx = form == "virtual" or (not (suffix or form) and int(major + minor) == max(plain))
        name = f"{major}.{minor}{suffix}"
        listed[name] = f"{name}+PTX" if has_ptx else listed.get(name, name)
    return ";".join(listed.values())


def uses_nvcc(spec: BuildSpec) -> bool:
    accelerator = ACCELERATORS.get(spec.cell.accelerator or "")
    return accelerator is not None and accelerator.compiler == "nvcc"


def cuda_recipe(spec: BuildSpec) -> Recipe:
    """Return the variables, such as TORCH_CUDA_ARCH_LIST and CUDA_HOME, that torch's build helpers read for CUDA."""
    if not uses_nvcc(spec):
        return Recipe()
    cell = spec.cell
    folder = spec.places["against"]
    nvcc = spec.toolchain.programs.get("nvcc")
    is_pinned = any(pin.name == NAME for pin in spec.against)
    variables: dict[str, str] = {}
    paths: dict[str, list[str]] = {}
    if architectures := cell.architectures or (_USUAL_ARCHITECTURES if is_pinned else ()):
        variables["TORCH_CUDA_ARCH_LIST"] = architecture_list(architectures)
    if is_pinned:
        variables["SHIPWAY_GPUS"] = " ".join(re.findall(r"\d+\.\d", variables["TORCH_CUDA_ARCH_LIST"]))
    if nvcc and is_pinned:
        home = Path(nvcc).resolve().parent.parent
        variables["CUDA_HOME"] = home.as_posix()
        # conda-forge's toolkit has its headers where only nvcc looks, and C++ files need them too.
        if included := min(home.glob("targets/*/include"), default=None):
            variables["CUDA_INC_PATH"] = included.as_posix()
    if is_pinned and spec.against_folder and cell.target.os == "linux":
        # torch's headers include those of cuBLAS and cuSPARSE, which its own dependencies have and a toolkit may lack.
        headers = (path.relative_to(spec.against_folder) for path in spec.against_folder.glob("nvidia/*/include"))
        paths["CPATH"] = [f"{folder}/{path.as_posix()}" for path in sorted(headers)]
    stated = {name: value for name, value in variables.items() if name not in cell.environment}
    return Recipe(variables=stated, paths={name: folders for name, folders in paths.items() if folders})


def launching_nvcc(spec: BuildSpec, launcher: str) -> Recipe:
    """Return the variable that makes torch.utils.cpp_extension start nvcc through a compiler cache."""
    nvcc = spec.recipe.variables.get("CUDACXX")
    is_pinned = any(pin.name == NAME for pin in spec.against)
    if not (nvcc and is_pinned) or spec.on_windows or "PYTORCH_NVCC" in spec.variables:
        return Recipe()
    return Recipe(variables={"PYTORCH_NVCC": shlex.join([launcher, nvcc])})


def check_cuda(folder: Path, version: str, toolkit: str) -> list[str]:
    """Raise BuildError if the torch in `folder` is built for the CPU, or for another major CUDA than `toolkit`.

    Return a note if only the minor version differs.
    """
    file = folder / "torch" / "version.py"
    stated = re.search(
        r"""(?m)^cuda\b[^=\n]*= *['"]?([\d.]+|None)""", file.read_text("utf-8") if file.is_file() else ""
    )
    labelled = re.search(r"\+(?:cu(\d+)(\d)|cpu)$", version)
    own = stated[1] if stated else labelled and (f"{labelled[1]}.{labelled[2]}" if labelled[1] else "None")
    if not own:
        return []
    way_out = f'Under "build-against", give torch an "index" that has its builds for CUDA {toolkit}'
    if own == "None":
        raise BuildError(f"torch {version} is built for the CPU alone, and this variant for CUDA {toolkit}. {way_out}")
    if own.split(".")[0] != toolkit.split(".")[0]:
        cause = f"torch {version} is built for CUDA {own}, and this variant's toolkit is CUDA {toolkit}"
        raise BuildError(f'{cause}. {way_out}, or set cuda: "{own}"')
    is_same = own.split(".")[:2] == toolkit.split(".")[:2]
    return [] if is_same else [f"torch {version} is built for CUDA {own}, and this wheel with CUDA {toolkit}"]
