"""Say before anything is built what would build each cell here, and which of its tests and trials cannot run."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shipway.builders.selection import BUILDERS, Choice, choose_builder
from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.host.containers import running_engine
from shipway.host.interpreters import python_for
from shipway.machines import machine_for, oldest, qemu
from shipway.machines.gpu import why_no_gpu
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.nuget import dotnet_test_targets
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.smoke_cases import cases_for, needs_a_gpu
from shipway.release.building.training_runs import training_runs
from shipway.rules.targets import Target


def choose_all(pipeline: Pipeline, plan: Plan) -> dict[str, Choice]:
    """Return, by cell id, the builder that each cell would get on this machine, or why it cannot be built here."""
    # The search for an absent Python starts every other Python, and Docker answers slowly, so these run in parallel.
    with ThreadPoolExecutor() as pool:
        if any(cell.compiles and cell.target.os == "linux" for cell in plan.cells):
            pool.submit(running_engine)
        for python, abi in {(cell.python, cell.abi) for cell in plan.cells if cell.python}:
            pool.submit(python_for, python, abi)
    choices: dict[str, Choice] = {}
    by_demands: dict[str, Choice] = {}
    for cell in plan.cells:
        if blocked := [needed for needed in cell.needs if choices[needed].builder is None]:
            choices[cell.id] = Choice(None, f"it is made from {', '.join(blocked)}")
            continue
        # A large matrix repeats the same demands under many names.
        demands = repr(replace(cell, id="", name="", variant=pipeline.release.folder_of(cell.variant)))
        if demands not in by_demands:
            by_demands[demands] = choose_builder(cell, pipeline.of_variant(cell.variant), None)
        choices[cell.id] = by_demands[demands]
    return choices


def obstacles_to_testing(plan: Plan, choices: Mapping[str, Choice]) -> dict[str, list[str]]:
    """Return, by cell id, why some of the tests and trials of a cell that can be built here will not run here."""
    by_demands: dict[object, list[str]] = {}
    found = {}
    for cell in plan.cells:
        builder = choices[cell.id].builder
        demands = (cell.name, cell.variant, cell.platform, builder)
        if cell.traits.is_installed_by_pip and builder and demands not in by_demands:
            by_demands[demands] = list(_obstacles(plan, cell, cell, builder))
        for target in dotnet_test_targets(cell, plan.release, plan.cells) if builder else ():
            by_demands.setdefault(demands, []).extend(_obstacles(plan, cell, target, str(builder)))
        found[cell.id] = list(dict.fromkeys(by_demands.get(demands, ()))) if cell.traits.is_uploaded else []
    return found


def _obstacles(plan: Plan, cell: Cell, tested: Cell, builder: str) -> Iterator[str]:
    try:
        training_runs(plan.release, cell, builder)
    except MissingToolError as error:
        yield f"it is built without a profile, as {error}"
    platform = tested.target if tested.platform else None
    in_container = cell.compiles and BUILDERS[builder].uses_container(cell)
    try:
        machine = machine_for(platform, "its own" if in_container else None)
        if cell.traits.is_restored_by_dotnet and not machine.runs_dotnet:
            yield f"shipway does not run .NET on {machine.title}"
        yield from filter(None, (why_no_gpu(accelerator, machine) for accelerator in needs_a_gpu(plan, cell)))
        if not machine.is_this_one and cases_for(plan, cell, plan.release.settings.benchmarks):
            yield f"nothing is timed on {machine.title}"
    except MissingToolError as error:
        yield str(error)
    for trial, find_tool in _tools_for(platform).items() if platform and cell.compiles else ():
        try:
            if trial in plan.release.settings.chosen_trials and cell.traits.is_installed_by_pip:
                find_tool()
        except MissingToolError as error:
            yield str(error)


def _tools_for(platform: Platform) -> dict[str, Callable[[], object]]:
    """Return, for each trial that needs a tool for a platform's wheels, a function that raises if it is missing."""
    found: dict[str, Callable[[], object]] = {}
    if oldest.has_oldest_machine(Target("", platform.os, platform.arches(), musl=platform.musl)):
        found["oldest-machine"] = lambda: oldest.emulator_for(platform.arches()[0])
        if platform == host_platform():
            found["neighbours"] = tools.gnu_cxx
    if platform.name == "linux-aarch64":
        found["large-pages"] = qemu.with_large_pages
    return found
