"""What cibuildwheel can build here, and how it is run."""

import os
import sys
from importlib.metadata import version as installed_version

from shipway.builders import compilers, local, native_toolchain
from shipway.builders.builder import Builder, RawWheel, Toolset
from shipway.builders.cibuildwheel import in_container
from shipway.builders.cibuildwheel.identifiers import identifier, why_not_built
from shipway.builders.job import Job
from shipway.errors import BuildError
from shipway.host import msvc, tools
from shipway.host.processes import Log
from shipway.pipeline.cells import PlatformWheelCell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.platforms import OS_TITLES, host_platform
from shipway.sources.staging import Sources


class CibuildwheelBuilder(Builder):
    for_rehearsals = False

    def obstacle(self, cell: PlatformWheelCell, pipeline: Pipeline, named: bool) -> str | None:
        platform, host = cell.target, host_platform()
        if platform.os == "linux":
            if not named and (host is None or not platform.runs_on(host.arch) or host.os == "windows"):
                return "it would need emulation"
            if cause := tools.why_no_container_engine():
                return f"cibuildwheel needs a running Docker or Podman for Linux wheels ({cause})"
            return why_not_built(cell)
        if host is None or platform.os != host.os:
            return f"cibuildwheel builds {OS_TITLES[platform.os]} wheels only on {OS_TITLES[platform.os]}"
        if not named and not os.environ.get("CI"):
            return "cibuildwheel installs Pythons, so outside CI it has to be named"
        return why_not_built(cell) or local.missing_toolkit(cell)

    def toolset(self, cell: PlatformWheelCell, sources: Sources, log: Log) -> Toolset:
        versions = {"cibuildwheel": installed_version("cibuildwheel")}
        if cell.target.os == "linux":
            return Toolset(versions=versions)
        programs = local.programs_for(cell, sources, local.own_compilers(cell, sources), log)
        return Toolset(programs, versions | msvc.versions())

    def places(self, job: Job[PlatformWheelCell]) -> tuple[str, str]:
        if job.cell.target.os == "linux":
            return in_container.project(job), in_container.PREFIX.as_posix()
        return super().places(job)

    def script_environment(self, job: Job[PlatformWheelCell]) -> dict[str, str]:
        return compilers.for_scripts(job, *native_toolchain.set_up(job, for_scripts=True))

    def run_steps(self, job: Job[PlatformWheelCell]) -> None:
        """On Linux the container runs them."""
        if job.cell.target.os != "linux":
            super().run_steps(job)

    def build(self, job: Job[PlatformWheelCell]) -> RawWheel:
        from shipway.builders.cibuildwheel.settings import environment_for

        output, name, environment = job.folder("built"), identifier(job.cell), environment_for(job)
        job.log.step(f"building {name} with cibuildwheel")
        command = [
            sys.executable,
            "-m",
            "cibuildwheel",
            "--only",
            name,
            "--output-dir",
            str(output),
            str(job.backend_folder),
        ]
        # From the repository's root, all of which then enters the container.
        with in_container.turn_to_run_steps(job):
            job.log.run(command, job.staged_root, environment)
        if len(wheels := list(output.glob("*.whl"))) != 1:
            raise BuildError(f"cibuildwheel built {len(wheels)} wheels for {name}, not one")
        return RawWheel(wheels[0])


BUILDER = CibuildwheelBuilder()
