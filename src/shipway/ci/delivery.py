"""What a workflow needs in order to publish, and which publishing settings a CI service cannot support."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from shipway.ci.registry import CI_PROVIDERS
from shipway.errors import UsageError
from shipway.pipeline.addresses import is_folder, is_pypi, is_web, known_index
from shipway.pipeline.indexes import (
    check_stated_addresses,
    credentials_of,
    every_python_index,
    python_indexes,
    stated_destinations,
    static_folders,
)
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.model.ci import Nightly, Site
from shipway.pipeline.model.publishing import NuGetFeed, PythonIndex
from shipway.pipeline.placeholders import SECRET
from shipway.pipeline.release import Release


@dataclass(frozen=True)
class Delivery:
    """The facts about publishing that a workflow's template needs."""

    nightly: Nightly | None
    """The nightly's settings if it has a schedule, and otherwise None."""
    site: Site | None
    github_release: bool
    trusted: bool
    """Whether the workflow may use PyPI's trusted publishing."""
    takes_address_from_variables: bool
    variant_secrets: list[str]
    links_to_assets: bool
    nuget_accounts: dict[str, str]
    """The accounts for NuGet's trusted publishing, under the keys "release" and "nightly"."""

    @property
    def variant_passwords(self) -> list[str]:
        return [name for name in self.variant_secrets if name.endswith("_PASSWORD")]

    @property
    def writes_to_repository(self) -> bool:
        return self.github_release or self.site is not None


def delivery_of(pipeline: Pipeline, provider: str) -> Delivery:
    """Return what a pipeline's workflow needs in order to publish.

    Raise UsageError if it could not publish from this CI service.
    """
    release = pipeline.release
    service = CI_PROVIDERS[provider]
    ci = release.settings.ci
    publish = release.settings.publish
    check_stated_addresses(release)
    own = [*stated_destinations(release, False)[1].items(), *stated_destinations(release, True)[1].items()]
    prefixes = dict.fromkeys(credentials_of(variant) for variant, index in own if not is_folder(index.repository))
    variant_secrets = [f"{prefix}_{part}" for prefix in prefixes for part in ("USERNAME", "PASSWORD")]
    faults = [*_destination_faults(release), *_credentials_in_extra_jobs(release, variant_secrets)]
    faults += () if service.is_github else _github_only_settings(release)
    if faults:
        raise UsageError("\n  ".join([f"{pipeline.file}: no workflow can be written for {provider}:", *faults]))
    nightly = ci.nightly if ci.nightly and ci.nightly.schedule else None
    indexes = [*python_indexes(release, nightly=False), *(python_indexes(release, nightly=True) if nightly else ())]
    may_be_pypi = (publish.pypi is None and release.has_python) or any(is_pypi(index.repository) for index in indexes)
    return Delivery(
        nightly,
        ci.site if static_folders(release) else None,
        publish.github_release,
        service.is_github and may_be_pypi,
        release.has_python and not (publish.pypi and _has_whole_address(publish.pypi)),
        variant_secrets,
        any(index.files for index in indexes),
        _nuget_accounts(release),
    )


def _feeds(release: Release) -> dict[str, NuGetFeed]:
    nightly = release.settings.ci.nightly
    feeds = {
        "release": release.settings.publish.nuget,
        "nightly": nightly.nuget if nightly and nightly.schedule else None,
    }
    return {kind: feed for kind, feed in feeds.items() if feed and release.dotnet}


def _nuget_accounts(release: Release) -> dict[str, str]:
    return {kind: feed.trusted_publisher for kind, feed in _feeds(release).items() if feed.trusted_publisher}


def unconfirmed_indexes(release: Release) -> list[str]:
    """Return the upload URLs whose simple index is neither stated nor derivable. Only their servers can tell it."""
    every = every_python_index(release)
    return [i.repository for i in every if is_web(i.repository) and not (i.index or known_index(i.repository))]


def _has_whole_address(index: PythonIndex) -> bool:
    """Return whether the pipeline gives an index's whole address.

    PyPI, a folder and a URL count, and a name that only .pypirc explains does not.
    """
    return is_pypi(index.repository) or is_folder(index.repository) or "://" in index.repository


def _destination_faults(release: Release) -> Iterator[str]:
    """Yield a message for each destination that is missing, or that is a folder which would be lost with the runner."""
    ci = release.settings.ci
    for folder in static_folders(release):
        path = PurePosixPath(folder.replace("\\", "/"))
        if ci.site is None or ".." in path.parts or not path.is_relative_to(ci.site.folder):
            yield (
                f"the static index {folder} would be lost with the runner. Name a folder that holds it, and the "
                "branch that keeps that folder: ci: {site: {folder: site, branch: gh-pages}}"
            )
    for feed in _feeds(release).values():
        if is_folder(feed.source):
            yield f"the NuGet packages in the folder {feed.source} would be lost with the runner. Name a feed's URL"
    if (nightly := ci.nightly) and nightly.schedule:
        if ci.triggers.schedule:
            yield 'the scheduled nightly is rehearsed too, so leave "ci.triggers.schedule" out'
        if release.has_python and not nightly.pypi and release.settings.variants.keys() - nightly.variants.keys():
            yield 'the nightly wheels have no destination: set "ci.nightly.pypi"'
        if release.dotnet and not nightly.nuget:
            yield 'the nightly NuGet packages have no destination: set "ci.nightly.nuget"'


def _credentials_in_extra_jobs(release: Release, variant_secrets: list[str]) -> Iterator[str]:
    """Yield a message for each secret that an extra job asks for, and with which the workflow publishes or signs."""
    ci = release.settings.ci
    usual = ["TWINE_PASSWORD", "NUGET_API_KEY", "NUGET_PASSWORD", *variant_secrets]
    renamed = SECRET.findall(" ".join(text for name, text in ci.job("publish").env.items() if name in usual))
    reserved = [*usual, *(f"NIGHTLY_{name}" for name in usual), *renamed, *release.settings.signing_secrets]
    for name, job in ci.extra_jobs.items():
        for secret in dict.fromkeys([*job.secrets, *SECRET.findall(job.model_dump_json())]):
            if secret.upper() in map(str.upper, reserved):
                yield f'the extra job "{name}" asks for {secret}, which is only for publishing or signing'


def _github_only_settings(release: Release) -> Iterator[str]:
    ci = release.settings.ci
    used = {
        '"publish.github-release" needs the token of a GitHub workflow': release.settings.publish.github_release,
        "a static index needs a job that can push its branch": static_folders(release),
        '"ci.environment" is an environment of GitHub': ci.environment,
        '"uses", in a step, names a GitHub action. Write the step with "run"': any(s.uses for s in ci.own_steps),
        '"ci.checkout" is for GitHub. On Azure, fetch the submodules in a step under "ci.jobs"': ci.checkout,
        'an extra job\'s "workflow" is a workflow of GitHub': any(job.workflow for job in ci.extra_jobs.values()),
        '"merge-queue" and "github-release" are events of GitHub': ci.triggers.merge_queue
        or ci.triggers.publish == "github-release",
        '"id-token" is a permission of GitHub': any(job.id_token for job in ci.jobs.values()),
        "NuGet's trusted publishing needs a GitHub workflow": _nuget_accounts(release),
    }
    yield from (text for text, setting in used.items() if setting)
