"""Fetch the release that came before some packages, from the user's indexes or from a destination."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from shipway.host.package_source import Listed, PackageSource, fetch
from shipway.host.progress import Say
from shipway.host.user_indexes import UserIndexes
from shipway.inspect.facts import Artifact
from shipway.inspect.loaders import Loader
from shipway.inspect.previous import known_by_name, read_previous
from shipway.pipeline.kinds import kind_by_suffix, kind_named
from shipway.pipeline.versions import previous_nuget_version, previous_python_version
from shipway.rules.offers import Offer, offers_of
from shipway.rules.rule import Package


@dataclass(frozen=True)
class PreviousRelease:
    files: tuple[Path, ...]
    """The files that were downloaded."""
    counterparts: dict[Path, tuple[Path, ...]]
    """For each current file, the downloaded files that match it best: one for each platform that both serve."""
    others: tuple[Artifact, ...]
    """The files that were not downloaded, as far as their names describe them."""

    def inspected(self) -> list[Artifact]:
        """Return the facts with which the gate compares a release. It compares no sdist."""
        return [*read_previous([file for file in self.files if file.suffix in (".whl", ".nupkg")]), *self.others]


def fetch_previous(source: PackageSource, current: Sequence[Artifact], folder: Path, say: Say) -> PreviousRelease:
    """Download the previous release's counterparts of these wheels, sdists and NuGet packages into `folder`."""
    groups: dict[tuple[str, str, str], list[Artifact]] = {}
    for artifact in current:
        if metadata := artifact.metadata:
            name = metadata.name if artifact.kind == "nuget" else canonicalize_name(metadata.name)
            groups.setdefault((artifact.kind, name, metadata.version), []).append(artifact)
    outlines: dict[Listed, Artifact] = {}
    matches: dict[Path, list[Listed]] = {}
    for (kind, name, version), artifacts in groups.items():
        if not (found := _previous_files(source, kind, name, version)):
            say(f"{source.address} has no release of {name} before {version} to compare with")
        named = {listed: known_by_name(listed.name, name, listed.version) for listed in found}
        matches |= {artifact.file: _counterparts(artifact, named) for artifact in artifacts}
        outlines |= named
    paths: dict[Listed, Path] = {}
    for listed in outlines:
        if any(listed in best for best in matches.values()):
            say(f"fetching {listed.name}")
            paths[listed] = fetch(source, listed, folder)
    counterparts = {file: tuple(paths[listed] for listed in best) for file, best in matches.items()}
    others = tuple(outline for listed, outline in outlines.items() if listed not in paths)
    return PreviousRelease(tuple(paths.values()), counterparts, others)


def previous_of(checked: Mapping[PackageSource, Sequence[Artifact]], say: Say) -> list[Artifact]:
    """Return the facts about the previous release of some packages, each as the source that lists it has it."""
    with tempfile.TemporaryDirectory(prefix="shipway-previous-", ignore_cleanup_errors=True) as folder:
        found = [fetch_previous(source, own, Path(folder), say) for source, own in checked.items()]
        return [artifact for release in found for artifact in release.inspected()]


def previous_on_the_users_indexes(checked: Sequence[Artifact], say: Say) -> list[Artifact]:
    """Return the facts about the previous release of the checked wheels, for `check --compare`."""
    if not (wheels := [artifact for artifact in checked if artifact.kind == "wheel" and artifact.metadata]):
        say("warning: --compare fetches only wheels. For other files, name the previous release with --previous")
    return previous_of({UserIndexes(): wheels}, say)


def _previous_files(source: PackageSource, kind: str, name: str, version: str) -> list[Listed]:
    """Return the files of the newest release before `version` that has any of this kind, leaving out yanked ones."""
    listed = (file for file in source.published(name) if kind_by_suffix(file.name) == kind_named(kind))
    files = {file.name: file for file in listed if not file.yanked}.values()
    if kind == "nuget":
        newest = previous_nuget_version(version, {file.version for file in files})
        return [file for file in files if file.version == newest]
    try:
        previous = previous_python_version(version, {Version(file.version) for file in files})
    except InvalidVersion:
        return []
    return [file for file in files if Version(file.version) == previous]


def _offers(artifact: Artifact) -> list[Offer]:
    """Return an Offer for each platform on which a wheel can be installed."""
    return list(offers_of(Package(artifact, Loader(artifact))))


def _counterparts(artifact: Artifact, outlines: dict[Listed, Artifact]) -> list[Listed]:
    """Return, for each platform of a wheel, the earlier wheel that matches it best. Other kinds have only one file."""
    if artifact.kind != "wheel":
        return list(outlines)
    earlier = [(listed, offer) for listed, outline in outlines.items() for offer in _offers(outline)]
    best = []
    for offer in _offers(artifact):
        ranked = {
            (other.pythons() != offer.pythons(), other.floor() or (), listed.name): listed
            for listed, other in earlier
            if other.platform == offer.platform
        }
        best += [ranked[min(ranked)]] if ranked else []
    return list(dict.fromkeys(best))
