"""What only a project's backend can tell."""

from email.parser import BytesHeaderParser

from shipway import files
from shipway.builders.frontend import Frontend
from shipway.builders.interpreter import python_for_metadata
from shipway.builders.job import Job
from shipway.host import cache
from shipway.host.environment import relevant_environment
from shipway.host.processes import Log
from shipway.pipeline.cells import SdistCell
from shipway.pipeline.loading import Release
from shipway.sources.staging import Sources


def project_version(release: Release, sources: Sources, log: Log) -> str:
    return release.project.version or ask_backend("Version", release, sources, log)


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
