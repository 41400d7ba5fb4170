"""Check that a checkout has the sources from which a version was released, before packages are added to it."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from shipway.errors import PublishError, UsageError
from shipway.host.progress import Progress
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import Plan
from shipway.pipeline.versions import check_tag, tag_agrees
from shipway.publish.contents import sdist_contents, text_hash
from shipway.publish.receipt import upload_state
from shipway.release import output
from shipway.release.building import build_run
from shipway.release.cell_result import Built
from shipway.release.checkout import Checkout
from shipway.release.publishing.published import PublishedPackage
from shipway.sources import history
from shipway.sources.staging import Sources, read_sources, without_release_files
from shipway.wording import some


def tag_of_version(pipeline: Pipeline, sources: Sources, version: str) -> str | None:
    """Return the repository's release tag for a version, or None if it has none."""
    tags = history.tags_of(sources.root) if sources.source.revision else ()
    return next((tag for tag in tags if tag_agrees(tag, pipeline.release.settings.ci.tags, version)), None)


def changes_since(pipeline: Pipeline, sources: Sources, commit: str) -> list[str]:
    """Return the project's tracked files that differ from a commit. The pipeline and the workflows do not count."""
    return without_release_files(pipeline, sources.root, history.changed_since(sources.root, commit))


def as_of_tag(pipeline: Pipeline, folder: Path, tag: str) -> Pipeline:
    """Return a pipeline that builds as the tag's commit would. Raise PublishError if the sources are not the tag's."""
    sources = read_sources(pipeline, folder)
    check_tag(tag, pipeline.release.settings.ci.tags, pipeline.release.project.version)
    name = tag.removeprefix("refs/tags/")
    commit = history.commit_of(sources.root, f"refs/tags/{name}") if sources.source.revision else None
    if commit is None:
        raise UsageError(f'{sources.root} has no tag "{name}". Run `git fetch --tags`')
    refuse_changes(changes_since(pipeline, sources, commit), f"the tag {name}")
    return replace(pipeline, released_commit=commit)


def refuse_changes(changed: list[str], witness: str) -> None:
    """Raise PublishError if any file has changed. The message names `witness` as what they were compared with."""
    if changed:
        raise PublishError(
            f"the sources are not the released ones. Compared with {witness}, these differ: {some(sorted(changed))}. "
            "Start a branch at the release's commit, remove any untracked files, and change only the pipeline. "
            "Or release a new version"
        )


def require_released_sources(
    checkout: Checkout, version: str, published: Mapping[str, PublishedPackage], progress: Progress
) -> bool:
    """Raise PublishError if the checkout's sources differ from those from which the version was released.

    The evidence is the version's tag, the folder's receipt and the published sdist. Return True if one of them
    confirms the sources, and False if none is at hand.
    """
    pipeline = checkout.pipeline
    sources = checkout.sources
    folder = checkout.folder
    commits = {
        f"the tag {tag}": f"refs/tags/{tag}" for tag in filter(None, [tag_of_version(pipeline, sources, version)])
    }
    released = output.earlier_manifest(folder) if upload_state(folder) else None
    released = released if released and released.version == version else None
    if released and released.source.revision and not released.source.dirty:
        commits[f"the commit in the receipt of {folder}"] = released.source.revision
    if released and released.project_digest == sources.project_digest:
        return True
    is_shown = False
    for witness, name in commits.items():
        if sources.source.revision and (commit := history.commit_of(sources.root, name)):
            refuse_changes([*changes_since(pipeline, sources, commit), *sources.strays], witness)
            is_shown = True
    # A tag can have been moved, or the release made with uncommitted changes, so the sdist is asked in any case.
    sdists = {
        cell.id: published[cell.id]
        for cell in checkout.plan.cells
        if cell.traits.holds_sources and cell.id in published
    }
    if sdists and (not is_shown or _may_differ_from_sdists(checkout.plan, sources, sdists)):
        refuse_changes([*_changes_in_sdists(checkout, sdists, progress), *sources.strays], "the published sdist")
    if not sdists and released and released.project_digest and (released.source.dirty or not is_shown):
        refuse_changes(["one or more source files"], f"the release that {folder} holds")
    return is_shown or bool(sdists)


def _may_differ_from_sdists(plan: Plan, sources: Sources, sdists: Mapping[str, PublishedPackage]) -> bool:
    """Return whether a file of a published sdist has other contents in the checkout. This builds nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        for cell in (cell for cell in plan.cells if cell.id in sdists):
            project = sources.at(plan.release.folder_of(cell.variant)).project
            for name, packed in sdist_contents(sdists[cell.id].fetch(Path(scratch))).items():
                file = sources.root / project / name
                is_source = (project / name).as_posix() in sources.hashes and file.is_file()
                # setuptools adds to setup.cfg as it packs it.
                if is_source and name != "setup.cfg" and text_hash(file.read_bytes()) != packed:
                    return True
    return False


def _changes_in_sdists(checkout: Checkout, sdists: Mapping[str, PublishedPackage], progress: Progress) -> list[str]:
    """Build the sdists again, and return the source files in which they differ from the published ones.

    The checkout cannot be compared directly, because a backend can rewrite a file as it packs it.
    """
    plan = checkout.plan
    sources = checkout.sources
    changed = []
    with tempfile.TemporaryDirectory(prefix="shipway-sdist-", ignore_cleanup_errors=True) as scratch:
        ours, theirs = Path(scratch, "ours"), Path(scratch, "published")
        elsewhere = replace(checkout, folder=ours)
        manifest = build_run.build(elsewhere, build_run.Options(cells=list(sdists)), progress).manifest
        for cell in (cell for cell in plan.cells if cell.id in sdists):
            if (record := manifest.cell(cell.id)).status != "built":
                raise PublishError(
                    f"the sdist could not be built, to compare it with the published one: {record.reason}"
                )
            now = sdist_contents(Built.of(manifest, cell.id, ours).package)
            then = sdist_contents(sdists[cell.id].fetch(theirs))
            project = sources.at(plan.release.folder_of(cell.variant)).project
            for name in (name for name in now.keys() | then.keys() if now.get(name) != then.get(name)):
                path = (project / name).as_posix()
                # A generated file, such as Cython's output, changes with its generator.
                is_generated = name in now and path not in sources.hashes
                if not is_generated:
                    changed.append(path)
    return without_release_files(checkout.pipeline, sources.root, changed)
