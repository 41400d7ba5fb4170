"""Fetch the release that came before some packages, from the user's indexes or from a destination."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from shipway.host.package_source import Listed, PackageSource, fetch
from shipway.host.progress import Say
from shipway.host.user_indexes import UserIndexes
from shipway.inspect.facts import Artifact
from shipway.inspect.loaders import Loader
from shipway.inspect.previous import known_by_name, read_previous
from shipway.machines.installable import tag_admits
from shipway.pipeline.kinds import kind_by_suffix, kind_named
from shipway.pipeline.versions import previous_nuget_version, previous_python_version
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.rules.offers import Offer, counterpart, offers_of
from shipway.rules.rule import Package
from shipway.terminal import say


def fetch_previous(
    source: PackageSource, current: Sequence[Artifact], folder: Path, say: Say = say, python: str | None = None
) -> tuple[list[Path], list[Artifact]]:
    """Download the previous release's counterparts of these wheels, sdists and NuGet packages into `folder`.

    Return their paths, and the release's other files as far as their names describe them. With `python`, only the
    wheels that it can install count.
    """
    groups: dict[tuple[str, str, str], list[Artifact]] = {}
    for artifact in current:
        if metadata := artifact.metadata:
            name = metadata.name if artifact.kind == "nuget" else canonicalize_name(metadata.name)
            groups.setdefault((artifact.kind, name, metadata.version), []).append(artifact)
    outlines: dict[Listed, Artifact] = {}
    wanted: set[Listed] = set()
    for (kind, name, version), artifacts in groups.items():
        if not (found := _previous_files(source, kind, name, version)):
            say(f"{source.address} has no release of {name} before {version} to compare with")
        if python:
            found = [f for f in found if any(tag_admits(tag, python) for tag in parse_wheel_name(f.name)[3])]
        named = {listed: known_by_name(listed.name, name, listed.version) for listed in found}
        wanted.update(_counterparts(artifacts, named))
        outlines |= named
    paths = []
    for listed in filter(wanted.__contains__, outlines):
        say(f"fetching {listed.name}")
        paths.append(fetch(source, listed, folder))
    return paths, [outline for listed, outline in outlines.items() if listed not in wanted]


def previous_of(checked: Mapping[PackageSource, Sequence[Artifact]]) -> list[Artifact]:
    facts = []
    with tempfile.TemporaryDirectory(prefix="shipway-previous-", ignore_cleanup_errors=True) as folder:
        for source, own in checked.items():
            paths, others = fetch_previous(source, own, Path(folder))
            # The gate compares no sdist.
            facts += [*read_previous([file for file in paths if file.suffix in (".whl", ".nupkg")]), *others]
    return facts


def previous_on_the_users_indexes(checked: Sequence[Artifact]) -> list[Artifact]:
    if not (wheels := [artifact for artifact in checked if artifact.kind == "wheel" and artifact.metadata]):
        say("warning: --compare fetches only wheels. For other files, name the previous release with --previous")
    return previous_of({UserIndexes(): wheels})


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
    return list(offers_of(Package(artifact, Loader(artifact))))


def _counterparts(artifacts: Sequence[Artifact], outlines: dict[Listed, Artifact]) -> list[Listed]:
    """Return, for each platform of each wheel, the earlier wheel that matches it best. Other kinds have one file."""
    if artifacts[0].kind != "wheel":
        return list(outlines)
    own = [offer for artifact in artifacts for offer in _offers(artifact)]
    earlier = [offer for outline in outlines.values() for offer in _offers(outline)]
    names = {best.package.artifact.file.name for offer in own if (best := counterpart(offer, own, earlier))}
    return [listed for listed in outlines if listed.name in names]
