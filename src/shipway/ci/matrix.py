"""Deal a plan's cells out to jobs."""

import json
import math
import re
from typing import Any

from shipway.ci.placement import OWN_PYTHON, Placement, place, python_for_tests
from shipway.errors import UsageError
from shipway.pipeline.planning import Cell, Plan

PROVIDERS = ("github", "azure")
MAX_JOBS = 256


def jobs(plan: Plan, provider: str) -> list[dict[str, Any]]:
    """One for each cell. Past the service's limit, cells for the same kind of machine share a job."""
    groups: dict[tuple[Placement, str], list[Cell]] = {}
    for cell in plan.cells:
        if cell.kind != "nuget":
            placement = place(plan, cell, provider)
            # On Azure a job can set up one more Python, not a list of them, and none that is free-threaded.
            alone = provider == "azure" and not str(cell.python).endswith("t")
            groups.setdefault((placement, python_for_tests(cell, placement.hosted) if alone else ""), []).append(cell)
    if len(groups) > MAX_JOBS:
        raise UsageError(f"the plan needs {len(groups)} kinds of runner, and a run can have {MAX_JOBS} jobs")
    size = 1
    while sum(math.ceil(len(cells) / size) for cells in groups.values()) > MAX_JOBS:
        size += 1
    entries = []
    for (placement, python), cells in groups.items():
        for share in (cells[start : start + size] for start in range(0, len(cells), size)):
            pythons = (
                [python] if provider == "azure" else dict.fromkeys(python_for_tests(c, placement.hosted) for c in share)
            )
            entries.append(
                {
                    "name": share[0].id + f"-and-{len(share) - 1}-more" * (len(share) > 1),
                    "cells": ",".join(cell.id for cell in share),
                    "runner": list(placement.labels),
                    # For the smoke tests. The last becomes the default.
                    "pythons": "\n".join([*filter(None, pythons), OWN_PYTHON]),
                    "cuda": placement.cuda,
                    "emulated": placement.emulated,
                    "micromamba": placement.micromamba,
                    "rustTarget": placement.rust_target,
                }
            )
    return entries


def outputs(plan: Plan, provider: str) -> str:
    """What the plan job prints, in the form in which the service takes a job's outputs."""
    entries, nuget = jobs(plan, provider), ",".join(cell.id for cell in plan.cells if cell.kind == "nuget")
    if provider == "github":
        return f"matrix={json.dumps({'include': entries})}\nnuget={nuget}"
    legs = {
        f"j{number}_{entry['name']}".replace("-", "_").replace(".", "_")[:100]: {
            **{key: entry[key] for key in ("name", "cells", "cuda", "rustTarget")},
            **_azure_pool(azure_text(entry["runner"][0])),
            # Azure turns each of these into an environment variable, and PYTHON means something to builds.
            "testPython": entry["pythons"].rpartition("\n")[0],
            "emulated": str(entry["emulated"]).lower(),
        }
        for number, entry in enumerate(entries)
    }
    values = {"matrix": json.dumps(legs), "nuget": nuget}
    return "\n".join(f"##vso[task.setvariable variable={name};isOutput=true]{value}" for name, value in values.items())


def _azure_pool(label: str) -> dict[str, str]:
    """A label is a hosted image, or else the name of a pool."""
    hosted = re.fullmatch(r"(ubuntu|windows|macos)-(latest|\d.*)", label, re.IGNORECASE)
    return {"agentPool": "Azure Pipelines", "image": label} if hosted else {"agentPool": label, "image": ""}


def azure_text(text: str) -> str:
    if any(sign in text for sign in ("$(", "$[", "${{", "##vso")):
        raise UsageError(
            f'Azure Pipelines would evaluate "{text}", and has no way to quote it. Leave out the "$" or "##"'
        )
    return text
