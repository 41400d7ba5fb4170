"""Which runner a cell gets, and what has to be set up on it."""

from typing import NamedTuple

from shipway.builders.builder import Builder
from shipway.builders.selection import BUILDERS
from shipway.ci.registry import CI_PROVIDERS
from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import PLATFORMS, RUST_SYSTEMS, Platform
from shipway.pipeline.pythons import release_of
from shipway.pipeline.runners import HostedRunner, Version, default_runner, find_runner
from shipway.pipeline.smoke_cases import pythons_of
from shipway.toolkits.registry import toolkit_for

# The Python that shipway itself runs on.
OWN_PYTHON = "3.12"


class Placement(NamedTuple):
    labels: tuple[str, ...]
    hosted: HostedRunner | None
    """The hosted runner, or None for a runner of the user's own."""
    toolkit: str
    """The version of the toolkit to set up before the build."""
    emulated: bool
    rust_target: str


def platform_of(cell: Cell) -> Platform:
    return PLATFORMS[cell.platform or "linux-x86_64"]


def builder_in_ci(cell: Cell) -> Builder | None:
    """Return the builder that compiles a cell in CI, where "auto" means the first, or None if nothing is compiled."""
    name = next(iter(BUILDERS)) if cell.requested_builder == "auto" else cell.requested_builder
    return BUILDERS[name] if cell.compiles else None


def brings_python(cell: Cell) -> bool:
    return (builder := builder_in_ci(cell)) is not None and builder.brings_python


def uses_container(cell: Cell) -> bool:
    """Return whether the cell is built in a container in CI, as Linux cells are under cibuildwheel."""
    return (builder := builder_in_ci(cell)) is not None and builder.uses_container(cell)


def usual_runner(provider: str, platform: Platform, newest_msvc: Version | None = None) -> HostedRunner:
    arch = "aarch64" if platform.runs_on("aarch64") else platform.arch
    if platform.is_a_guest:
        # Android's and Pyodide's compilers run on x86-64, and iOS's simulator needs Apple's own processors.
        arch = "aarch64" if platform.os == "ios" else "x86_64"
    return default_runner(provider, platform.built_on, arch, newest_msvc)


def place(cell: Cell, provider: str) -> Placement:
    """Return the runner that a cell gets on a CI service, and what has to be set up on it.

    That can be a toolkit, an emulator or a Rust target.
    """
    platform = platform_of(cell)
    toolkit = toolkit_for(cell.accelerator)
    version = toolkit.ci_version(cell)
    labels = cell.runner or usual_runner(provider, platform, toolkit.newest_msvc(version)).labels[:1]
    hosted = None if len(labels) > 1 and CI_PROVIDERS[provider].is_github else find_runner(provider, labels[0])
    in_container = uses_container(cell)
    # A Linux machine of the user's own has its own toolkit.
    sets_toolkit_up = not in_container and (hosted is not None or platform.os == "windows")
    foreign = hosted is not None and not platform.runs_on(hosted.arch)
    absent = [arch for arch in platform.arches() if hosted and arch not in (hosted.arch, "x86")]
    return Placement(
        labels,
        hosted,
        toolkit=version if sets_toolkit_up else "",
        emulated=in_container and foreign,
        rust_target=f"{absent[0]}-{RUST_SYSTEMS[platform.os]}" if absent and platform.os in RUST_SYSTEMS else "",
    )


def pythons_for_tests(plan: Plan, cell: Cell, hosted: HostedRunner | None) -> list[str]:
    """Return the oldest and the newest Python that a runner can set up to test the cell's wheel.

    The version that shipway runs on is left out, since it is set up anyway.
    """
    wanted = pythons_of(plan.release, cell) if cell.python else ()
    offered = [python for python in wanted if not hosted or release_of(python) >= hosted.oldest_python]
    return [python for python in dict.fromkeys([*offered[:1], *offered[-1:]]) if python != OWN_PYTHON]
