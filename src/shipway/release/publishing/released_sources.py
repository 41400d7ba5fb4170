"""Check that a checkout has the sources from which a version was released, before packages are added to it."""

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from shipway.errors import PublishError, UsageError
from shipway.host.progress import Progress
from shipway.pipeline.cells import Cell
from shipway.pipeline.versions import check_tag, tag_agrees
from shipway.publish.contents import sdist_contents, text_hash
from shipway.publish.receipt import read_receipt
from shipway.release import output
from shipway.release.building import build_run
from shipway.release.cell_result import Built
from shipway.release.checkout import Checkout
from shipway.release.publishing.published import PublishedPackage
from shipway.sources import history
from shipway.sources.staging import Sources, without_release_files
from shipway.wording import some


def tag_of_version(checkout: Checkout, version: str) -> str | None:
    tags = history.tags_of(checkout.sources.root) if checkout.sources.source.revision else ()
    return next((tag for tag in tags if tag_agrees(tag, checkout.pipeline.release.settings.ci.tags, version)), None)


def changes_since(checkout: Checkout, commit: str) -> list[str]:
    """Return the project's tracked files that differ from a commit. The pipeline and the workflows do not count."""
    root = checkout.sources.root
    return without_release_files(checkout.pipeline, root, history.changed_since(root, commit))


def as_of_tag(checkout: Checkout, tag: str) -> Checkout:
    """Return a checkout that builds as the tag's commit would. Raise PublishError if the sources are not the tag's."""
    release = checkout.pipeline.release
    check_tag(tag, release.settings.ci.tags, release.project.version)
    name = tag.removeprefix("refs/tags/")
    released = as_released_from(checkout, name)
    refuse_changes(changes_since(checkout, f"refs/tags/{name}"), f"the tag {name}")
    return released


def as_released_from(checkout: Checkout, tag: str) -> Checkout:
    sources = checkout.sources
    commit = history.commit_of(sources.root, f"refs/tags/{tag}") if sources.source.revision else None
    if commit is None:
        raise UsageError(f'{sources.root} has no tag "{tag}". Run `git fetch --tags`')
    return replace(checkout, pipeline=replace(checkout.pipeline, released_commit=commit))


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
) -> None:
    """Raise PublishError unless the checkout has the sources from which the version was released.

    The evidence is the version's tag, the folder's receipt and the published sdist. One of them has to be at hand.
    """
    sources = checkout.sources
    folder = checkout.folder
    tag = tag_of_version(checkout, version)
    commits = {f"the tag {tag}": f"refs/tags/{tag}"} if tag else {}
    released = output.earlier_manifest(folder) if read_receipt(folder).files else None
    released = released if released and released.version == version else None
    if released and released.source.revision and not released.source.dirty:
        commits[f"the commit in the receipt of {folder}"] = released.source.revision
    if released and released.project_digest == sources.project_digest:
        return
    is_shown = False
    for witness, name in commits.items():
        if sources.source.revision and (commit := history.commit_of(sources.root, name)):
            refuse_changes([*changes_since(checkout, commit), *sources.strays], witness)
            is_shown = True
    # A tag can have been moved, or the release made with uncommitted changes, so the sdist is asked in any case.
    with tempfile.TemporaryDirectory() as scratch:
        cells = (cell for cell in checkout.plan.cells if cell.traits.holds_sources and cell.id in published)
        sdists = {cell.id: _packed(checkout, cell, published[cell.id].fetch(Path(scratch))) for cell in cells}
    if sdists and (not is_shown or any(_may_differ(sources, packed) for packed in sdists.values())):
        refuse_changes([*_changes_in_sdists(checkout, sdists, progress), *sources.strays], "the published sdist")
    if not sdists and released and released.project_digest and (released.source.dirty or not is_shown):
        refuse_changes(["one or more source files"], f"the release that {folder} holds")
    if not (is_shown or sdists):
        raise PublishError(
            "no tag, receipt or sdist shows that these are the sources of the release. "
            f"Tag the commit from which {version} was built, or release a new version"
        )


def _packed(checkout: Checkout, cell: Cell, sdist: Path) -> dict[str, str]:
    """Return the hash of each file in a cell's sdist, by its path among the sources."""
    project = checkout.sources.at(checkout.pipeline.release.folder_of(cell.variant)).project
    return {(project / name).as_posix(): value for name, value in sdist_contents(sdist).items()}


def _may_differ(sources: Sources, packed: Mapping[str, str]) -> bool:
    """Return whether a file of a published sdist has other contents in the checkout. This builds nothing."""
    # setuptools adds to setup.cfg as it packs it.
    own = {name: sources.root / name for name in packed if name in sources.hashes and Path(name).name != "setup.cfg"}
    return any(file.is_file() and text_hash(file.read_bytes()) != packed[name] for name, file in own.items())


def _changes_in_sdists(checkout: Checkout, sdists: Mapping[str, dict[str, str]], progress: Progress) -> list[str]:
    """Build the sdists again, and return the source files in which they differ from the published ones.

    The checkout cannot be compared directly, because a backend can rewrite a file as it packs it.
    """
    sources = checkout.sources
    changed: list[str] = []
    with tempfile.TemporaryDirectory(prefix="shipway-sdist-", ignore_cleanup_errors=True) as scratch:
        elsewhere = replace(checkout, folder=Path(scratch))
        manifest = build_run.build(elsewhere, build_run.Options(cells=list(sdists)), progress).manifest
        for cell in (cell for cell in checkout.plan.cells if cell.id in sdists):
            if (record := manifest.cell(cell.id)).status != "built":
                raise PublishError(
                    f"the sdist could not be built, to compare it with the published one: {record.reason}"
                )
            now = _packed(checkout, cell, Built.of(manifest, cell.id, Path(scratch)).package)
            # A generated file, such as Cython's output, changes with its generator.
            generated = now.keys() - sources.hashes.keys()
            changed += {name for name, _ in now.items() ^ sdists[cell.id].items()} - generated
    return without_release_files(checkout.pipeline, sources.root, changed)
