"""Divide a plan's cells among the jobs of a CI matrix."""

import math
from collections.abc import Collection
from typing import Any

from shipway.ci.placement import OWN_PYTHON, Placement, brings_python, place, pythons_for_tests
from shipway.ci.registry import CI_PROVIDERS
from shipway.errors import UsageError
from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.pythons import has_stable_abi

MAX_JOBS = 256


def stages(plan: Plan) -> dict[str, list[Cell]]:
    """Group the cells into stages that run one after another, keyed by output name: "matrix", "matrix2" and so on.

    A cell comes a stage after the last one that it needs. The NuGet cells that are packed last are left out.
    """
    depths: dict[str, int] = {}
    found: dict[int, list[Cell]] = {}
    for cell in (cell for cell in plan.cells if not cell.traits.is_restored_by_dotnet):
        depths[cell.id] = max((depths[name] for name in cell.needs), default=0) + 1
        found.setdefault(depths[cell.id], []).append(cell)
    return {f"matrix{depth}" if depth > 1 else "matrix": found[depth] for depth in sorted(found)}


def jobs(plan: Plan, provider: str, stage: str = "matrix", left_out: Collection[str] = ()) -> list[dict[str, Any]]:
    """Return a stage's matrix jobs, one for each cell or group of cells.

    If there would be more jobs than the service allows, several cells or groups share a job.
    """
    many_pythons = CI_PROVIDERS[provider].is_github
    cells = [cell for cell in stages(plan).get(stage, ()) if cell.id not in left_out]
    kinds: dict[tuple[Placement, str, str], list[list[Cell]]] = {}
    for batch in _batches(plan, cells, provider):
        placement = place(batch[0], provider)
        python = "" if many_pythons else next(iter(pythons_for_tests(plan, batch[0], placement.hosted)), "")
        kinds.setdefault((placement, python if has_stable_abi(python) else "", _own_steps(plan, batch[0])), []).append(
            batch
        )
    if len(kinds) > MAX_JOBS:
        raise UsageError(f"the plan needs {len(kinds)} kinds of runner, and a run can have {MAX_JOBS} jobs")
    size = 1
    while sum(math.ceil(len(batches) / size) for batches in kinds.values()) > MAX_JOBS:
        size += 1
    entries = []
    for (placement, python, steps), batches in kinds.items():
        for start in range(0, len(batches), size):
            share = [cell for batch in batches[start : start + size] for cell in batch]
            every = [version for cell in share for version in pythons_for_tests(plan, cell, placement.hosted)]
            entries.append(_job(share, placement, every if many_pythons else [python]) | {"steps": steps})
    return entries


def _batches(plan: Plan, cells: list[Cell], provider: str) -> list[list[Cell]]:
    """Group the cells into lists that have to stay in one job, as `ci.group-pythons` asks."""
    stated = plan.release.settings.ci.group_pythons
    batches: dict[object, list[Cell]] = {}
    for cell in cells:
        placement = place(cell, provider)
        # One such cell can take hours, or most of a runner's disk.
        is_heavy = cell.accelerator or plan.release.built_against(cell.variant)
        # A job that can set up just one Python needs a builder that brings the others.
        has_its_python = CI_PROVIDERS[provider].is_github or brings_python(cell)
        shares = cell.compiles and has_its_python and (not is_heavy if stated is None else stated)
        # Emulation is slow, so each such platform keeps a job of its own.
        group = (cell.variant, placement, _own_steps(plan, cell), placement.emulated and cell.platform)
        batches.setdefault(group if shares else cell.id, []).append(cell)
    return list(batches.values())


def _own_steps(plan: Plan, cell: Cell) -> str:
    """Return the numbers of the `ci.before` steps that apply to a cell, each between commas, as in ",1,,3,"."""
    steps = enumerate(plan.release.settings.ci.before, 1)
    return "".join(f",{number}," for number, step in steps if step.applies_to(cell.variant, cell.platform))


def _job(cells: list[Cell], placement: Placement, pythons: list[str]) -> dict[str, Any]:
    """Return the matrix entry of a job that builds these cells: its name, its runner, and what to set up on it."""
    return {
        "name": cells[0].id if len(cells) == 1 else f"{cells[0].id}-and-{len(cells) - 1}-more",
        "cells": ",".join(cell.id for cell in cells),
        "runner": list(placement.labels),
        # These Pythons are set up for the smoke tests. The last becomes the default.
        "pythons": "\n".join([*dict.fromkeys(filter(None, pythons)), OWN_PYTHON]),
        "compiles": any(cell.compiles for cell in cells),
        "cuda": placement.toolkit,
        "emulated": placement.emulated,
        "rustTarget": placement.rust_target,
    }


def outputs(plan: Plan, provider: str, left_out: Collection[str] = ()) -> str:
    """Return the job matrices and other outputs that the plan job prints for the later jobs.

    The cells that are `left_out` are published already.
    """
    wanted = [cell for cell in plan.cells if cell.id not in left_out]
    matrices = {stage: jobs(plan, provider, stage, left_out) for stage in stages(plan)}
    texts = {
        "nuget": ",".join(cell.id for cell in wanted if cell.traits.is_restored_by_dotnet),
        "needed": str(bool(wanted)).lower(),
        # A service fails on a matrix without jobs, so the workflow skips the stages that are not named here.
        "stages": "".join(f",{stage}," for stage, own in matrices.items() if own),
    }
    return CI_PROVIDERS[provider].outputs(matrices, texts)
