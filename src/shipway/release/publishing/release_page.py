"""What the GitHub release of an output folder holds and says."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import InvalidVersion, Version

from shipway import files
from shipway.errors import PublishError, UsageError
from shipway.inspect.previous import read_previous
from shipway.pipeline.indexes import stated_destinations
from shipway.pipeline.kinds import CHECKSUMS, KINDS, REPORT
from shipway.pipeline.release import Release
from shipway.pipeline.versions import previous_nuget_version, previous_python_version
from shipway.publish.destination import Destination, Upload
from shipway.publish.github_release import GitHubRelease, MissingCredentialsError
from shipway.release.output import Packages
from shipway.release.own_files import report_file
from shipway.release.publishing.install_lines import install_lines
from shipway.report import markdown
from shipway.rules.gate import GateOptions, Outcome
from shipway.terminal import say
from shipway.wording import some


def tag_for(release: Release, version: str, tag: str) -> str:
    """Return the given tag's name or, if it is empty, the pipeline's prefix followed by the version."""
    return tag.removeprefix("refs/tags/") or release.settings.ci.tags.replace("*", version)


def is_asset_url(url: str, tag: str, name: str) -> bool:
    """Return whether a URL is the one under which this repository's release for a tag serves an asset."""
    path = unquote(urlsplit(url).path)
    repository = os.environ.get("GITHUB_REPOSITORY", "").strip()
    before, found, after = path.partition(f"/releases/download/{tag}/{name}")
    return bool(found) and not after and (not repository or before.lower().endswith(f"/{repository.lower()}"))


def lacks_github_release(release: Release, tag: str, version: str) -> bool:
    if not stated_destinations(release)[0].github_release:
        return False
    tag = tag_for(release, version, tag)
    try:
        return tag not in GitHubRelease(tag).earlier_tags()
    except MissingCredentialsError as error:
        say(f"warning: whether the GitHub release exists is unknown, because {error}")
        return False


class ReleasePage:
    def __init__(
        self, packages: Packages, tag: str, spared: Collection[str], linked: list[Upload], scratch: Path
    ) -> None:
        """Collect the release's assets.

        The `spared` files belong to an earlier version, and are left out. So are those that this GitHub release was
        made with, if packages are added to it. A static index will link to the `linked` files.
        """
        self._packages = packages
        self._manifest = manifest = packages.manifest
        self._scratch = scratch
        self._linked = linked
        self._prefix = manifest.pipeline.settings.ci.tags.removesuffix("*")
        self._tag = tag_for(manifest.pipeline, str(manifest.version), tag)
        self._github = GitHubRelease(self._tag)
        self._is_addition = bool(manifest.published_files()) and self._tag in self._github.earlier_tags()
        spared = {*spared, *(manifest.published_files() if self._is_addition else ())}
        spared_cells = {record.cell for record in manifest.files if record.name in spared}
        wanted = (r for r in manifest.files if r.kind not in ("libraries", "part") and r.cell not in spared_cells)
        # Assets have no folders.
        records = {Path(record.name).name: record for record in wanted}
        files.write_text(scratch / CHECKSUMS, "".join(f"{record.sha256}  {name}\n" for name, record in records.items()))
        self._assets = {name: packages.folder / record.name for name, record in records.items()}
        for upload in linked:
            if upload.core_metadata:
                self._assets[f"{upload.file.name}.metadata"] = scratch / f"{upload.file.name}.metadata"
                self._assets[f"{upload.file.name}.metadata"].write_bytes(upload.core_metadata)
        # An asset is never replaced, so packages that are added later bring checksums and a report of their own.
        self._name_prefix = f"added-{files.sha256(scratch / CHECKSUMS)[:8]}-" if self._is_addition else ""
        self._assets[self._name_prefix + CHECKSUMS] = scratch / CHECKSUMS

    def objections(self) -> list[str]:
        found = self._github.conflicts(self._assets)
        if lacking := self._github.assets_it_cannot_get([upload.file.name for upload in self._linked]):
            found.append(
                f"the GitHub release {self._tag} is immutable, and a static index would link to {some(lacking)} in it"
            )
        return found

    def complete(self, gate: Outcome, routes: Mapping[Upload, Destination]) -> str:
        manifest = self._manifest
        version = str(self._manifest.version)
        lines = install_lines(manifest, routes)
        body = [*(["```sh", *lines, "```", ""] if lines else []), *self._changes(gate)]
        described = {
            "name": f"{manifest.pipeline.project.name} {version}",
            "body": "\n".join(body),
            "prerelease": Version(version).is_prerelease if manifest.pipeline.has_python else "-" in version,
            **({"target_commitish": manifest.source.revision} if manifest.source.revision else {}),
        }
        report = self._name_prefix + REPORT
        address = self._github.complete(
            self._assets | {report: report_file(self._packages.folder)}, [report], described
        )
        if self._is_addition:
            self._github.add_to_notes(lines)
        return address

    def _changes(self, gate: Outcome) -> list[str]:
        """Return the Markdown table of changes since the previous release.

        The uploads are done by then, so a failure only warns.
        """
        try:
            return markdown.changes(self._compared(gate))
        except (PublishError, UsageError) as error:
            say(f"warning: the release's notes have no table of changes: {error}")
            return []

    def _compared(self, gate: Outcome) -> Outcome:
        """Download the previous GitHub release's packages, and return the gate's findings against them.

        If there are none, return `gate` as it is.
        """
        # The gate compares only the packages that this release has, and the previous one may have had more.
        if (tag := self._previous_tag()) is None:
            return gate
        say(f"comparing with the release {tag}")
        folder = self._scratch / "previous"
        folder.mkdir()
        suffixes = tuple(str(kind.suffix) for kind in KINDS.values() if kind.ecosystem and kind.holds_code)
        GitHubRelease(tag).fetch(suffixes, folder)
        if not any(folder.iterdir()):
            return gate
        return self._packages.judge(GateOptions(previous=read_previous([folder])), known=gate)

    def _previous_tag(self) -> str | None:
        tags = {
            tag.removeprefix(self._prefix): tag for tag in self._github.earlier_tags() if tag.startswith(self._prefix)
        }
        if not self._manifest.pipeline.has_python:
            return tags.get(previous_nuget_version(str(self._manifest.version), tags) or "")
        versions = {}
        for text, tag in tags.items():
            with suppress(InvalidVersion):
                versions[Version(text)] = tag
        previous = previous_python_version(str(self._manifest.version), versions)
        return versions[previous] if previous else None
