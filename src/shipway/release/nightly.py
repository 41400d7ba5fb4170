"""Turn a pipeline into that of its nightly, and find out whether that is published already."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from shipway.builders.metadata import project_version
from shipway.errors import PublishError, UsageError
from shipway.host.processes import Log, Processes
from shipway.host.progress import Say
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.loading import Pipeline, Release
from shipway.pipeline.nightly import NightlyVersions, as_nightly, nuget_nightly, python_nightly
from shipway.pipeline.nuget_ids import own_versions
from shipway.pipeline.planning import expand
from shipway.pipeline.versions import NUGET_SNAPSHOT, with_label
from shipway.publish.routing import Destinations
from shipway.sources import history
from shipway.sources.staging import read_sources


def nightly_of(pipeline: Pipeline, output: Path, say: Say) -> Pipeline:
    release, sources = pipeline.release, read_sources(pipeline, output)
    if sources.source.revision is None:
        raise UsageError(f"a nightly's version comes from its commit, and {pipeline.project_folder} has none")
    stamp, prefix = f"{history.committed_at(sources.root):%Y%m%d%H%M%S}", release.settings.ci.tags.removesuffix("*")
    tagged = [tag.removeprefix(prefix) for tag in history.tags_of(sources.root) if tag.startswith(prefix)]
    versions, log = {}, Log(Processes(), report=say)
    for variant in (None, *release.projects):
        stated = project_version(release.of_variant(variant), sources.at(release.folder_of(variant)), log)
        # The tags are the first project's. Another's version is taken to be released.
        released = [stated] if variant else tagged
        derive = python_nightly if release.has_python else nuget_nightly
        versions[release.project_of(variant).name] = derive(stated.removesuffix(NUGET_SNAPSHOT), released, stamp)
    return replace(pipeline, release=as_nightly(release, NightlyVersions(stamp, versions)))


def is_published(release: Release, destinations: Destinations, say: Say) -> bool:
    """Whether every destination lists as many files of this nightly as the plan has for it."""
    wanted = Counter(
        (
            destinations.for_kind(cell.kind, cell.variant),
            cell.name,
            _version(release, cell.kind, cell.name, cell.variant),
        )
        for cell in expand(release).cells
        if kind_named(cell.kind).ecosystem
    )
    try:
        return all(target.count(name, version) >= count for (target, name, version), count in wanted.items())
    except PublishError as error:
        say(f"warning: whether this nightly is there already is unknown: {error}")
        return False


def _version(release: Release, kind: str, name: str, variant: str | None) -> str:
    if kind_named(kind).ecosystem == "nuget":
        return own_versions(release).get(name.lower()) or release.as_nuget_version(str(release.nightly_version()))
    return with_label(str(release.nightly_version(variant)), release.settings.variants[str(variant)].local)
