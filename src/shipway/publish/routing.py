"""Which destination each package goes to, and in which order."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from packaging.utils import canonicalize_name

from shipway.errors import UsageError
from shipway.host.progress import Say
from shipway.pipeline.fields import without_credentials
from shipway.pipeline.indexes import IndexLimits, index_limits
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.model import Publish
from shipway.publish.destination import Address, Destination, Upload
from shipway.registries import DESTINATIONS

_NO_DESTINATION = {
    "python": 'there is no destination for the wheels: set "publish.pypi" in the pipeline, or --repository-url',
    "nuget": 'there is no destination for the NuGet packages: set "publish.nuget" in the pipeline, or --nuget-source',
}


@dataclass(frozen=True)
class Overrides:
    """What the command line states in place of the pipeline."""

    repository_url: str | None = None
    index_url: str | None = None
    nuget_source: str | None = None


@dataclass(frozen=True)
class Destinations:
    by_ecosystem: dict[str, Destination]
    limits: dict[str, IndexLimits]

    def for_kind(self, name: str) -> Destination:
        if (ecosystem := kind_named(name).ecosystem) is None:
            raise UsageError(f'a file of the kind "{name}" is never uploaded')
        if ecosystem not in self.by_ecosystem:
            raise UsageError(_NO_DESTINATION.get(ecosystem, f"there is no destination for {ecosystem} packages"))
        return self.by_ecosystem[ecosystem]

    def require(self, kinds: Iterable[str]) -> None:
        """Leaving one kind out would be half a release."""
        for kind in kinds:
            self.for_kind(kind)


def find_destinations(publish: Publish, given: Overrides, say: Say) -> Destinations:
    found = {
        ecosystem: destination_at(ecosystem, address, say) for ecosystem, address in _addresses(publish, given).items()
    }
    repository = found["python"].address if "python" in found else None
    return Destinations(found, index_limits(publish, repository, to_nuget="nuget" in found))


def _addresses(publish: Publish, given: Overrides) -> dict[str, Address]:
    """The command line comes first, then the environment, then the pipeline. There is no default."""
    variable, addresses = os.environ.get, {}
    index = given.index_url or variable("SHIPWAY_INDEX_URL")
    if repository := given.repository_url or variable("TWINE_REPOSITORY_URL") or variable("TWINE_REPOSITORY"):
        addresses["python"] = Address(repository, index)
    elif publish.pypi:
        addresses["python"] = Address(publish.pypi.repository, index or publish.pypi.index)
    if source := given.nuget_source or variable("SHIPWAY_NUGET_SOURCE") or (publish.nuget and publish.nuget.source):
        addresses["nuget"] = Address(source)
    return addresses


def destination_at(ecosystem: str, address: Address, say: Say) -> Destination:
    try:
        for text in filter(None, (address.upload, address.index)):
            without_credentials(text)
    except ValueError as error:
        raise UsageError(str(error)) from None
    for kind in DESTINATIONS.all().values():
        if kind.ecosystem == ecosystem and (destination := kind.at(address, say)):
            return destination
    raise UsageError(f'"{address.upload}" is no destination for {ecosystem} packages')


def in_order(uploads: list[Upload]) -> list[Upload]:
    """Stage by stage. A package follows what it depends on, and symbols follow their package."""
    graph: dict[str, set[str]] = {}
    for upload in uploads:
        name = canonicalize_name(upload.name)
        graph.setdefault(name, set()).update(set(map(canonicalize_name, upload.requires)) - {name})
    try:
        order = list(TopologicalSorter({name: sorted(needs) for name, needs in graph.items()}).static_order())
    except CycleError:
        order = list(graph)

    def rank(upload: Upload) -> tuple[int, int, bool]:
        kind = kind_named(upload.kind)
        return kind.upload_stage, order.index(canonicalize_name(upload.name)), kind.holds_symbols

    return sorted(uploads, key=rank)
