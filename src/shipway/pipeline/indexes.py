"""The destinations that a pipeline states, and the limits on what they accept."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from shipway.pipeline.addresses import check_address, is_folder, is_pypi
from shipway.pipeline.kinds import kinds_of

if TYPE_CHECKING:
    from shipway.pipeline.model.publishing import NuGetFeed, Publish, PythonIndex
    from shipway.pipeline.release import Release

_PYPI_FILE_SIZE = 100 << 20
_GALLERY_FILE_SIZE = 250 << 20


class IndexLimits(NamedTuple):
    """What a destination accepts: the largest file size, and whether PyPI's or the NuGet gallery's rules apply."""

    max_file_size: int | None = None
    pypi_rules: bool = False
    gallery_rules: bool = False
    refuses_labels: bool = False


def stated_destinations(release: Release, nightly: bool | None = None) -> tuple[Publish, dict[str, PythonIndex]]:
    """Return the pipeline's `publish` settings, and the Python index of each variant that has its own.

    For a nightly they come from `ci.nightly`, since a nightly never goes where releases go. `nightly` defaults to
    whether this release is one.
    """
    settings = release.settings
    if not (release.nightly is not None if nightly is None else nightly):
        return settings.publish, {name: v.publish.pypi for name, v in settings.variants.items() if v.publish}
    own = settings.ci.nightly
    instead = {"pypi": own and own.pypi, "nuget": own and own.nuget, "github_release": False, "regressions": "ignore"}
    return settings.publish.model_copy(update=instead), {
        name: v.pypi for name, v in (own.variants if own else {}).items()
    }


def credentials_of(variant: str) -> str:
    """Return the prefix, such as SHIPWAY_CU129, of the variables with the credentials for a variant's own index.

    They are separate so that this server never gets a password that is meant for another.
    """
    return f"SHIPWAY_{variant.upper().replace('.', '_')}"


def python_indexes(release: Release, nightly: bool) -> list[PythonIndex]:
    publish, by_variant = stated_destinations(release, nightly)
    return list(filter(None, [publish.pypi, *by_variant.values()]))


def every_python_index(release: Release) -> list[PythonIndex]:
    return [*python_indexes(release, nightly=False), *python_indexes(release, nightly=True)]


def static_folders(release: Release) -> list[str]:
    every = every_python_index(release)
    return [index.repository for index in every if is_folder(index.repository)]


def index_limits(release: Release, repository: str | None = None, source: str | None = None) -> dict[str, IndexLimits]:
    """Return the destinations' limits by kind of file, or by KIND:VARIANT for a variant's own index.

    `repository` replaces the pipeline's Python index, and `source` its NuGet source.
    """
    publish, by_variant = stated_destinations(release)
    limits = {}
    if repository := repository or (publish.pypi.repository if publish.pypi else None):
        limits = dict.fromkeys(kinds_of("python"), _limits_of(publish.pypi, repository))
    for variant, index in by_variant.items():
        limits |= {f"{kind}:{variant}": _limits_of(index, index.repository) for kind in kinds_of("python")}
    if source := source or (publish.nuget.source if publish.nuget else None):
        limits |= nuget_limits(release, _has_gallery_rules(publish.nuget, source))
    return limits


def nuget_limits(release: Release, gallery_rules: bool) -> dict[str, IndexLimits]:
    """Return a NuGet feed's limits by kind of file. A size that the pipeline states replaces the gallery's."""
    feed = stated_destinations(release)[0].nuget
    size = (feed.max_file_size if feed else None) or (_GALLERY_FILE_SIZE if gallery_rules else None)
    return dict.fromkeys(kinds_of("nuget"), IndexLimits(size, gallery_rules=gallery_rules))


def _has_gallery_rules(feed: NuGetFeed | None, source: str) -> bool:
    """Return whether the gallery's rules apply to a NuGet source, as far as that can be told without contacting it."""
    if feed and feed.gallery_rules is not None:
        return feed.gallery_rules
    return bool(feed and feed.trusted_publisher and feed.source == source and not is_folder(source))


def _limits_of(index: PythonIndex | None, repository: str) -> IndexLimits:
    pypi_rules = is_pypi(repository) if index is None or index.pypi_rules is None else index.pypi_rules
    size = (index.max_file_size if index else None) or (_PYPI_FILE_SIZE if pypi_rules else None)
    return IndexLimits(size, pypi_rules, refuses_labels=pypi_rules or "://" in repository.removeprefix("file:"))


def check_stated_addresses(release: Release) -> None:
    """Raise UsageError if the pipeline has a destination, for releases or nightlies, that shipway cannot understand."""
    for nightly in (False, True):
        for index in python_indexes(release, nightly):
            check_address(index.repository)
        if feed := stated_destinations(release, nightly)[0].nuget:
            check_address(feed.source)
