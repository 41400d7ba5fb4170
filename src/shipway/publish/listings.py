"""Pick the packages of one version, or of the previous release, from what a destination lists."""

from collections.abc import Iterable
from pathlib import Path

from packaging.version import InvalidVersion, Version

from shipway import files
from shipway.errors import PublishError
from shipway.pipeline.versions import normalize_nuget, previous_nuget_version, previous_python_version
from shipway.publish.destination import Destination, Listed, Upload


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
    return [package for package in listed if wanted in (Version(package.version), _without_label(package.version))]


def _without_label(version: str) -> Version:
    """Return a version without its local label, such as +cu129."""
    return Version(Version(version).public)


def fetch(destination: Destination, package: Listed, folder: Path) -> Path:
    """Download a published package into a folder, check it against the stated hash, and return its path."""
    file = folder / package.name
    folder.mkdir(parents=True, exist_ok=True)
    destination.download(package, file)
    if package.digests.get("sha256") not in (None, files.sha256(file)):
        raise PublishError(f"{destination.address} serves {package.name} with other bytes than its page states")
    return file


def fetch_previous(destination: Destination, upload: Upload, folder: Path) -> None:
    """Download the wheels or the NuGet package of the newest release before the upload's, if there is one."""
    packages = [p for p in destination.published(upload.name) if p.name.endswith(upload.file.suffix) and not p.yanked]
    if destination.ecosystem == "nuget":
        previous = previous_nuget_version(upload.version, {package.version for package in packages})
    else:
        previous = str(previous_python_version(upload.version, {Version(package.version) for package in packages}))
    for package in packages:
        if package.version == previous:
            fetch(destination, package, folder)


def looked_in(destinations: Iterable[Destination]) -> str:
    """Return a sentence that names the places that were searched in vain, with the whole path of each folder."""

    def place(address: str) -> str:
        if "://" in address:
            return address
        folder = Path(address).absolute()
        return str(folder) if folder.exists() else f"{folder} (which does not exist)"

    return f"shipway looked in {', '.join(dict.fromkeys(place(destination.address) for destination in destinations))}"


def why_yanked(destination: Destination, subject: str, packages: list[Listed]) -> str | None:
    """Return why a version takes no new file if all of its `packages` are yanked, or else None."""
    if not (packages and all(package.yanked for package in packages)):
        return None
    return (
        f"{subject} is yanked on {destination.address}, and a new file would bring it back. "
        "Undo the yank first, or release a new version"
    )
