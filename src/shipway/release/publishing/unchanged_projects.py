"""Find the projects that have not changed since they were last released, in a pipeline that has several."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from shipway.host.package_source import fetch
from shipway.publish.contents import python_code, sdist_contents
from shipway.publish.destination import Destination, Presence, Upload
from shipway.release.manifest import Manifest
from shipway.terminal import say


def unchanged_uploads(manifest: Manifest, routes: Mapping[Upload, Destination], skip_existing: bool) -> set[Upload]:
    """Return the files that are published with other bytes, though their project's sdist still has the same contents.

    Building a project again can give other bytes. For an unchanged project that is no conflict, and the published
    files stand. With `skip_existing`, they all do.
    """
    release = manifest.pipeline
    unchanged = {upload for upload, target in routes.items() if skip_existing and _has_other_bytes(target, upload)}
    for name in sorted(upload.file.name for upload in unchanged):
        say(f"warning: {name} is skipped. Users get the file of that name that is published, which has other bytes")
    for sdist in (upload for upload in routes if upload.kind == "sdist" and release.projects):
        if not _is_published_with_these_files(sdist, routes[sdist]):
            continue
        for upload, destination in routes.items():
            is_same_project = release.folder_of(upload.variant) == release.folder_of(sdist.variant)
            if not (is_same_project and destination.ecosystem == "python" and _has_other_bytes(destination, upload)):
                continue
            # A wheel can take code from outside its project's folder, which the sdist does not show.
            if upload is sdist or _is_published_with_these_files(upload, destination):
                say(f"{upload.file.name} stays as it was published, since its project has not changed")
                unchanged.add(upload)
    return unchanged


def _has_other_bytes(destination: Destination, upload: Upload) -> bool:
    destination.connect()
    return destination.presence([upload])[upload] == Presence.DIFFERENT


def _is_published_with_these_files(upload: Upload, destination: Destination) -> bool:
    """Return whether the destination has a file of the same name with the same sources, or the same Python code."""
    contents_of = sdist_contents if upload.kind == "sdist" else python_code
    published = (listed for listed in destination.published(upload.name) if listed.name == upload.file.name)
    with tempfile.TemporaryDirectory() as scratch:
        theirs = (contents_of(fetch(destination, listed, Path(scratch))) for listed in published)
        return any(contents == contents_of(upload.file) for contents in theirs)
