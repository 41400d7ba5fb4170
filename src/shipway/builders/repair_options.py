"""The libraries that a repair tool has to leave out, in that tool's own terms."""

import re

from shipway.pipeline.backends import backend_named
from shipway.pipeline.spec import BuildSpec


def repair_options(spec: BuildSpec) -> list[str]:
    """Return the arguments for the platform's repair tool. Each tool has its own idea of a pattern."""
    patterns, system = list(spec.unbundled), spec.cell.target.os
    options = []
    if system == "windows":
        patterns = [re.sub(r"\[[^]]*\]|[^\w.+-]", "*", pattern) for pattern in patterns]
        if not backend_named(spec.backend).builds_for_python:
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
