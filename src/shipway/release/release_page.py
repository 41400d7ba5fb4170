"""What the GitHub release of an output folder holds and says."""

from contextlib import suppress
from pathlib import Path

from packaging.version import InvalidVersion, Version

from shipway import files
from shipway.host.progress import Say
from shipway.inspect.previous import read_previous
from shipway.pipeline.kinds import CHECKSUMS, KINDS, REPORT
from shipway.pipeline.versions import previous_nuget_version, previous_python_version
from shipway.publish.destination import Upload
from shipway.publish.github_release import GitHubRelease
from shipway.publish.static_index import core_metadata
from shipway.release.install_lines import install_lines
from shipway.release.manifest import Manifest
from shipway.release.own_files import report_file
from shipway.report import markdown
from shipway.rules.gate import Outcome, judge


class ReleasePage:
    def __init__(
        self, manifest: Manifest, folder: Path, tag: str, linked: list[Upload], scratch: Path, say: Say
    ) -> None:
        """`linked` are the files that a static index will list at the release's address."""
        self._manifest, self._folder, self._scratch, self._say = manifest, folder, scratch, say
        self._prefix = manifest.pipeline.settings.ci.tags.removesuffix("*")
        self._tag = tag.removeprefix("refs/tags/") or f"{self._prefix}{manifest.version}"
        self._github = GitHubRelease(self._tag, say)
        # Assets have no folders.
        records = {Path(record.name).name: record for record in manifest.files if record.kind != "libraries"}
        files.write_text(scratch / CHECKSUMS, "".join(f"{record.sha256}  {name}\n" for name, record in records.items()))
        self._assets = {name: folder / record.name for name, record in records.items()}
        for upload in linked:
            if metadata := core_metadata(upload):
                self._assets[f"{upload.file.name}.metadata"] = scratch / f"{upload.file.name}.metadata"
                self._assets[f"{upload.file.name}.metadata"].write_bytes(metadata)
        self._assets[CHECKSUMS] = scratch / CHECKSUMS

    def conflicts(self) -> list[str]:
        return self._github.conflicts(self._assets)

    def complete(self, gate: Outcome) -> str:
        manifest, version = self._manifest, str(self._manifest.version)
        lines = install_lines(manifest)
        body = [*(["```sh", *lines, "```", ""] if lines else []), *markdown.changes(self._compared(gate))]
        described = {
            "name": f"{manifest.pipeline.project.name} {version}",
            "body": "\n".join(body),
            "prerelease": Version(version).is_prerelease if manifest.pipeline.has_python else "-" in version,
            **({"target_commitish": manifest.source.revision} if manifest.source.revision else {}),
        }
        return self._github.complete(self._assets | {REPORT: report_file(self._folder)}, [REPORT], described)

    def _compared(self, gate: Outcome) -> Outcome:
        # The gate compares only the packages that this release has, and the previous one may have had more.
        if (tag := self._previous_tag()) is None:
            return gate
        self._say(f"comparing with the release {tag}")
        folder = self._scratch / "previous"
        folder.mkdir()
        self._github.fetch(
            tag, tuple(str(kind.suffix) for kind in KINDS.values() if kind.ecosystem and kind.holds_code), folder
        )
        if not any(folder.iterdir()):
            return gate
        artifacts = [package.artifact for package in gate.packages]
        return judge(
            artifacts, self._manifest.pipeline, sees_symbols=True, indexes={}, previous=read_previous([folder])
        )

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
