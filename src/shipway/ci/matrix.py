"""Deal a plan's cells out to jobs."""

import math
from collections.abc import Collection
from typing import Any

from shipway.ci.placement import OWN_PYTHON, Placement, place, pythons_for_tests
from shipway.errors import UsageError
from shipway.pipeline.cells import Cell
from shipway.pipeline.planning import Plan
from shipway.pipeline.pythons import has_stable_abi
from shipway.registries import CI_PROVIDERS

PROVIDERS = CI_PROVIDERS.names
MAX_JOBS = 256


def stages(plan: Plan) -> dict[str, list[Cell]]:
    """By the name of the output that has their jobs. A cell comes a stage after the last one that it needs."""
    depths: dict[str, int] = {}
    found: dict[int, list[Cell]] = {}
    for cell in (cell for cell in plan.cells if not cell.is_packed_last):
        depths[cell.id] = max((depths[name] for name in cell.needs), default=0) + 1
        found.setdefault(depths[cell.id], []).append(cell)
    return {f"matrix{depth}" if depth > 1 else "matrix": found[depth] for depth in sorted(found)}


def jobs(plan: Plan, provider: str, stage: str = "matrix", left_out: Collection[str] = ()) -> list[dict[str, Any]]:
    """One for each cell. Past the service's limit, cells for the same kind of machine share a job."""
    many_pythons = CI_PROVIDERS.get(provider).job_has_many_pythons
    groups: dict[tuple[Placement, str, str], list[Cell]] = {}
    for cell in (cell for cell in stages(plan).get(stage, ()) if cell.id not in left_out):
        placement = place(cell, provider)
        python = "" if many_pythons else next(iter(pythons_for_tests(plan, cell, placement.hosted)), "")
        groups.setdefault((placement, python if has_stable_abi(python) else "", _own_steps(plan, cell)), []).append(
            cell
        )
    if len(groups) > MAX_JOBS:
        raise UsageError(f"the plan needs {len(groups)} kinds of runner, and a run can have {MAX_JOBS} jobs")
    size = 1
    while sum(math.ceil(len(cells) / size) for cells in groups.values()) > MAX_JOBS:
        size += 1
    entries = []
    for (placement, python, steps), cells in groups.items():
        for start in range(0, len(cells), size):
            share = cells[start : start + size]
            every = [version for cell in share for version in pythons_for_tests(plan, cell, placement.hosted)]
            entries.append(_job(share, placement, every if many_pythons else [python]) | {"steps": steps})
    return entries


def _own_steps(plan: Plan, cell: Cell) -> str:
    """The numbers of the pipeline's workflow steps that select it, each between commas."""
    steps = enumerate(plan.release.settings.ci.before, 1)
    return "".join(f",{number}," for number, step in steps if step.applies_to(cell.variant, cell.platform))


def _job(cells: list[Cell], placement: Placement, pythons: list[str]) -> dict[str, Any]:
    return {
        "name": cells[0].id if len(cells) == 1 else f"{cells[0].id}-and-{len(cells) - 1}-more",
        "cells": ",".join(cell.id for cell in cells),
        "runner": list(placement.labels),
        # For the smoke tests. The last becomes the default.
        "pythons": "\n".join([*dict.fromkeys(filter(None, pythons)), OWN_PYTHON]),
        "cuda": placement.toolkit,
        "emulated": placement.emulated,
        "micromamba": placement.micromamba,
        "rustTarget": placement.rust_target,
    }


def outputs(plan: Plan, provider: str, left_out: Collection[str] = ()) -> str:
    """Return what the plan job prints for the later jobs. The cells that are `left_out` are published already."""
    wanted = [cell for cell in plan.cells if cell.id not in left_out]
    matrices = {stage: jobs(plan, provider, stage, left_out) for stage in stages(plan)}
    texts = {
        "nuget": ",".join(cell.id for cell in wanted if cell.is_packed_last),
        "needed": str(bool(wanted)).lower(),
        # A service fails on a matrix without jobs, so the workflow skips the stages that are not named here.
        "stages": "".join(f",{stage}," for stage, own in matrices.items() if own),
    }
    return CI_PROVIDERS.get(provider).outputs(matrices, texts)
