"""Which runner a cell gets, and what has to be set up on it."""

from typing import NamedTuple

from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import PLATFORMS, Platform
from shipway.pipeline.pythons import release_of
from shipway.pipeline.runners import DEFAULT_CUDA, Runner, Toolkit, default_runner, find_runner, find_toolkit
from shipway.registries import CI_PROVIDERS
from shipway.smoke.cases import pythons_of

# The Python that shipway itself runs on.
OWN_PYTHON = "3.12"
_RUST_SYSTEMS = {"windows": "pc-windows-msvc", "macos": "apple-darwin"}


class Placement(NamedTuple):
    labels: tuple[str, ...]
    hosted: Runner | None
    """None for a runner of the user's own."""
    cuda: str
    """The toolkit to set up before the build."""
    micromamba: bool
    """A toolkit comes from conda-forge, and the runner has no conda."""
    emulated: bool
    rust_target: str


def platform_of(cell: Cell) -> Platform:
    return PLATFORMS[cell.platform or "linux-x86_64"]


def cuda_version(plan: Plan, cell: Cell) -> str | None:
    if cell.accelerator != "cuda":
        return None
    return plan.release.settings.variants[str(cell.variant)].cuda or DEFAULT_CUDA


def uses_cibuildwheel(cell: Cell) -> bool:
    return cell.platform is not None and cell.requested_builder in ("auto", "cibuildwheel")


def usual_runner(provider: str, platform: Platform, toolkit: Toolkit | None = None) -> Runner:
    arch = "aarch64" if platform.runs_on("aarch64") else platform.arch
    return default_runner(provider, platform.os, arch, toolkit)


def place(plan: Plan, cell: Cell, provider: str) -> Placement:
    platform, version = platform_of(cell), cuda_version(plan, cell)
    toolkit = find_toolkit(version) if version else None
    labels = cell.runner or usual_runner(provider, platform, toolkit).labels[:1]
    service = CI_PROVIDERS.get(provider)
    hosted = None if len(labels) > 1 and service.runner_has_many_labels else find_runner(provider, labels[0])
    in_container = platform.os == "linux" and uses_cibuildwheel(cell)
    # A Linux machine of the user's own has its own toolkit.
    sets_cuda_up = not in_container and (hosted is not None or platform.os == "windows")
    mounts_toolkit = in_container and toolkit is not None and not toolkit.image and not cell.image
    foreign = hosted is not None and not platform.runs_on(hosted.arch)
    absent = [arch for arch in platform.arches() if hosted and arch not in (hosted.arch, "x86")]
    return Placement(
        labels,
        hosted,
        cuda=version if version and sets_cuda_up else "",
        micromamba=bool(version and (sets_cuda_up or mounts_toolkit) and not (hosted and hosted.conda)),
        emulated=in_container and foreign,
        rust_target=f"{absent[0]}-{_RUST_SYSTEMS[platform.os]}" if absent and platform.os != "linux" else "",
    )


def pythons_for_tests(plan: Plan, cell: Cell, hosted: Runner | None) -> list[str]:
    """The oldest and the newest that the service has for the cell's wheel. shipway's own is set up anyway."""
    wanted = pythons_of(plan.release, cell) if cell.python else ()
    offered = [python for python in wanted if not hosted or release_of(python) >= hosted.oldest_python]
    return [python for python in dict.fromkeys([*offered[:1], *offered[-1:]]) if python != OWN_PYTHON]
