"""What only a project's backend can tell."""

from collections.abc import Callable
from email.parser import HeaderParser

from shipway import files
from shipway.builders import msbuild
from shipway.builders.frontend import Frontend
from shipway.builders.interpreter import python_for_metadata
from shipway.builders.job import Job, Request
from shipway.builders.resolution import resolve
from shipway.host import cache, dotnet_sdk
from shipway.host.processes import Log
from shipway.pipeline.cells.nuget import ManagedCell
from shipway.pipeline.cells.sdists import SdistCell, pip_settings
from shipway.pipeline.loading import Release
from shipway.pipeline.spec import Toolchain
from shipway.sources.staging import Sources


def project_version(release: Release, sources: Sources, log: Log) -> str:
    if known := release.nightly_version() or release.project.version:
        return known
    return ask_backend("Version", release, sources, log) if release.has_python else ask_msbuild(release, sources, log)


def nuget_version_of(request: Request) -> str:
    return request.release.as_nuget_version(project_version(request.release, request.sources, request.log))


def ask_msbuild(release: Release, sources: Sources, log: Log) -> str:
    """Return the wrapper's version, which a target can compute from git."""

    def ask(job: Job) -> str:
        project = release.settings.dotnet.project if release.settings.dotnet else ""
        answer = msbuild.ask(job, project, ["PackageVersion"], ["-restore", "-t:_GetProjectVersion"])
        return answer["PackageVersion"] or "1.0.0"

    request = Request(ManagedCell("metadata", "nuget", "", ""), release, sources.with_history(), log)
    return _remembered(request, "dotnet", Toolchain(programs={"dotnet": dotnet_sdk.dotnet(log)}), ask)


def ask_backend(field: str, release: Release, sources: Sources, log: Log) -> str:
    """Return a field of the project's metadata."""

    def ask(job: Job) -> str:
        return Frontend(job).metadata().read_text(encoding="utf-8")

    cell = SdistCell("metadata", "sdist", "", "", environment=pip_settings(release))
    text = _remembered(
        Request(cell, release, sources, log), "host", Toolchain(python=python_for_metadata(sources, log)), ask
    )
    return str(HeaderParser().parsestr(text)[field])


def _remembered(request: Request, builder: str, toolchain: Toolchain, ask: Callable[[Job], str]) -> str:
    job = Job(resolve(request, builder, toolchain), request.sources, request.log)
    answer = cache.root() / "cells" / f"metadata-{job.spec.key}"
    with cache.workspace(job.work, job.log):
        if not answer.is_file():
            job.stage_sources()
            files.write_text(answer, ask(job))
    return answer.read_text(encoding="utf-8")
