"""The host builder: `build`, with this machine's compiler."""

import sys
from importlib.metadata import version as installed_version

from shipway.builders import compilers, local, native_toolchain
from shipway.builders.backends.recipes import backend_named
from shipway.builders.builder import Builder, RawWheel, Toolset
from shipway.builders.job import Job, backend_of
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
        if not (cell.target == host_platform() or (cell.target.arch == "universal2" and sys.platform == "darwin")):
            return f"the host builder builds only this machine's platform, not {cell.platform}"
        if not tools.compiler():
            return "no C compiler was found: install gcc, clang or the Visual Studio build tools, or set CC"
        if backend_named(backend_of(pipeline.release, cell)).compiles_rust and not tools.which("cargo"):
            return "cargo is missing: install Rust"
        return local.missing_python(cell) or local.missing_toolkit(cell)

    def toolset(self, cell: PlatformWheelCell, sources: Sources, log: Log) -> Toolset:
        versions, repair = (
            local.python_toolset(local.python_of(cell), cell, sources, log).versions,
            _REPAIR_TOOLS[cell.target.os],
        )
        programs = local.programs_for(cell, sources, local.own_compilers(cell, sources), log)
        return Toolset(programs, versions | msvc.versions() | {repair: installed_version(repair)})

    def script_environment(self, job: Job[PlatformWheelCell]) -> dict[str, str]:
        return compilers.for_scripts(job, *native_toolchain.set_up(job, for_scripts=True))

    def build(self, job: Job[PlatformWheelCell]) -> RawWheel:
        return RawWheel(local.compile_wheel(job, *native_toolchain.set_up(job)), needs_repair=True)


BUILDER = HostBuilder()
