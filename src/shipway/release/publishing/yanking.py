"""Withdraw a published version wherever a destination allows it, or undo that. Nothing is deleted unasked."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from packaging.utils import canonicalize_name

from shipway.errors import NothingToDoError, PublishError, UsageError, unknown_word
from shipway.host.package_source import Listed
from shipway.pipeline.cells import Cell
from shipway.pipeline.indexes import stated_destinations
from shipway.pipeline.nuget_ids import own_versions
from shipway.pipeline.planning import Plan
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
    package: str
    destination: str
    state: YankState
    detail: str


@dataclass(frozen=True)
class Yank:
    plan: Plan
    version: str
    reason: str | None
    """Why the version is withdrawn, or None to restore it."""
    dry_run: bool
    may_delete: bool = False

    def apply(self, names: Sequence[str], destinations: Destinations) -> list[Row]:
        """Return a row for every place where the version is published, or raise NothingToDoError if there is none.

        The packages are those in `names`, or else those of the pipeline's first project. A failure becomes a row's
        state, so that the other destinations are still tried.
        """
        places = {(to, cell.name): cell for cell, to in destinations.for_cells(_cells_named(self.plan, names))}
        rows = []
        for (destination, name), cell in places.items():
            try:
                if packages := packages_of(destination, name, self._spelled_for(cell)):
                    state = self._mark(destination, name, packages)
                    rows.append(Row(name, destination.address, state, plural(len(packages), "file")))
            except PublishError as error:
                rows.append(_failure(name, destination.address, error))
        if not rows:
            where = looked_in(destination for destination, _ in places)
            raise NothingToDoError(f"{self.plan.release.project.name} {self.version} is not published. {where}")
        # One variant's withdrawal leaves the release as a whole in good standing.
        is_whole_release = not names and "+" not in self.version
        if is_whole_release and stated_destinations(self.plan.release)[0].github_release:
            try:
                rows.append(Row("GitHub release", "GitHub", self._mark_on_github(), self.version))
            except PublishError as error:
                rows.append(_failure("GitHub release", "GitHub", error))
        return rows

    @property
    def _done(self) -> YankState:
        if self.reason is None:
            return YankState.WOULD_RESTORE if self.dry_run else YankState.RESTORED
        return YankState.WOULD_YANK if self.dry_run else YankState.YANKED

    def _spelled_for(self, cell: Cell) -> str:
        """Return the version as the cell's ecosystem spells it, or an empty string if it has no such version."""
        try:
            return (
                self.plan.release.as_nuget_version(self.version) if cell.traits.is_restored_by_dotnet else self.version
            )
        except (UsageError, ValueError):
            return ""

    def _mark(self, destination: Destination, name: str, packages: list[Listed]) -> YankState:
        if self.reason is None and destination.shows_yanks and not any(package.yanked for package in packages):
            return YankState.NOT_YANKED
        destination.may_delete = self.may_delete
        destination.yank(name, packages, self.reason, self.dry_run)
        if self.reason is not None and destination.may_only_delete():
            return YankState.WOULD_DELETE if self.dry_run else YankState.DELETED
        return self._done

    def _mark_on_github(self) -> YankState:
        try:
            tags = GitHubRelease("").earlier_tags()
        except MissingCredentialsError as error:
            raise LeftToTheUserError(f"{error}. Set them and run this again, or edit the release on GitHub") from None
        tag = next((tag for tag in tags if tag_agrees(tag, self.plan.release.settings.ci.tags, self.version)), None)
        if tag is None:
            raise LeftToTheUserError(
                f"the repository has no published release for {self.version}. See whether it has a draft"
            )
        if not self.dry_run:
            GitHubRelease(tag).yank(self.reason and f"> **This release was yanked.** {escape(self.reason)}")
        return self._done


def exit_status(rows: Sequence[Row]) -> int:
    states = {row.state for row in rows}
    return 1 if YankState.FAILED in states else 4 if YankState.BY_HAND in states else 0


def _failure(package: str, destination: str, error: PublishError) -> Row:
    state = YankState.BY_HAND if isinstance(error, LeftToTheUserError) else YankState.FAILED
    return Row(package, destination, state, str(error))


def _cells_named(plan: Plan, names: Sequence[str]) -> list[Cell]:
    release = plan.release
    cells = [cell for cell in plan.cells if cell.traits.is_uploaded]
    known = {canonicalize_name(cell.name) for cell in cells}
    if wrong := next((name for name in names if canonicalize_name(name) not in known), None):
        raise UsageError(unknown_word("package", wrong, [cell.name for cell in cells]))
    if names:
        return [cell for cell in cells if canonicalize_name(cell.name) in map(canonicalize_name, names)]
    # Other projects of the pipeline have versions of their own.
    return [c for c in cells if c.variant not in release.projects and not own_versions(release).get(c.name.lower())]
