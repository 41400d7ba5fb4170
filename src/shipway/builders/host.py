"""The host builder: `build`, with this machine's compiler."""

from importlib.metadata import version as installed_version

from shipway.builders import local, native_toolchain
from shipway.builders.backends.recipes import backend_named
from shipway.builders.builder import Builder, RawWheel, Toolset
from shipway.builders.job import Job
from shipway.host import msvc, tools
from shipway.host.processes import Log
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import host_platform
from shipway.sources.staging import Sources

_REPAIR_TOOLS = {"linux": "auditwheel", "macos": "delocate", "windows": "delvewheel"}


class HostBuilder(Builder):
    for_rehearsals = True

    def obstacle(self, cell: PlatformWheelCell, pipeline: Pipeline, named: bool) -> str | None:
        if cell.target != host_platform():
            return f"the host builder builds only this machine's platform, not {cell.platform}"
        if not tools.compiler():
            return "no C compiler was found: install gcc, clang or the Visual Studio build tools, or set CC"
        if backend_named(pipeline.release.project.backend).compiles_rust and not tools.which("cargo"):
            return "cargo is missing: install Rust"
        return local.missing_python(cell) or local.missing_toolkit(cell)

    def toolset(self, cell: PlatformWheelCell, sources: Sources, log: Log) -> Toolset:
        versions, repair = (
            local.python_toolset(local.python_of(cell), sources, log).versions,
            _REPAIR_TOOLS[cell.target.os],
        )
        programs = local.programs_for(cell, sources, local.own_compilers(cell, sources))
        return Toolset(programs, versions | msvc.versions() | {repair: installed_version(repair)})

    def build(self, job: Job[PlatformWheelCell]) -> RawWheel:
        variables, platform = job.environment(), job.cell.target
        with_msvc = platform.os == "windows" and msvc.is_chosen(variables)
        if with_msvc:
            variables = native_toolchain.for_windows(job, variables)
        elif platform.os == "macos":
            variables = native_toolchain.for_macos(platform, variables, job.cell.environment)
        return RawWheel(local.compile_wheel(job, variables, with_msvc), needs_repair=True)


BUILDER = HostBuilder()
