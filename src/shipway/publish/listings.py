"""Pick the packages of one version from what a destination lists, and say what is wrong with a listing."""

from collections.abc import Iterable
from pathlib import Path

from packaging.version import InvalidVersion, Version

from shipway.host.package_source import Listed
from shipway.host.web import WebClient
from shipway.pipeline.versions import normalize_nuget
from shipway.publish.destination import Destination, Upload
from shipway.secrets import shown_address


def packages_of(destination: Destination, project: str, version: str) -> list[Listed]:
    """Return the files that a destination lists for one version of a project.

    As for pip, 1.0 includes 1.0+cu129, and 1.0+cu129 only itself.
    """
    listed = destination.published(project)
    if destination.ecosystem == "nuget":
        return [package for package in listed if normalize_nuget(package.version) == normalize_nuget(version)]
    try:
        wanted = Version(version)
    except InvalidVersion:
        return []
    return [file for file in listed if wanted in map(Version, (file.version, file.version.partition("+")[0]))]


def looked_in(destinations: Iterable[Destination]) -> str:
    """Return a sentence that names the places that were searched in vain, with the whole path of each folder."""

    def place(address: str) -> str:
        if "://" in address:
            return address
        folder = Path(address).absolute()
        return str(folder) if folder.exists() else f"{folder} (which does not exist)"

    return f"shipway looked in {', '.join(dict.fromkeys(place(destination.address) for destination in destinations))}"


def why_yanked(destination: Destination, subject: str, packages: list[Listed]) -> str | None:
    if not (packages and all(package.yanked for package in packages)):
        return None
    return (
        f"{subject} is yanked on {destination.address}, and a new file would bring it back. "
        "Undo the yank first, or release a new version"
    )


def why_not_served(destination: Destination, upload: Upload, may_come: bool = False) -> str | None:
    """Return a message if the destination would link to another server, and that does not serve this file.

    With `may_come`, an absent file is no fault, because this run will put it there.
    """
    if (url := destination.link_elsewhere(upload)) is None:
        return None
    held = WebClient().sha256_at(url)
    if held == upload.sha256 or (held is None and may_come):
        return None
    cause = "has other bytes" if held else "is not there yet. Put it there first"
    return f"{destination.address} would list {shown_address(url)}, which {cause}"
