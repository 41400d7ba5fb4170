"""Which destination each package goes to."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from urllib.parse import quote

from shipway import secrets
from shipway.errors import UsageError
from shipway.pipeline.addresses import check_address, is_folder, is_web
from shipway.pipeline.cells import Cell
from shipway.pipeline.fields import without_credentials
from shipway.pipeline.indexes import IndexLimits, credentials_of, index_limits, stated_destinations
from shipway.pipeline.kinds import kind_named
from shipway.pipeline.model.publishing import Publish, PythonIndex
from shipway.pipeline.release import Release
from shipway.publish.destination import Address, Destination, Upload
from shipway.publish.registry import DESTINATIONS

_TWINES_DEFAULT = "pypi"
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
    """The destinations of a release, by ecosystem and by variant, with the limits of their indexes."""

    by_ecosystem: dict[str, Destination]
    limits: dict[str, IndexLimits]
    by_variant: Mapping[str | None, Destination] = field(default_factory=dict)
    """The Python indexes of the variants that have their own."""
    advice: str = ""
    """A sentence that is added to the error about a missing destination."""

    def find(self, kind: str, variant: str | None) -> Destination | None:
        if (ecosystem := kind_named(kind).ecosystem) is None:
            raise UsageError(f'a file of the kind "{kind}" is never uploaded')
        own = self.by_variant.get(variant) if ecosystem == "python" else None
        return own or self.by_ecosystem.get(ecosystem)

    def for_kind(self, name: str, variant: str | None = None) -> Destination:
        """Return the destination for a variant's files of the kind `name`. Raise UsageError if none is configured."""
        if destination := self.find(name, variant):
            return destination
        ecosystem = str(kind_named(name).ecosystem)
        missing = _NO_DESTINATION.get(ecosystem, f"there is no destination for {ecosystem} packages")
        if name == "sdist" and self.by_variant:
            missing = 'there is no destination for the sdist: set "publish.pypi" in the pipeline, or "sdist: false"'
        raise UsageError(missing + self.advice)

    def routes(self, uploads: Sequence[Upload]) -> dict[Upload, Destination]:
        """Return the destination of each upload that has one.

        An installer looks at one index only, so one that gets wheel variants also gets their plain namesakes.
        """
        routes = {upload: found for upload in uploads if (found := self.find(upload.kind, upload.variant))}
        plain = [upload for upload in uploads if upload.kind == "wheel" and not upload.variant_document]
        for labelled, index in [route for route in routes.items() if route[0].variant_document]:
            there = {upload.file for upload in routes if routes[upload] is index}
            namesakes = (u for u in plain if (u.name, u.version) == (labelled.name, labelled.version))
            routes |= {replace(u, variant=labelled.variant): index for u in namesakes if u.file not in there}
        return routes

    def for_cells(self, cells: Iterable[Cell]) -> list[tuple[Cell, Destination]]:
        """Return each cell whose package is uploaded, with its destination.

        Raise UsageError if one has none, since leaving it out would be half a release.
        """
        return [(cell, self.for_kind(cell.kind, cell.variant)) for cell in cells if cell.traits.is_uploaded]


def find_destinations(release: Release, given: Overrides, folders_only: bool = False, tag: str = "") -> Destinations:
    """Return a release's destinations, without contacting any.

    The `tag` fills {tag} in a static index's `files`. With `folders_only`, only the static indexes are returned.
    With no pipeline, Python packages go by default where twine would send them.
    """
    publish, by_variant = stated_destinations(release)
    if release.is_implied:
        publish = Publish.model_validate({"pypi": {"repository": _TWINES_DEFAULT}})
    addresses = _addresses(publish, given, os.environ if release.nightly is None else {})
    tag = quote(tag.removeprefix("refs/tags/")) or release.settings.ci.tags.replace("*", "{version}")

    @cache
    def destination(ecosystem: str, address: Address) -> Destination:
        return destination_at(ecosystem, replace(address, files=address.files and address.files.replace("{tag}", tag)))

    def is_wanted(ecosystem: str, address: str) -> bool:
        """Return whether this run needs the destination. With `folders_only`, only static indexes are needed."""
        return not folders_only or (ecosystem == "python" and is_folder(address))

    found = {name: destination(name, address) for name, address in addresses.items() if is_wanted(name, address.upload)}
    own: dict[str | None, Destination] = {
        variant: destination("python", _address_of(index, _credentials(variant, index, addresses.get("python"))))
        for variant, index in by_variant.items()
        if is_wanted("python", index.repository)
    }
    limits = index_limits(release, *(found[name].address if name in found else None for name in ("python", "nuget")))
    return Destinations(found, limits, own, '. A nightly takes these from "ci.nightly"' if release.nightly else "")


def _credentials(variant: str, index: PythonIndex, usual: Address | None) -> str:
    """Return the prefix of the _USERNAME and _PASSWORD environment variables for a variant's index.

    A variant that has no password of its own shares the pipeline's, TWINE, if it uploads to the same repository.
    A folder needs no credentials, and also gets TWINE.
    """
    own = credentials_of(variant)
    shares = usual and usual.upload == index.repository and not os.environ.get(f"{own}_PASSWORD")
    return "TWINE" if shares or is_folder(index.repository) else own


def _address_of(index: PythonIndex, credentials: str = "TWINE") -> Address:
    return Address(index.repository, index.index, index.files, credentials, index.attestations, index.pypi_rules)


def _addresses(publish: Publish, given: Overrides, environment: Mapping[str, str]) -> dict[str, Address]:
    """Return the upload address of each ecosystem that has one.

    The command line comes first, then the environment, then the pipeline. There is no default.
    """
    variable = environment.get
    addresses = {}
    index = given.index_url or variable("SHIPWAY_INDEX_URL")
    if repository := given.repository_url or variable("TWINE_REPOSITORY_URL") or variable("TWINE_REPOSITORY"):
        stated = _address_of(publish.pypi) if publish.pypi else Address(repository)
        addresses["python"] = replace(stated, upload=repository, index=index, files=None)
    elif publish.pypi:
        addresses["python"] = replace(_address_of(publish.pypi), index=index or publish.pypi.index)
    if source := given.nuget_source or variable("SHIPWAY_NUGET_SOURCE") or (publish.nuget and publish.nuget.source):
        addresses["nuget"] = Address(source)
    return addresses


def destination_at(ecosystem: str, address: Address) -> Destination:
    """Validate an address, and return the first kind of destination in the ecosystem that takes it.

    Raise UsageError if the address is invalid or none takes it.
    """
    try:
        for text in filter(None, (address.upload, address.index, address.files)):
            without_credentials(text)
            if f"={secrets.HIDDEN}" in text:
                raise ValueError(
                    f"the manifest keeps no secret, so {text} is incomplete. Give the whole address in "
                    "TWINE_REPOSITORY_URL, SHIPWAY_INDEX_URL or SHIPWAY_NUGET_SOURCE"
                )
    except ValueError as error:
        raise UsageError(str(error)) from None
    check_address(address.upload)
    if address.index and not (is_web(address.index) or is_folder(address.upload)):
        raise UsageError(f'the index "{address.index}" has to be a URL that starts with https:// or http://')
    for kind in DESTINATIONS:
        if kind.ecosystem == ecosystem and kind.accepts(address.upload):
            return kind(address)
    raise UsageError(f'"{address.upload}" is no destination for {ecosystem} packages')
