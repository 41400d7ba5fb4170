"""ccache or sccache, in front of a cell's compilers."""

import os
from pathlib import Path

from shipway.builders.job import Request
from shipway.errors import MissingToolError, ToolError
from shipway.host import cache, conda_forge, tools
from shipway.pipeline.backends import backend_named
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import CONTAINER_SOURCES, BuildSpec

_CONTAINER_PROGRAM, _CONTAINER_STORE = "/opt/shipway-compiler-cache", "/opt/shipway-compiled"


def for_this_machine(spec: BuildSpec, request: Request, with_msvc: bool) -> Recipe:
    if (name := _wanted(request)) is None:
        return Recipe()
    if (program := tools.which(name)) is None:
        if isinstance(home := _fetched(name, request), Recipe):
            return home
        program = str(tools.which(*(str(home / place / name) for place in ("bin", "Library/bin"))))
    recipe = _recipe(name, Path(program).as_posix(), str(_store(name)), str(spec.work))
    if with_msvc or not backend_named(spec.backend).reads_only_cc:
        return recipe
    # It is started by name, because setuptools splits CC at spaces.
    return recipe.then(_in_front_of_cc(name)).then(Recipe(paths={"PATH": [str(Path(program).parent)]}))


def for_a_container(spec: BuildSpec, request: Request) -> tuple[tuple[str, ...], Recipe]:
    """Return the volumes and the recipe. conda-forge's build runs in any manylinux image."""
    if (name := _wanted(request)) is None:
        return (), Recipe()
    if spec.cell.target != host_platform():
        note = f"it was built without {name}, which shipway has only for containers of this machine's platform"
        return (), Recipe(notes=(note,))
    if isinstance(home := _fetched(name, request), Recipe):
        return (), home
    program = f"{_CONTAINER_PROGRAM}/bin/{name}"
    recipe = _recipe(name, program, _CONTAINER_STORE, str(CONTAINER_SOURCES)).then(
        Recipe(variables={"CCACHE_UMASK": "000"})
    )
    if backend_named(spec.backend).reads_only_cc:
        recipe = recipe.then(_in_front_of_cc(program))
    return (f"{home}:{_CONTAINER_PROGRAM}:ro", f"{_store(name)}:{_CONTAINER_STORE}"), recipe


def _wanted(request: Request) -> str | None:
    is_on = request.uses_compiler_cache and not os.environ.get("SHIPWAY_NO_COMPILER_CACHE")
    return request.release.settings.compiler_cache if is_on else None


def _store(name: str) -> Path:
    store = Path(os.environ.get("SHIPWAY_COMPILER_CACHE_DIR") or cache.root() / "compiled").resolve() / name
    store.mkdir(parents=True, exist_ok=True)
    return store


def _fetched(name: str, request: Request) -> Path | Recipe:
    """Return the program's home, or else a recipe with only a note: a build without it is only slower."""
    try:
        return conda_forge.from_conda_forge([name], request.log)
    except (MissingToolError, ToolError) as error:
        return Recipe(notes=(f"it was built without {name}: {error}",))


def _in_front_of_cc(launcher: str) -> Recipe:
    return Recipe(compilers={"CC": "cc", "CXX": "c++"}, launcher=launcher)


def _recipe(name: str, program: str, store: str, sources: str) -> Recipe:
    """`sources` is the folder whose name differs from cell to cell."""
    variables = {f"CMAKE_{language}_COMPILER_LAUNCHER": program for language in ("C", "CXX", "CUDA")}
    if name == "sccache":
        return Recipe(variables=variables | {"SCCACHE_DIR": store, "RUSTC_WRAPPER": program})
    # A compiler's time stamp differs on every runner.
    return Recipe(
        variables=variables | {"CCACHE_DIR": store, "CCACHE_BASEDIR": sources, "CCACHE_COMPILERCHECK": "content"}
    )
