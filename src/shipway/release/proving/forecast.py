"""Say before anything is built what would build each cell here, and which of its tests and trials cannot run."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from shipway.builders.selection import Choice, choose_builder, foreseen_image
from shipway.errors import MissingToolError
from shipway.host import tools
from shipway.machines import machine_for, oldest, qemu
from shipway.machines.gpu import why_no_gpu
from shipway.machines.machine import Machine
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.nuget import dotnet_test_targets
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import Platform, host_platform
from shipway.pipeline.smoke_cases import cases_for, needs_a_gpu
from shipway.release.building.training_runs import training_runs
from shipway.rules.targets import Target

_Means = tuple[Machine | str, dict[str, str]]
"""The machine that runs a platform's code here or why none does, and why each trial that lacks a tool cannot run."""


def choose_all(pipeline: Pipeline, plan: Plan) -> dict[str, Choice]:
    """Return, by cell id, the builder that each cell would get on this machine, or why it cannot be built here."""
    choices: dict[str, Choice] = {}
    by_demands: dict[str, Choice] = {}
    for cell in plan.cells:
        if blocked := [needed for needed in cell.needs if choices[needed].builder is None]:
            choices[cell.id] = Choice(None, f"it is made from {', '.join(blocked)}")
            continue
        # A large matrix repeats the same demands under many names.
        unnamed = vars(cell) | {"id": "", "name": "", "variant": pipeline.release.folder_of(cell.variant)}
        demands = repr(tuple(unnamed.values()))
        if demands not in by_demands:
            by_demands[demands] = choose_builder(cell, pipeline.of_variant(cell.variant), None)
        choices[cell.id] = by_demands[demands]
    return choices


def obstacles_to_testing(plan: Plan, choices: Mapping[str, Choice]) -> dict[str, list[str]]:
    """Return, by cell id, why some of the tests and trials of a cell that can be built here will not run here."""
    by_demands: dict[object, list[str]] = {}
    found = {}
    means_for = cache(_means_for)
    for cell in plan.cells:
        builder = choices[cell.id].builder
        demands = (cell.name, cell.variant, cell.platform, builder)
        if cell.traits.is_installed_by_pip and builder and demands not in by_demands:
            by_demands[demands] = list(_obstacles(plan, cell, cell, builder, means_for))
        for target in dotnet_test_targets(cell, plan.release, plan.cells) if builder else ():
            by_demands.setdefault(demands, []).extend(_obstacles(plan, cell, target, str(builder), means_for))
        found[cell.id] = list(dict.fromkeys(by_demands.get(demands, ()))) if cell.traits.is_uploaded else []
    return found


def _obstacles(plan: Plan, cell: Cell, tested: Cell, builder: str, means_for: Callable[..., _Means]) -> Iterator[str]:
    try:
        training_runs(plan.release, cell, builder)
    except MissingToolError as error:
        yield f"it is built without a profile, as {error}"
    machine, missing = means_for(tested.target if tested.platform else None, foreseen_image(cell, builder))
    if isinstance(machine, Machine):
        if cell.traits.is_restored_by_dotnet and not machine.runs_dotnet:
            yield f"shipway does not run .NET on {machine.title}"
        yield from filter(None, (why_no_gpu(accelerator, machine) for accelerator in needs_a_gpu(plan, cell)))
        if not machine.is_this_one and cases_for(plan, cell, plan.release.settings.benchmarks):
            yield f"nothing is timed on {machine.title}"
    else:
        yield machine
    if cell.compiles and cell.traits.is_installed_by_pip:
        yield from (why for trial, why in missing.items() if trial in plan.release.settings.chosen_trials)


def _means_for(platform: Platform | None, image: str | None) -> _Means:
    missing = {}
    for trial, find_tool in _tools_for(platform).items() if platform else ():
        try:
            find_tool()
        except MissingToolError as error:
            missing[trial] = str(error)
    try:
        return machine_for(platform, image), missing
    except MissingToolError as error:
        return str(error), missing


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
