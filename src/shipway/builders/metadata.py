"""Find a project's version and other metadata, asking its build backend or MSBuild where it is not static."""

import re
from collections.abc import Callable
from email.parser import HeaderParser

from shipway.builders import msbuild
from shipway.builders.frontend import Frontend
from shipway.builders.job import BuildRequest, Job
from shipway.builders.resolution import resolve
from shipway.errors import UsageError
from shipway.host import cache, conda_forge, interpreters
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.sdists import pip_settings
from shipway.pipeline.project import supported_pythons
from shipway.pipeline.release import Release
from shipway.pipeline.spec import Toolchain
from shipway.pipeline.versions import NUGET_SNAPSHOT, NUGET_VERSION, as_nuget_writes, nuget_order
from shipway.sources import history
from shipway.sources.staging import Sources

_NEWEST_MINOR = 15


def project_version(release: Release, sources: Sources, log: Log) -> str:
    """Return the project's version.

    That is the nightly's version, the static one or a git tag's. Failing those, the backend or MSBuild is asked.
    """
    if known := release.nightly_version() or release.project.version:
        return known
    if release.project.is_generated:
        raise UsageError('this needs the version before the steps generate the project. Set "version-file"')
    if release.settings.dotnet and release.settings.dotnet.version == "tag":
        return _version_from_tags(sources, release.settings.ci.tags.removesuffix("*"))
    return ask_backend("Version", release, sources, log) if release.has_python else ask_msbuild(release, sources, log)


def _version_from_tags(sources: Sources, prefix: str) -> str:
    """Return the version of the commit's tag. Without one, return a snapshot, which can only be rehearsed."""

    def versions(*filters: str) -> list[str]:
        """Return the versions of the release tags that match these `git tag` filters, lowest first."""
        tags = history.tags_of(sources.root, *filters) if sources.source.revision else []
        named = (tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix))
        return sorted((text for text in named if re.fullmatch(NUGET_VERSION, text)), key=nuget_order)

    # A release candidate that was promoted has both tags on one commit, and the final version wins.
    own = versions(f"--points-at={sources.released_commit or 'HEAD'}")
    if own and (sources.released_commit or not sources.source.dirty):
        return own[-1]
    latest = as_nuget_writes(next(reversed(versions("--merged=HEAD")), "0.0.0"))
    first, _, last = latest.partition("-")[0].rpartition(".")
    return f"{first}.{int(last) + 1}{NUGET_SNAPSHOT}"


def ask_msbuild(release: Release, sources: Sources, log: Log) -> str:
    """Return the .NET project's PackageVersion by running MSBuild, since a target can compute it from git."""

    def ask(job: Job) -> str:
        project = release.settings.dotnet.project if release.settings.dotnet else ""
        answer = msbuild.ask(job, project, ["PackageVersion"], ["-restore", "-t:_GetProjectVersion"])
        return answer["PackageVersion"] or "1.0.0"

    request = BuildRequest(Cell("metadata", "nuget", "", ""), release, sources.with_history(), log)
    return _answer(request, "dotnet", msbuild.toolchain(request), ask)


def ask_backend(field: str, release: Release, sources: Sources, log: Log) -> str:
    """Return a field of the project's core metadata, such as Version, by running its build backend."""

    def ask(job: Job) -> str:
        return Frontend(job).metadata().read_text(encoding="utf-8")

    cell = Cell("metadata", "sdist", "", "", environment=pip_settings(release))
    request = BuildRequest(cell, release, sources, log)
    text = _answer(request, "host", for_metadata(request), ask)
    return str(HeaderParser().parsestr(text)[field])


def _answer(request: BuildRequest, builder: str, toolchain: Toolchain, ask: Callable[[Job], str]) -> str:
    """Stage the sources and return the result of `ask`, once in a run. A version can depend on the date."""
    # Only the steps could mention {version}, and they do not run here.
    job = Job(resolve(request, builder, toolchain, lambda: ""), request.sources, request.log)
    answers = request.sources.answers
    with cache.workspace(job.work, job.log):
        if job.spec.key not in answers:
            job.sources.stage(job.spec.staged_root, job.log)
            answers[job.spec.key] = ask(job)
    return answers[job.spec.key]


def for_metadata(request: BuildRequest) -> Toolchain:
    """Return the Python on which to ask the backend for metadata or an sdist.

    That is shipway's own, unless the project's requires-python excludes it, in which case meson-python would refuse it
    too. Then a supported Python is found or fetched, if possible.
    """
    own = interpreters.this_python()
    supported = supported_pythons(request.sources.project_folder)
    if own.full_version in supported:
        return Toolchain(python=own)
    wanted = [f"3.{minor}" for minor in range(8, _NEWEST_MINOR + 1) if f"3.{minor}.99" in supported]
    python = next(filter(None, map(interpreters.find_python, wanted)), None)
    if python is None and wanted and not conda_forge.why_no_download():
        python = interpreters.from_conda_forge(wanted[0], request.log)
    return Toolchain(python=python or own)
