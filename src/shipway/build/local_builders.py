"""The host and cross builders: `build`, with this machine's compiler or with zig."""

from pathlib import Path

from shipway.build import cache, flags, history, msvc, native_toolchain, tools
from shipway.build.backends import recipe_for
from shipway.build.backends.recipe import Request
from shipway.build.environments import Backend, installed_versions
from shipway.build.job import Job
from shipway.errors import MissingToolError


def build_wheel(job: Job) -> Path:
    python = tools.python_for(job.cell.python, job.cell.abi) or (None if job.platform else tools.this_python())
    if python is None:
        raise MissingToolError(f"Python {job.cell.python} is missing")
    variables, cross_files = job.environment(), None
    if job.builder == "cross":
        from shipway.build import cross

        cross_files = cross.prepare(job, python, variables)
    with_msvc = False
    if job.builder == "host" and job.platform and job.platform.os == "windows":
        if with_msvc := msvc.is_chosen(variables):
            variables = native_toolchain.for_windows(job, job.platform, variables)
    elif job.builder == "host" and job.platform and job.platform.os == "macos":
        variables = native_toolchain.for_macos(job.platform, variables, job.cell.environment)
    request = Request(job.cell, job.release.configuration, with_msvc, str(job.work / "build"), cross_files)
    recipe = recipe_for(job.release.project.backend, request)
    if job.platform and not with_msvc:
        # Symbols then name sources relative to the project, and the bytes do not depend on where they were built.
        # MinGW is often older than GCC 8, which brought the option that also covers __FILE__.
        option = "-fdebug-prefix-map" if request.on_windows else "-ffile-prefix-map"
        for old, new in ((cache.root(), "shipway"), (job.work, ".."), (job.work / "src", ".")):
            recipe.add("CFLAGS", f"{option}={old.as_posix()}={new}")
            recipe.add("CXXFLAGS", f"{option}={old.as_posix()}={new}")
    if job.cell.accelerator == "cuda":
        variables["CUDACXX"] = str(native_toolchain.nvcc_for_cmake())
    variables = flags.appended(variables | recipe.variables, recipe.flags)
    job.notes += recipe.notes
    for name in ("CFLAGS", "CXXFLAGS", "LDFLAGS"):
        job.log.write(f"{name}={variables.get(name, '')}")
    return _run_backend(job, Backend(job.project, python, job.log, variables, recipe.config_settings), "wheel")


def build_sdist(job: Job) -> Path:
    if job.release.project.backend == "meson-python":
        epoch = job.environment()["SOURCE_DATE_EPOCH"]
        history.commit(job.sources.root, job.work / "src", job.sources.tracked, job.log, epoch)
    return _run_backend(job, Backend(job.project, tools.this_python(), job.log, job.environment()), "sdist")


def _run_backend(job: Job, backend: Backend, distribution: str) -> Path:
    built = backend.build(distribution, job.folder("built"))
    job.tools |= installed_versions(backend.environment)
    return built
