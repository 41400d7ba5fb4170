"""What a release's destinations accept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from shipway.pipeline.kinds import kinds_of

if TYPE_CHECKING:
    from shipway.pipeline.model import Publish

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


def index_limits(publish: Publish, repository: str | None = None, to_nuget: bool = False) -> dict[str, IndexLimits]:
    """By kind of artifact. `repository` stands in for the pipeline's own, and `to_nuget` for its NuGet source."""
    limits = {}
    if repository := repository or (publish.pypi.repository if publish.pypi else None):
        stated = publish.pypi.pypi_rules if publish.pypi else None
        pypi_rules = is_pypi(repository) if stated is None else stated
        size = (publish.pypi and publish.pypi.max_file_size) or (_PYPI_FILE_SIZE if pypi_rules else None)
        limits = dict.fromkeys(kinds_of("python"), IndexLimits(size, pypi_rules))
    if publish.nuget or to_nuget:
        size = publish.nuget.max_file_size if publish.nuget else None
        limits |= dict.fromkeys(kinds_of("nuget"), IndexLimits(size))
    return limits
