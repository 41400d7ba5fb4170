"""The libraries that a repair tool has to leave out, in that tool's own terms."""

import re

from shipway.pipeline.backends import backend_named
from shipway.pipeline.spec import BuildSpec


def repair_options(spec: BuildSpec) -> list[str]:
    """Return the arguments that keep auditwheel, delocate or delvewheel from bundling the excluded libraries.

    Each tool has its own idea of a pattern.
    """
    patterns = list(spec.unbundled)
    system = spec.cell.target.os
    options = []
    if system == "windows":
        patterns = [re.sub(r"\[[^]]*\]|[^\w.+-]", "*", pattern) for pattern in patterns]
        if not backend_named(spec.backend).builds_for_python:
            # delvewheel would otherwise look only at extension modules.
            options.append("--analyze-existing")
    elif system == "macos" and patterns:
        patterns = list(filter(None, map(_substring, patterns)))
        # delocate fails on an absent library before it looks at what is excluded. The gate reports any other library
        # that is absent.
        options.append("--ignore-missing-dependencies")
    for pattern in patterns:
        options += ["--exclude", pattern]
    return options


def _substring(pattern: str) -> str:
    """Return the longest literal part of a library's name pattern, without its version, for delocate's --exclude.

    delocate looks for a substring in a library's real path, which can have a version that its name lacks.
    """
    stem = re.sub(r"(\.\d+)*\.dylib$", ".", f"/{pattern}")
    pieces = re.split(r"\[[^]]*\]|[*?]", stem)
    return max((piece for piece in pieces if piece.strip("/.")), key=len, default="")
