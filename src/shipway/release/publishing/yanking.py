"""Withdraw a published version wherever a destination allows it, or undo that. Nothing is deleted unasked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from packaging.utils import canonicalize_name

from shipway.errors import NothingToDoError, PublishError, UsageError, unknown_word
from shipway.host.progress import Say
from shipway.pipeline.indexes import stated_destinations
from shipway.pipeline.nuget_ids import own_versions
from shipway.pipeline.planning import expand
from shipway.pipeline.release import Release
from shipway.pipeline.versions import tag_agrees
from shipway.publish.destination import Destination, LeftToTheUserError
from shipway.publish.github_release import GitHubRelease, MissingCredentialsError
from shipway.publish.listings import looked_in, packages_of
from shipway.publish.routing import Destinations
from shipway.report.markdown import escape
from shipway.wording import plural


class YankState(StrEnum):
    YANKED = "yanked"
    RESTORED = "restored"
    WOULD_YANK = "would be yanked"
    WOULD_RESTORE = "would be restored"
    DELETED = "deleted or unlisted"
    WOULD_DELETE = "would be deleted or unlisted"
    NOT_YANKED = "is not yanked"
    BY_HAND = "left to do by hand"
    FAILED = "failed"


@dataclass(frozen=True)
class Row:
    """What became of one package, or of the GitHub release, at one destination."""

    package: str
    destination: str
    state: YankState
    detail: str


@dataclass(frozen=True)
class YankTarget:
    """One place where the version is published."""

    package: str
    destination: str
    detail: str
    mark: Callable[[str | None, bool], None]
    """The function that yanks or restores. It takes the reason, or None to restore, and whether this is a dry run."""
    may_be_yanked: bool = True
    """False if the destination shows that there is nothing to restore. Only Python indexes show that."""
    delete: Callable[[bool], None] | None = None
    """The function that withdraws in place of `mark`, if that may delete the packages and the user allows it."""

    def apply(self, reason: str | None, dry_run: bool) -> Row:
        """Yank the version here, or restore it if `reason` is None, and return a row with the outcome.

        A failure becomes the row's state, so that the other destinations are still tried.
        """
        if reason is None and not self.may_be_yanked:
            return Row(self.package, self.destination, YankState.NOT_YANKED, self.detail)
        done = (YankState.WOULD_YANK, YankState.WOULD_RESTORE) if dry_run else (YankState.YANKED, YankState.RESTORED)
        try:
            if self.delete and reason is not None:
                self.delete(dry_run)
                return Row(
                    self.package,
                    self.destination,
                    YankState.WOULD_DELETE if dry_run else YankState.DELETED,
                    self.detail,
                )
            self.mark(reason, dry_run)
        except PublishError as error:
            state = YankState.BY_HAND if isinstance(error, LeftToTheUserError) else YankState.FAILED
            return Row(self.package, self.destination, state, str(error))
        return Row(self.package, self.destination, done[reason is None], self.detail)


def find_targets(
    release: Release, version: str, names: Sequence[str], destinations: Destinations, say: Say, may_delete: bool = False
) -> list[YankTarget]:
    """Return every place where the version is published, or raise NothingToDoError if there is none.

    The packages are those in `names`, or else those of the pipeline's first project.
    """
    targets = []
    places = _places(release, names, destinations)
    for destination, name in places:
        try:
            packages = packages_of(destination, name, _spelled_for(destination, release, version))
        except PublishError as error:
            targets.append(YankTarget(name, destination.address, "", partial(_fail, error)))
            continue
        if packages:
            mark = partial(destination.yank, name, packages)
            may_be_yanked = destination.ecosystem == "nuget" or any(package.yanked for package in packages)
            delete = (
                partial(destination.delete, name, packages) if may_delete and destination.may_only_delete() else None
            )
            targets.append(
                YankTarget(name, destination.address, plural(len(packages), "file"), mark, may_be_yanked, delete)
            )
    if not targets:
        raise NothingToDoError(f"{release.project.name} {version} is not published. {looked_in(d for d, _ in places)}")
    # One variant's withdrawal leaves the release as a whole in good standing.
    is_whole_release = not names and "+" not in version
    if is_whole_release and stated_destinations(release)[0].github_release:
        targets.append(YankTarget("GitHub release", "GitHub", version, partial(_mark_on_github, release, version, say)))
    return targets


def exit_status(rows: Sequence[Row]) -> int:
    """Return 1 if a destination failed, 4 if something is left to do by hand, and otherwise 0."""
    states = {row.state for row in rows}
    return 1 if YankState.FAILED in states else 4 if YankState.BY_HAND in states else 0


def _fail(error: PublishError, reason: str | None, dry_run: bool) -> None:
    """Raise `error`. This stands in for the yank at a destination that could not be read."""
    raise error


def _places(release: Release, names: Sequence[str], destinations: Destinations) -> list[tuple[Destination, str]]:
    """Return each pair of destination and package name in which to look for the version."""
    cells = [cell for cell in expand(release).cells if cell.traits.is_uploaded]
    known = {canonicalize_name(cell.name) for cell in cells}
    if wrong := next((name for name in names if canonicalize_name(name) not in known), None):
        raise UsageError(unknown_word("package", wrong, [cell.name for cell in cells]))
    if names:
        cells = [cell for cell in cells if canonicalize_name(cell.name) in map(canonicalize_name, names)]
    else:
        # Other projects of the pipeline have versions of their own.
        cells = [
            c for c in cells if c.variant not in release.projects and not own_versions(release).get(c.name.lower())
        ]
    return list(dict.fromkeys((destinations.for_kind(cell.kind, cell.variant), cell.name) for cell in cells))


def _spelled_for(destination: Destination, release: Release, version: str) -> str:
    """Return the version as the destination's ecosystem spells it, or an empty string if it has no such version."""
    if destination.ecosystem != "nuget":
        return version
    try:
        return release.as_nuget_version(version)
    except (UsageError, ValueError):
        return ""


def _mark_on_github(release: Release, version: str, say: Say, reason: str | None, dry_run: bool) -> None:
    """Mark the version's GitHub release as yanked, or remove the mark if `reason` is None."""
    try:
        tags = GitHubRelease("", say).earlier_tags()
    except MissingCredentialsError as error:
        raise LeftToTheUserError(f"{error}. Set them and run this again, or edit the release on GitHub") from None
    tag = next((tag for tag in tags if tag_agrees(tag, release.settings.ci.tags, version)), None)
    if tag is None:
        raise LeftToTheUserError(f"the repository has no published release for {version}. See whether it has a draft")
    if not dry_run:
        GitHubRelease(tag, say).yank(None if reason is None else f"> **This release was yanked.** {escape(reason)}")
