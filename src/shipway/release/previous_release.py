"""Fetch from the user's index the release that came before the wheels that are checked."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from shipway.host.index_pages import Link, download, links_of
from shipway.inspect.facts import Artifact
from shipway.inspect.loaders import Loader
from shipway.inspect.previous import known_by_name, read_previous
from shipway.pipeline.versions import previous_python_version
from shipway.rules.offers import Offer, offers_of
from shipway.rules.rule import Package


def fetch_previous(checked: Sequence[Artifact], folder: Path, say: Callable[[str], None]) -> list[Artifact]:
    """Fetch the previous release of the checked wheels from the user's index.

    Only the wheels that correspond to a checked one are downloaded. The others are known by their file names.
    """
    releases: dict[tuple[str, str], list[Artifact]] = {}
    for artifact in checked:
        if artifact.kind == "wheel" and artifact.metadata:
            releases.setdefault((canonicalize_name(artifact.metadata.name), artifact.metadata.version), []).append(
                artifact
            )
    if not releases:
        say("warning: --compare fetches only wheels. For other files, name the previous release with --previous")
    earlier: list[Artifact] = []
    for (name, version), wheels in releases.items():
        links = _previous_wheels(name, version)
        if not links:
            say(f"the index has no release of {name} before {version} to compare with")
        outlines = {link: known_by_name(link.name, name, str(link.version)) for link in links}
        wanted = set(_counterparts(wheels, outlines))
        for link in (link for link in links if link in wanted):
            say(f"fetching {link.name}")
            earlier += read_previous([download(link, folder)])
        earlier += [outline for link, outline in outlines.items() if link not in wanted]
    return earlier


def _previous_wheels(name: str, version: str) -> list[Link]:
    """Return the index's links to the wheels of the release before `version`, leaving out yanked ones."""
    links = {link.name: link for link in links_of(name) if link.name.endswith(".whl") and not link.is_yanked}
    try:
        previous = previous_python_version(version, {link.version for link in links.values()})
    except InvalidVersion:
        return []
    return [link for link in links.values() if link.version == previous]


def _offers(artifact: Artifact) -> list[Offer]:
    """Return an Offer for each platform on which a wheel can be installed."""
    return list(offers_of(Package(artifact, Loader(artifact))))


def _counterparts(wheels: list[Artifact], outlines: dict[Link, Artifact]) -> Iterator[Link]:
    """Yield, for each platform of each wheel, the link to the previous release's wheel that matches it best."""
    earlier = [(link, offer) for link, outline in outlines.items() for offer in _offers(outline)]
    for offer in (offer for wheel in wheels for offer in _offers(wheel)):
        ranked = {
            (other.pythons() != offer.pythons(), other.floor() or (), link.name): link
            for link, other in earlier
            if other.platform == offer.platform
        }
        if ranked:
            yield ranked[min(ranked)]
