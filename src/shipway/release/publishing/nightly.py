"""Turn a pipeline into that of its nightly, and find out whether that is published already."""

import re
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from shipway.errors import PublishError, UsageError
from shipway.pipeline.kinds import REVISION
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.nightly import as_nightly, nuget_nightly, python_nightly
from shipway.pipeline.release import NightlyVersions
from shipway.pipeline.versions import NUGET_SNAPSHOT
from shipway.publish.routing import Overrides, find_destinations
from shipway.release.checkout import Checkout
from shipway.release.publishing.preflight import UNCOMMITTED_NIGHTLY, is_uncommitted
from shipway.release.publishing.published import PublishedPackage, find_published, missing_cells, version_of
from shipway.sources import history
from shipway.terminal import say


def nightly_of(pipeline: Pipeline, output: Path) -> Pipeline:
    """Return the pipeline with the development versions of the commit that is checked out."""
    release = pipeline.release
    checkout = Checkout(pipeline, output)
    sources = checkout.sources
    if sources.source.revision is None:
        raise UsageError(f"a nightly's version comes from its commit, and {pipeline.project_folder} has none")
    if history.is_shallow(sources.root):
        raise UsageError(
            f"a nightly's version comes from the history and its tags, and {sources.root} is a shallow clone. "
            "Run `git fetch --unshallow --tags`"
        )
    stamp = f"{history.ordered_commit_time(sources.root):%Y%m%d%H%M%S}"
    prefix = release.settings.ci.tags.removesuffix("*")
    # A later tag, or one on another branch, would lift an old commit's nightly above those of newer commits.
    earlier_tags = history.tags_of(sources.root, "--merged=HEAD")
    tagged = [tag.removeprefix(prefix) for tag in earlier_tags if tag.startswith(prefix)]
    versions = {}
    for variant in (None, *release.projects):
        stated = version_of(checkout, variant)
        # The tags belong to the first project. Any other project's stated version is taken to be released.
        released = [stated] if variant else tagged
        derive = python_nightly if release.has_python else nuget_nightly
        versions[release.project_of(variant).name] = derive(stated.removesuffix(NUGET_SNAPSHOT), released, stamp)
    variants = release.settings.variants if release.has_python else ()
    wheels = {release.distribution_name(variant): versions[release.project_of(variant).name] for variant in variants}
    nightly = NightlyVersions(stamp, versions, sources.source.revision, wheels)
    return replace(pipeline, release=as_nightly(release, nightly))


def is_published(checkout: Checkout, overrides: Overrides) -> bool:
    """Return whether the destinations have every package of this nightly, and tell the user if so.

    Raise PublishError if the checkout has uncommitted changes, or if another commit has taken this version.
    """
    release = checkout.pipeline.release
    destinations = find_destinations(release, overrides)
    if is_uncommitted(checkout.sources.source):
        raise PublishError(UNCOMMITTED_NIGHTLY)
    try:
        found = find_published(checkout, destinations)
        revision = _revision_of(next(iter(found.values()))) if found else None
    except PublishError as error:
        say(f"warning: whether this nightly is there already is unknown: {error}")
        return False
    if release.nightly and revision not in (None, release.nightly.revision):
        raise PublishError(
            f"the nightly {release.nightly_version()} was published from the commit {revision}, which was made in the "
            "same second as this one. Make a new commit, so that these sources get a version of their own"
        )
    if is_complete := not missing_cells(checkout.plan, found):
        say(f"nothing to do: the nightly {release.nightly_version()} is there already")
    return is_complete


def _revision_of(published: PublishedPackage) -> str | None:
    """Return the commit that a published nightly names, in a wheel's revision.txt or a NuGet package's nuspec."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        suppress(zipfile.BadZipFile),
        zipfile.ZipFile(published.fetch(Path(scratch))) as package,
    ):
        for name in package.namelist():
            if name.endswith((f".dist-info/{REVISION}", ".nuspec")):
                found = re.search(rb'(?:^|commit=")([0-9a-f]{40,64})', package.read(name))
                return found[1].decode() if found else None
    return None
