"""What only a project's backend can tell."""

from email.parser import BytesHeaderParser

from shipway import files
from shipway.builders import msbuild
from shipway.builders.frontend import Frontend
from shipway.builders.interpreter import python_for_metadata
from shipway.builders.job import Job
from shipway.host import cache
from shipway.host.environment import relevant_environment
from shipway.host.processes import Log
from shipway.pipeline.cells import ManagedCell, SdistCell
from shipway.pipeline.loading import Release
from shipway.sources.staging import Sources


def project_version(release: Release, sources: Sources, log: Log) -> str:
    if known := release.nightly_version() or release.project.version:
        return known
    return ask_backend("Version", release, sources, log) if release.has_python else ask_msbuild(release, sources, log)


def ask_msbuild(release: Release, sources: Sources, log: Log) -> str:
    """For the version, which a target can compute from git."""
    sources = sources.with_history()
    key = files.digest([sources.build_key, release.settings.dotnet, relevant_environment(), cache.own_code()])
    remembered = cache.root() / "cells" / f"version-{key}"
    with cache.workspace(f"{release.project.name}-metadata", log) as work:
        if not remembered.is_file() and (dotnet := release.settings.dotnet):
            job = Job(ManagedCell("metadata", "nuget", release.project.name, ""), release, sources, "dotnet", log, work)
            job.stage_sources()
            answer = msbuild.ask(job, dotnet.project, ["PackageVersion"], ["-restore", "-t:_GetProjectVersion"])
            files.write_text(remembered, answer["PackageVersion"] or "1.0.0")
    return remembered.read_text(encoding="utf-8")


def ask_backend(field: str, release: Release, sources: Sources, log: Log) -> str:
    """A field of the project's metadata."""
    key = files.digest([sources.build_key, sources.project.as_posix(), relevant_environment(), cache.own_code()])
    remembered = cache.root() / "cells" / f"metadata-{key}"
    if not remembered.is_file():
        with cache.workspace(f"{release.project.name}-metadata", log) as work:
            job = Job(SdistCell("metadata", "sdist", release.project.name, ""), release, sources, "host", log, work)
            job.stage_sources()
            folder = Frontend(job, python_for_metadata(sources, log), job.environment()).build("metadata", work)
            files.copy(folder / "METADATA", remembered)
    return str(BytesHeaderParser().parsebytes(remembered.read_bytes())[field])
