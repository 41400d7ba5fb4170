"""Deal a plan's cells out to jobs."""

import json
import math
import re
from typing import Any, NamedTuple

from packaging.version import Version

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


class _Machine(NamedTuple):
    runner: tuple[str, ...]
    cuda: str
    """The toolkit to set up on it."""
    emulated: bool
    python: str
    """Only on Azure, where a job can set up one more Python and not a list of them."""


def _machine(plan: Plan, cell: Cell, provider: str) -> _Machine:
    platform = PLATFORMS[cell.platform or "linux-x86_64"]
    needs_toolkit = cell.accelerator == "cuda" and platform.os == "windows"
    cuda = (plan.release.settings.variants[str(cell.variant)].cuda or DEFAULT_CUDA) if needs_toolkit else ""
    emulated = provider == "azure" and (platform.os, platform.arch) == ("linux", "aarch64") and not cell.runner
    python = _python_for_tests(cell) if provider == "azure" and not str(cell.python).endswith("t") else ""
    return _Machine(cell.runner or (RUNNERS[provider][platform.os, platform.arch],), cuda, emulated, python)


def _python_for_tests(cell: Cell) -> str:
    """Empty if shipway's own Python can install the cell's wheel."""
    if cell.python is None or cell.python == OWN_PYTHON:
        return ""
    return cell.python if cell.abi == "cpython" or Version(cell.python.rstrip("t")) > Version(OWN_PYTHON) else ""


def jobs(plan: Plan, provider: str) -> list[dict[str, Any]]:
    """One for each cell. Past the service's limit, cells for the same kind of machine share a job."""
    groups: dict[_Machine, list[Cell]] = {}
    for cell in plan.cells:
        if cell.kind != "nuget":
            groups.setdefault(_machine(plan, cell, provider), []).append(cell)
    if len(groups) > MAX_JOBS:
        raise UsageError(f"the plan needs {len(groups)} kinds of runner, and a run can have {MAX_JOBS} jobs")
    size = 1
    while sum(math.ceil(len(cells) / size) for cells in groups.values()) > MAX_JOBS:
        size += 1
    entries = []
    for (runner, cuda, emulated, python), cells in groups.items():
        for share in (cells[start : start + size] for start in range(0, len(cells), size)):
            pythons = [python] if provider == "azure" else dict.fromkeys(map(_python_for_tests, share))
            entries.append(
                {
                    "name": share[0].id + f"-and-{len(share) - 1}-more" * (len(share) > 1),
                    "cells": ",".join(cell.id for cell in share),
                    "runner": list(runner),
                    # For the smoke tests. The last becomes the default.
                    "pythons": "\n".join([*filter(None, pythons), OWN_PYTHON]),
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
