"""The libraries that a repair tool has to leave out, in that tool's own terms."""

import re

from shipway.builders.job import Job
from shipway.pipeline.accelerators import ACCELERATORS
from shipway.pipeline.cells import CarrierCell, PlatformWheelCell


def excluded_libraries(job: Job[PlatformWheelCell]) -> list[str]:
    """Patterns for what users get elsewhere. A GPU runtime would also make the wheel outgrow an index."""
    accelerator = ACCELERATORS.get(job.cell.accelerator or "")
    windows = job.cell.target.os == "windows"
    forms = ("{}.dll", "{}64_*.dll", "{}_*.dll") if windows else ("lib{}.so*", "lib{}[0-9_-]*.so*")
    runtime = [form.format(stem) for stem in (accelerator.repair_excludes if accelerator else ()) for form in forms]
    return [*runtime, *job.release.settings.external]


def repair_options(job: Job[PlatformWheelCell]) -> list[str]:
    """What the platform's repair tool is told, under either builder. Each has its own idea of a pattern."""
    patterns, system = excluded_libraries(job), job.cell.target.os
    options = []
    if system == "windows":
        patterns = [re.sub(r"\[[^]]*\]|[^\w.+-]", "*", pattern) for pattern in patterns]
        if isinstance(job.cell, CarrierCell):
            # It would look at extension modules only.
            options.append("--analyze-existing")
    elif system == "macos" and patterns:
        patterns = list(filter(None, map(_substring, patterns)))
        # It fails on an absent library before it looks at what is excluded. The gate reports any other that is absent.
        options.append("--ignore-missing-dependencies")
    for pattern in patterns:
        options += ["--exclude", pattern]
    return options


def _substring(pattern: str) -> str:
    """delocate looks for this in a library's real path, which can have a version that its name has not."""
    stem = re.sub(r"(\.\d+)*\.dylib$", ".", f"/{pattern}")
    pieces = re.split(r"\[[^]]*\]|[*?]", stem)
    return max((piece for piece in pieces if piece.strip("/.")), key=len, default="")
