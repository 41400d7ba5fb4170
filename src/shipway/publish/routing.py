"""Which destination each package goes to."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from shipway import secrets
from shipway.errors import UsageError
from shipway.host.progress import Say
from shipway.pipeline.fields import without_credentials
from shipway.pipeline.indexes import IndexLimits, index_limits
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.model import Publish
from shipway.publish.destination import Address, Destination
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
        addresses["nuget"] = Address(source, states_size_limit=bool(publish.nuget and publish.nuget.max_file_size))
    return addresses


def destination_at(ecosystem: str, address: Address, say: Say) -> Destination:
    try:
        for text in filter(None, (address.upload, address.index)):
            without_credentials(text)
            if f"={secrets.HIDDEN}" in text:
                raise ValueError(
                    f"the manifest keeps no secret, so {text} is incomplete. Give the whole address in "
                    "TWINE_REPOSITORY_URL, SHIPWAY_INDEX_URL or SHIPWAY_NUGET_SOURCE"
                )
    except ValueError as error:
        raise UsageError(str(error)) from None
    for kind in DESTINATIONS.all().values():
        if kind.ecosystem == ecosystem and (destination := kind.at(address, say)):
            return destination
    raise UsageError(f'"{address.upload}" is no destination for {ecosystem} packages')
