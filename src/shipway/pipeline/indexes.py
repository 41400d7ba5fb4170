"""What a release's destinations accept."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from shipway.pipeline.kinds import kinds_of

if TYPE_CHECKING:
    from shipway.pipeline.loading import Release
    from shipway.pipeline.model.publishing import Publish, PythonIndex

_PYPI_FILE_SIZE = 100 << 20


@dataclass(frozen=True)
class IndexLimits:
    max_file_size: int | None = None
    pypi_rules: bool = False


def is_pypi(repository: str) -> bool:
    """Whether a name or an upload URL means PyPI or TestPyPI. Their addresses are twine's."""
    if "://" not in repository:
        return repository in ("pypi", "testpypi")
    from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY

    return urlsplit(repository).hostname in (urlsplit(url).hostname for url in (DEFAULT_REPOSITORY, TEST_REPOSITORY))


def is_folder(repository: str) -> bool:
    """A bare word is a name that twine knows."""
    if "://" in repository:
        return repository.lower().startswith("file://")
    return repository.startswith(".") or any(separator in repository for separator in "/\\")


def folder_named(address: str) -> Path:
    """From a path or a file URL."""
    if not address.lower().startswith("file://"):
        return Path(address)
    from urllib.request import url2pathname

    parts = urlsplit(address)
    share = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    return Path(url2pathname(share + parts.path))


def stated_destinations(release: Release, nightly: bool | None = None) -> tuple[Publish, dict[str, PythonIndex]]:
    """With the variants' own indexes. A nightly never goes where releases go."""
    settings = release.settings
    if not (release.nightly is not None if nightly is None else nightly):
        return settings.publish, {name: v.publish.pypi for name, v in settings.variants.items() if v.publish}
    own = settings.ci.nightly
    instead = {"pypi": own and own.pypi, "nuget": own and own.nuget, "github_release": False, "regressions": "ignore"}
    return settings.publish.model_copy(update=instead), {
        name: v.pypi for name, v in (own.variants if own else {}).items()
    }


def credentials_of(variant: str) -> str:
    """How the variables for its own server begin. That never gets the password that is meant for another."""
    return f"SHIPWAY_{variant.upper().replace('.', '_')}"


def python_indexes(release: Release, nightly: bool) -> list[PythonIndex]:
    publish, by_variant = stated_destinations(release, nightly)
    return list(filter(None, [publish.pypi, *by_variant.values()]))


def static_folders(release: Release) -> list[str]:
    every = (*python_indexes(release, nightly=False), *python_indexes(release, nightly=True))
    return [index.repository for index in every if is_folder(index.repository)]


def index_limits(release: Release, repository: str | None = None, to_nuget: bool = False) -> dict[str, IndexLimits]:
    """By kind of artifact, or by KIND:VARIANT for a variant's own index.

    `repository` stands in for the pipeline's own, and `to_nuget` for its NuGet source.
    """
    (publish, by_variant), limits = stated_destinations(release), {}
    if repository := repository or (publish.pypi.repository if publish.pypi else None):
        limits = dict.fromkeys(kinds_of("python"), _limits_of(publish.pypi, repository))
    for variant, index in by_variant.items():
        limits |= {f"{kind}:{variant}": _limits_of(index, index.repository) for kind in kinds_of("python")}
    if publish.nuget or to_nuget:
        size = publish.nuget.max_file_size if publish.nuget else None
        limits |= dict.fromkeys(kinds_of("nuget"), IndexLimits(size))
    return limits


def _limits_of(index: PythonIndex | None, repository: str) -> IndexLimits:
    pypi_rules = is_pypi(repository) if index is None or index.pypi_rules is None else index.pypi_rules
    return IndexLimits(
        (index.max_file_size if index else None) or (_PYPI_FILE_SIZE if pypi_rules else None), pypi_rules
    )
