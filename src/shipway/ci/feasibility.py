"""Refuse a plan that is sure to fail on a CI service, and warn of one that may."""

from collections.abc import Iterator

from shipway.builders.builder import Builder
from shipway.ci.placement import builder_in_ci, place, platform_of, uses_container, usual_runner
from shipway.errors import UsageError
from shipway.pipeline import runners
from shipway.pipeline.backends import backend_named
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.platforms import OS_TITLES
from shipway.pipeline.project import lookup, read_toml
from shipway.pipeline.pythons import release_of
from shipway.pipeline.runners import HostedRunner
from shipway.pipeline.smoke_cases import needs_a_gpu
from shipway.toolkits.registry import toolkit_for
from shipway.toolkits.toolkit import CiJob
from shipway.wording import some


def refuse_what_must_fail(pipeline: Pipeline, provider: str) -> list[str]:
    """Raise UsageError if any cell is sure to fail on this CI service, and say what would work instead.

    Return a warning for each fault that a runner or a step of the user's own may make up for.
    """
    own_settings = str(lookup(read_toml(pipeline.project_folder / "pyproject.toml"), "tool", "cibuildwheel"))
    found: dict[tuple[str, bool], list[str]] = {}
    for cell in (cell for cell in pipeline.plan.cells if cell.traits.builds_code):
        for fault in _faults(pipeline.plan, cell, provider, own_settings):
            found.setdefault(fault, []).append(cell.id)
    if lines := [f"{some(cells)}: {fault}" for (fault, is_sure), cells in found.items() if is_sure]:
        raise UsageError("\n  ".join([f"{pipeline.file}: these cells cannot be built in CI:", *lines]))
    return [f"warning: {some(cells)} may fail in CI: {fault}" for (fault, _), cells in found.items()]


def _faults(plan: Plan, cell: Cell, provider: str, own_settings: str) -> Iterator[tuple[str, bool]]:
    """Yield each reason why a cell would fail, and whether that is sure."""
    builder = builder_in_ci(cell)
    placement = place(cell, provider)
    label = placement.labels[0]
    if len(placement.labels) == 1 and label.lower() in runners.RETIRED_LABELS:
        yield f'the runner {label} has been retired. Use "{_nearest_label(cell, provider)}"', False
    if placement.hosted and builder:
        yield from ((text, not cell.runner) for text in _runner_faults(plan, cell, builder, placement.hosted, provider))
    if builder and cell.python and (fault := builder.why_no_python(cell)):
        yield fault, True
    toolkit = toolkit_for(cell.accelerator)
    job = CiJob(label if placement.hosted else None, uses_container(cell), bool(placement.toolkit), own_settings)
    yield from ((fault, True) for fault in toolkit.ci_faults(cell, job))
    if lack := toolkit.ci_lack(cell, job):
        ci = plan.release.settings.ci
        on_the_runner = ci.job("build").before or any(s.applies_to(cell.variant, cell.platform) for s in ci.before)
        in_the_container = "before-all" in own_settings or plan.release.steps(cell.variant, cell.platform, cell.python)
        yield lack, not (in_the_container if job.in_container else on_the_runner or cell.runner)


def untested_in_ci(plan: Plan, provider: str) -> Iterator[str]:
    """Yield a warning for each reason why the tests of some wheels will not run on this service's hosted runners."""
    by_reason: dict[str, list[str]] = {}
    for cell in (cell for cell in plan.cells if cell.traits.is_installed_by_pip):
        runner = place(cell, provider).hosted
        platform = platform_of(cell)
        is_native = runner and runner.os == platform.os and runner.arch in platform.arches() and not platform.musl
        if runner and not uses_container(cell):
            if cell.platform and not is_native:
                by_reason.setdefault(f"{runner.labels[0]} cannot run code for {platform.name}", []).append(cell.id)
            elif cell.abi == "cpython" and release_of(str(cell.python)) < runner.oldest_python:
                by_reason.setdefault(f"{runner.labels[0]} has no such Python", []).append(cell.id)
        if not plan.release.settings.ci.gpu_runner and needs_a_gpu(plan, cell):
            by_reason.setdefault('they need a GPU, and the pipeline names no "ci.gpu-runner"', []).append(cell.id)
    yield from (f"warning: tests of {some(cells)} will not run in CI: {why}" for why, cells in by_reason.items())


def _nearest_label(cell: Cell, provider: str) -> str:
    return usual_runner(provider, platform_of(cell)).labels[0]


def _runner_faults(plan: Plan, cell: Cell, builder: Builder, runner: HostedRunner, provider: str) -> Iterator[str]:
    """Yield each reason why a hosted runner cannot build the cell, such as its system, processor or Pythons."""
    platform = platform_of(cell)
    label = (cell.runner or runner.labels)[0]
    nearest = f'Use the runner "{_nearest_label(cell, provider)}"'
    backend = plan.release.project_of(cell.variant).backend
    lacks_cross_file = backend_named(backend).needs_cross_file and "--cross-file" not in str(cell.config_settings)
    is_native = not (builder.cross_compiles or builder.brings_python)
    if platform.is_a_guest and not builder.brings_python:
        yield f'only cibuildwheel builds for {platform.name}. Set "builder: cibuildwheel"'
    elif not builder.cross_compiles and runner.os != platform.built_on:
        yield f"{label} runs {OS_TITLES[runner.os]}, and cannot build for {OS_TITLES[platform.os]}. {nearest}"
    elif is_native and (runner.arch not in platform.arches() or platform.musl):
        yield (
            f"on {label} the {cell.requested_builder} builder cannot build for {platform.name}. "
            'Set "builder: cibuildwheel"'
        )
    elif uses_container(cell):
        if not runner.containers:
            yield f"{label} has no container engine. {nearest}"
    elif platform.name == "windows-arm64" and runner.arch != "aarch64" and lacks_cross_file:
        yield (
            f"{backend} cannot build for Arm on {label} without a --cross-file under config-settings. "
            "Give one, or name an Arm runner"
        )
    needs_its_python = not builder.brings_python and cell.abi == "cpython"
    if needs_its_python and release_of(str(cell.python)) < runner.oldest_python:
        yield f'Python {cell.python} cannot be set up on {label}. Use "3.{runner.oldest_python[1]}" or later'
