"""Deal a plan's cells out to jobs."""

import json
import math
from typing import Any

from shipway.errors import UsageError
from shipway.pipeline.accelerators import DEFAULT_CUDA
from shipway.pipeline.planning import Cell, Plan
from shipway.pipeline.platforms import PLATFORMS

PROVIDERS = ("github", "azure")
MAX_JOBS = 256
# The Python that shipway itself runs on.
OWN_PYTHON = "3.12"
# By system and processor. Azure's hosted pool has no Arm machine for Linux or Windows.
RUNNERS = {
    "github": {
        ("linux", "x86_64"): "ubuntu-24.04",
        ("linux", "aarch64"): "ubuntu-24.04-arm",
        ("windows", "x86_64"): "windows-2025",
        ("windows", "x86"): "windows-2025",
        ("windows", "aarch64"): "windows-11-arm",
        ("macos", "aarch64"): "macos-15",
        ("macos", "x86_64"): "macos-15-intel",
    },
    "azure": {
        **dict.fromkeys((("linux", "x86_64"), ("linux", "aarch64")), "ubuntu-24.04"),
        **dict.fromkeys((("windows", "x86_64"), ("windows", "x86"), ("windows", "aarch64")), "windows-2025"),
        **dict.fromkeys((("macos", "aarch64"), ("macos", "x86_64")), "macOS-15"),
    },
}


def _machine(plan: Plan, cell: Cell, provider: str) -> tuple[tuple[str, ...], str, bool]:
    """The runner's labels, the CUDA toolkit to set up on it, and whether it has to emulate the processor."""
    platform = PLATFORMS[cell.platform or "linux-x86_64"]
    needs_toolkit = cell.accelerator == "cuda" and platform.os == "windows"
    cuda = (plan.release.settings.variants[str(cell.variant)].cuda or DEFAULT_CUDA) if needs_toolkit else ""
    emulated = provider == "azure" and (platform.os, platform.arch) == ("linux", "aarch64") and not cell.runner
    return cell.runner or (RUNNERS[provider][platform.os, platform.arch],), cuda, emulated


def jobs(plan: Plan, provider: str) -> list[dict[str, Any]]:
    """One for each cell. Past the service's limit, cells for the same kind of machine share a job."""
    groups: dict[tuple[tuple[str, ...], str, bool], list[Cell]] = {}
    for cell in plan.cells:
        if cell.kind != "nuget":
            groups.setdefault(_machine(plan, cell, provider), []).append(cell)
    if len(groups) > MAX_JOBS:
        raise UsageError(f"the plan needs {len(groups)} kinds of runner, and a run can have {MAX_JOBS} jobs")
    size = 1
    while sum(math.ceil(len(cells) / size) for cells in groups.values()) > MAX_JOBS:
        size += 1
    entries = []
    for (runner, cuda, emulated), cells in groups.items():
        for share in (cells[start : start + size] for start in range(0, len(cells), size)):
            pythons = dict.fromkeys(cell.python for cell in share if cell.python and cell.abi == "cpython")
            entries.append(
                {
                    "name": share[0].id + f"-and-{len(share) - 1}-more" * (len(share) > 1),
                    "cells": ",".join(cell.id for cell in share),
                    "runner": list(runner),
                    # For the smoke tests. The last becomes the default.
                    "pythons": "\n".join([*(python for python in pythons if python != OWN_PYTHON), OWN_PYTHON]),
                    "cuda": cuda,
                    "emulated": emulated,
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
            **{key: entry[key] for key in ("name", "cells", "cuda")},
            "image": azure_text(entry["runner"][0]),
            "emulated": str(entry["emulated"]).lower(),
        }
        for number, entry in enumerate(entries)
    }
    values = {"matrix": json.dumps(legs), "nuget": nuget}
    return "\n".join(f"##vso[task.setvariable variable={name};isOutput=true]{value}" for name, value in values.items())


def azure_text(text: str) -> str:
    if any(sign in text for sign in ("$(", "$[", "${{", "##vso")):
        raise UsageError(
            f'Azure Pipelines would evaluate "{text}", and has no way to quote it. Leave out the "$" or "##"'
        )
    return text
