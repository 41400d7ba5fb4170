"""ccache or sccache, in front of a cell's compilers."""

import os
from collections.abc import Mapping
from pathlib import Path

from shipway.builders.backends.recipe import Recipe
from shipway.builders.job import Job
from shipway.errors import MissingToolError, ToolError
from shipway.host import cache, conda_forge, tools
from shipway.pipeline.cells import Cell


def wanted(job: Job[Cell]) -> str | None:
    return job.release.settings.compiler_cache if job.shared and job.shared.uses_compiler_cache else None


def folder(name: str) -> Path:
    store = Path(os.environ.get("SHIPWAY_COMPILER_CACHE_DIR") or cache.root() / "compiled").resolve() / name
    store.mkdir(parents=True, exist_ok=True)
    return store


def fetched(job: Job[Cell], name: str) -> Path | None:
    """A build without it is only slower."""
    try:
        return conda_forge.from_conda_forge([name], job.log)
    except (MissingToolError, ToolError) as error:
        job.note([f"it was built without {name}: {error}"])
        return None


def recipe(name: str, program: str, store: str, sources: str) -> Recipe:
    """`sources` is the folder whose name differs from cell to cell."""
    variables = {f"CMAKE_{language}_COMPILER_LAUNCHER": program for language in ("C", "CXX", "CUDA")}
    if name == "sccache":
        return Recipe(variables=variables | {"SCCACHE_DIR": store, "RUSTC_WRAPPER": program})
    # A compiler's time stamp differs on every runner.
    return Recipe(
        variables=variables | {"CCACHE_DIR": store, "CCACHE_BASEDIR": sources, "CCACHE_COMPILERCHECK": "content"}
    )


def for_this_machine(job: Job[Cell], variables: Mapping[str, str], wraps_compilers: bool) -> Recipe:
    """`wraps_compilers` is for a build that reads only CC and CXX. zig has a cache of its own."""
    if (name := wanted(job)) is None or job.builder == "cross":
        return Recipe()
    program = tools.which(name)
    if program is None and (home := fetched(job, name)):
        program = tools.which(*(str(home / place / name) for place in ("bin", "Library/bin")))
    if program is None:
        return Recipe()
    found = recipe(name, Path(program).as_posix(), str(folder(name)), str(job.work))
    if not wraps_compilers:
        return found
    # By name, because setuptools splits these at spaces.
    wrapped = {key: f"{name} {variables.get(key, usual)}" for key, usual in (("CC", "cc"), ("CXX", "c++"))}
    return found.then(Recipe(variables=wrapped, paths={"PATH": [str(Path(program).parent)]}))
