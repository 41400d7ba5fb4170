"""The tools that a pipeline can need, for `shipway doctor`."""

from shipway.builders.selection import foreseen_image
from shipway.errors import MissingToolError, ToolError
from shipway.host.conda_forge import why_no_download
from shipway.host.containers import running_engine
from shipway.host.dotnet_sdk import can_get_dotnet, global_json, installed_dotnet, satisfies, sdk_asked_for
from shipway.host.tools import compiler, dsymutil, nvcc, version_of, which, zig
from shipway.machines import machine_for
from shipway.machines.qemu import program_for as qemu_for
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import host_platform


def where_it_runs(cell: Cell, builder: str | None) -> tuple[str | None, str | None]:
    """Return the name of the machine that can run a cell's wheel here and None, or None and the reason that none can.

    Both values are None for a cell that pip does not install.
    """
    if not cell.traits.is_installed_by_pip:
        return None, None
    try:
        return machine_for(cell.target if cell.platform else None, foreseen_image(cell, builder)).name, None
    except MissingToolError as error:
        return None, str(error)


def take_inventory(pipeline: Pipeline | None = None) -> dict[str, tuple[str | None, str]]:
    """Map each tool that a pipeline can need to what is installed here (None if nothing), and to how to get it."""
    host = host_platform()
    programs = {
        "C compiler": (compiler(), "install gcc, clang or the Visual Studio build tools"),
        "zig": (zig(), 'install shipway\'s extra "cross"'),
        "nvcc": (nvcc(), 'install the CUDA toolkit, or shipway\'s extra "cuda"'),
        "cargo": (which("cargo"), "install Rust, for maturin and cargo projects"),
        "container engine": (_engine(), "start Docker or Podman, for cibuildwheel's Linux wheels"),
        "dsymutil": (dsymutil(), "install LLVM, for macOS symbols"),
        "wine": (which("wine", "wine64"), "install wine, to run Windows wheels on Linux"),
        "qemu": (qemu_for("aarch64"), "install qemu-user-static, to run aarch64 wheels"),
        "qemu for the oldest machine": (
            qemu_for(host.arch) if host else None,
            "on Linux, install qemu-user-static, to try wheels on the baseline processor",
        ),
    }
    found = {name: (program and version_of(program), how) for name, (program, how) in programs.items()}
    musl = (
        which(f"/lib/ld-musl-{host.arch}.so.1") if host else None,
        "on Linux, install musl, to try musllinux wheels",
    )
    conda = (None if why_no_download() else "py-rattler", "install py-rattler, and unset SHIPWAY_NO_DOWNLOAD")
    return found | {"conda": conda, "musl's loader": musl, ".NET SDK": _dotnet_sdk(pipeline)}


def _engine() -> str | None:
    try:
        return running_engine()
    except MissingToolError:
        return None


def _dotnet_sdk(pipeline: Pipeline | None) -> tuple[str | None, str]:
    """Return the version or source of a .NET SDK that suits the pipeline, and advice on how to get one.

    The first value is None if no such SDK is installed or can be fetched.
    """
    try:
        installed = installed_dotnet()
    except ToolError as error:
        return None, " ".join(str(error).split())
    how = "put dotnet on PATH, or unset SHIPWAY_NO_DOWNLOAD"
    dotnet = pipeline.release.settings.dotnet if pipeline else None
    file = global_json((pipeline.project_folder / dotnet.project).parent) if pipeline and dotnet else None
    if file and not (installed and satisfies(installed, file)):
        asked = f"{sdk_asked_for(file)}, which global.json asks for"
        return None if why_no_download() else f"from conda-forge, if it has {asked}", f"install {asked}"
    if installed:
        return version_of(installed), how
    return "from conda-forge" if can_get_dotnet() else None, how
