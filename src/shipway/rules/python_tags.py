"""Which Pythons a wheel's name and metadata admit."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from shipway.inspect.facts import Artifact
from shipway.pipeline.wheel_variants import split_label

# A browser adds a number such as " (1)" to the name of a second download.
_COPY = re.compile(r" ?\(\d+\)(?=\.whl$)", re.IGNORECASE)


def wheel_name(artifact: Artifact) -> str:
    """Return a wheel's file name, without the " (1)" that a browser adds to a second download."""
    return _COPY.sub("", artifact.file.name)


def python_tags(artifact: Artifact) -> frozenset[tuple[str, str]]:
    """Return the pairs of interpreter and ABI tags in a wheel's name, such as ("cp311", "abi3")."""
    parts = split_label(wheel_name(artifact))[0].split("-")
    if artifact.kind != "wheel" or len(parts) < 5:
        return frozenset()
    return frozenset((python, abi) for python in parts[-3].split(".") for abi in parts[-2].split("."))


def requires_python(artifact: Artifact) -> SpecifierSet:
    try:
        return SpecifierSet(",".join(artifact.metadata.core.get("requires-python", ())) if artifact.metadata else "")
    except InvalidSpecifier:
        return SpecifierSet()


def version_of(interpreter: str) -> tuple[int, int] | None:
    """Return the Python version in an interpreter tag, such as (3, 11) for cp311, or None for one like py3."""
    found = re.fullmatch(r"[a-z]+(\d)(\d+)", interpreter)
    return (int(found[1]), int(found[2])) if found else None


def admits(tag: tuple[str, str], other: tuple[str, str]) -> bool:
    """Return whether a wheel with `tag` installs on every Python where a wheel with `other` does.

    Each is a pair of an interpreter tag and an ABI tag.
    """
    (python, abi), (other_python, other_abi) = tag, other
    old_enough = (version_of(python) or (3, 0)) <= (version_of(other_python) or (3, 0))
    if abi in ("abi3", "abi3t"):
        same_threading = abi.endswith("t") == other_abi.endswith("t")
        return other_python.startswith("cp") and same_threading and old_enough
    if abi == "none":
        is_generic = python.startswith("py" + re.sub(r"\D", "", other_python)[:1])
        return python == other_python or (is_generic and old_enough)
    return tag == other


def shown(tag: tuple[str, str]) -> str:
    """Return a short label for a pair of interpreter and ABI tags, such as cp313t, py3 or cp311-abi3."""
    python, abi = tag
    return abi if abi.startswith(python) else python if abi == "none" else f"{python}-{abi}"
