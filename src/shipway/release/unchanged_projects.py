"""Find the projects that have not changed since they were last released, in a pipeline that has several."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from shipway.host.progress import Say
from shipway.publish import listings
from shipway.publish.contents import sdist_contents
from shipway.publish.destination import Destination, Presence, Upload
from shipway.release.manifest import Manifest


def unchanged_uploads(manifest: Manifest, routes: Mapping[Upload, Destination], say: Say) -> set[Upload]:
    """Return the files that are published with other bytes, though their project's sdist still has the same contents.

    Building a project again can give other bytes. For an unchanged project that is no conflict, and the published
    files stand.
    """
    release = manifest.pipeline
    unchanged: set[Upload] = set()
    for sdist in (upload for upload in routes if upload.kind == "sdist" and release.projects):
        if not _is_published_with_these_files(sdist, routes[sdist]):
            continue
        for upload, destination in routes.items():
            is_same_project = release.folder_of(upload.variant) == release.folder_of(sdist.variant)
            if is_same_project and destination.ecosystem == "python" and _has_other_bytes(destination, upload):
                say(f"{upload.file.name} stays as it was published, since its project has not changed")
                unchanged.add(upload)
    return unchanged


def _has_other_bytes(destination: Destination, upload: Upload) -> bool:
    """Return whether the destination has a file of the upload's name with different contents."""
    destination.connect()
    return destination.presence([upload])[upload] == Presence.DIFFERENT


def _is_published_with_these_files(sdist: Upload, destination: Destination) -> bool:
    """Return whether the destination has an sdist of the same name that holds the same source files."""
    published = (listed for listed in destination.published(sdist.name) if listed.name == sdist.file.name)
    with tempfile.TemporaryDirectory() as scratch:
        theirs = (sdist_contents(listings.fetch(destination, listed, Path(scratch))) for listed in published)
        return any(contents == sdist_contents(sdist.file) for contents in theirs)
