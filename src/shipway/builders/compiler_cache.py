"""Put ccache or sccache in front of a cell's compilers, so that the Pythons of one run compile shared code once.

A compiler cache must not change a package's bytes. So it is no part of the cache key, and it is never allowed to
rewrite paths, as ccache's base_dir would. The command lines are made equal instead: see pipeline/sharing.py.
"""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from shipway.builders.job import Job
from shipway.errors import MissingToolError, ToolError
from shipway.files import digest
from shipway.host import cache, conda_forge, tools
from shipway.pipeline import pytorch
from shipway.pipeline.backends import backend_named
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.recipe import Recipe
from shipway.pipeline.spec import BuildSpec, Caching

_CONTAINER_PROGRAM = "/opt/shipway-compiler-cache"
_CONTAINER_LINKS = "/opt/shipway-compilers"
_CONTAINER_STORE = "/opt/shipway-compiled"
_IN_EVERY_IMAGE = ("cc", "c++", "gcc", "g++")
_COMPILER_NAME = re.compile(r"([\w.]+-)*(cc|cxx|c\+\+|gcc|g\+\+|clang|clang\+\+)(-\d+)?")
# Compilers read these variables themselves, so they are not on the command line that ccache hashes.
_HIDDEN_FLAGS = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "CL", "_CL_", "CCC_OVERRIDE_OPTIONS")
_OWN_CACHE = re.compile(r"\bS?CCACHE_DIR\b|_COMPILER_LAUNCHER\b|\bs?ccache ")


def with_compiler_cache(job: Job, run_store: Path | None, may_persist: bool) -> Job:
    """Return the job with a compiler cache, if it should and can have one.

    A build without one is only slower.

    The folder `run_store` lasts for this run, and is given to cells that share objects. The cache that the pipeline
    names outlasts the run, and is used only with `may_persist`.
    """
    spec = job.spec
    stated = job.release.settings.compiler_cache
    if not spec.cell.compiles or stated == "none":
        return job
    # zig's target is in a variable, which a lasting cache would not see. A run's cache holds one platform only.
    may_persist = may_persist and not spec.toolchain.cross_files and not os.environ.get("SHIPWAY_NO_COMPILER_CACHE")
    persists = stated is not None and may_persist
    if persists:
        home = Path(os.environ.get("SHIPWAY_COMPILER_CACHE_DIR") or cache.root() / "compiled").resolve()
    elif run_store and not _has_its_own_cache(spec):
        home = run_store
    else:
        return job
    # sccache's server would outlive the run's folder, so sharing within a run always uses ccache.
    name = str(stated) if persists else "ccache"
    try:
        caching = _caching(job, name, home / name, persists)
    except (MissingToolError, ToolError) as error:
        job.notes.append(f"it was built without {name}, which saves compiling the same code again: {error}")
        return job
    job.reused.update([f"the objects that {name} keeps"] * persists)
    steps = replace(spec.steps, caching=caching) if spec.steps and persists else spec.steps
    return replace(job, spec=replace(spec, caching=caching, steps=steps))


def _has_its_own_cache(spec: BuildSpec) -> bool:
    return _OWN_CACHE.search(str([spec.variables, spec.cell.cmake, spec.toolchain.settings])) is not None


def _caching(job: Job, name: str, store: Path, persists: bool) -> Caching:
    """Return the variables and container volumes that make a build use the compiler cache `name`, kept in `store`."""
    spec = job.spec
    volumes = []
    store.mkdir(parents=True, exist_ok=True)
    if spec.in_container:
        # conda-forge's build runs in any manylinux image.
        if spec.cell.target != host_platform():
            raise MissingToolError("shipway has it only for containers of this machine's platform")
        volumes = [
            f"{conda_forge.from_conda_forge([name], job.log)}:{_CONTAINER_PROGRAM}:ro",
            f"{store}:{_CONTAINER_STORE}",
        ]
        program, seen_store = f"{_CONTAINER_PROGRAM}/bin/{name}", _CONTAINER_STORE
    else:
        program, seen_store = _program(name, job), str(store)
    variables = {f"CMAKE_{language}_COMPILER_LAUNCHER": program for language in ("C", "CXX", "CUDA")}
    if name == "sccache":
        variables |= {"SCCACHE_DIR": seen_store, "RUSTC_WRAPPER": program}
    else:
        variables |= _ccache_settings(job, seen_store, persists)
    recipe = Recipe(variables=variables).then(pytorch.launching_nvcc(spec, program))
    if spec.toolchain.msvc or not backend_named(spec.backend).reads_only_cc:
        return Caching(recipe, tuple(volumes))
    if persists:
        # On this machine it is started by name, because setuptools splits CC at spaces.
        in_front = Recipe(compilers={"CC": "cc", "CXX": "c++"}, launcher=program if spec.in_container else name)
        recipe = recipe.then(in_front).then(Recipe(paths={"PATH": [program.rpartition("/")[0]]} if not volumes else {}))
    elif sys.platform != "win32":
        links = _links_named_like_compilers(job, program)
        volumes += [f"{links}:{_CONTAINER_LINKS}:ro"] if spec.in_container else []
        recipe = recipe.then(Recipe(paths={"PATH": [_CONTAINER_LINKS if spec.in_container else str(links)]}))
    return Caching(recipe, tuple(volumes))


def _program(name: str, job: Job) -> str:
    found = tools.which(name)
    if found is None:
        home = conda_forge.from_conda_forge([name], job.log)
        found = tools.which(*(str(home / place / name) for place in ("bin", "Library/bin")))
    return Path(str(found)).as_posix()


def _ccache_settings(job: Job, store: str, persists: bool) -> dict[str, str]:
    """Return the CCACHE_* variables for a cache in `store`, which outlasts this run only if `persists`."""
    environment = job.environment()
    settings = {
        "CCACHE_DIR": store,
        # Rewriting paths would change the bytes.
        "CCACHE_BASEDIR": "",
        "CCACHE_NAMESPACE": digest([environment.get(name) for name in _HIDDEN_FLAGS])[:16],
        **({"CCACHE_UMASK": "000"} if job.spec.in_container else {}),
    }
    if persists:
        # A compiler's time stamp differs on every runner.
        return settings | {"CCACHE_COMPILERCHECK": "content"}
    # Nothing may come from an earlier run, whatever the machine's own configuration says.
    return settings | {"CCACHE_REMOTE_STORAGE": "", "CCACHE_SLOPPINESS": "", "CCACHE_MAXSIZE": "0"}


def _links_named_like_compilers(job: Job, program: str) -> Path:
    """Return a folder for the front of PATH, which holds a symlink to ccache under each compiler's name.

    Setting CC to "ccache cc" would break the build scripts that take CC for one program.
    """
    folders = map(Path, job.environment()["PATH"].split(os.pathsep))
    on_path = {file.name for folder in folders for file in folder.glob("*") if _COMPILER_NAME.fullmatch(file.name)}
    names = sorted(_IN_EVERY_IMAGE if job.spec.in_container else on_path)

    def make(folder: Path) -> None:
        folder.mkdir()
        for name in names:
            (folder / name).symlink_to(program)

    return cache.prepared(f"compilers-{digest([program, names])[:8]}", job.log, make)
