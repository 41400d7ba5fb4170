"""The `pip install` lines that users will type, one for each variant."""

import re
import shlex
from collections.abc import Mapping

from shipway.internals.twine import known_repositories
from shipway.pipeline.addresses import folder_named, is_folder, usual_index
from shipway.pipeline.indexes import stated_destinations
from shipway.pipeline.model.publishing import PythonIndex
from shipway.pipeline.wheel_variants import UV_OPTION, label_of
from shipway.publish.destination import Destination, Upload
from shipway.release.manifest import Manifest

UNKNOWN_ADDRESS = "ADDRESS-OF"


def install_lines(manifest: Manifest, routes: Mapping[Upload, Destination] | None = None) -> list[str]:
    """Return the `pip install` commands for an output folder's wheels.

    The real destinations are passed as `routes` once they are known.
    """
    publish, by_variant = stated_destinations(manifest.pipeline)
    # A plain wheel can also have gone to the index of its variants, and is listed first with its own.
    known = {upload.cell: destination.index_url for upload, destination in reversed(list((routes or {}).items()))}
    names = {record.cell: record.name for record in manifest.files if record.kind == "wheel"}
    offers: dict[tuple[str, str, str | None], None] = {}
    chosen_by_uv: dict[str, None] = {}
    for cell in (cell for cell in manifest.expanded().cells if cell.id in names):
        version = names[cell.id].split("-")[1]
        index = _extra_index(known.get(cell.id), by_variant.get(str(cell.variant)) or publish.pypi)
        if label_of(names[cell.id]):
            option = f" --index {_quoted(index)}" if index else ""
            chosen_by_uv[f"uv pip install {UV_OPTION} {_quoted(f'{cell.name}=={version}')}{option}"] = None
        else:
            offers[cell.name, version, index] = None
    lines = []
    for name, version, index in offers:
        # To pip, ==1.0 also matches 1.0+cu129, and it prefers that.
        is_outranked = any(
            (other, where) in ((name, index), (name, None)) and labelled.startswith(f"{version}+")
            for other, labelled, where in offers
        )
        option = f" --extra-index-url {_quoted(index)}" if index else ""
        lines.append(f"pip install {_quoted(name + ('===' if is_outranked else '==') + version)}{option}")
    return [*lines, *chosen_by_uv]


def _quoted(word: str) -> str:
    """Quote a word with double quotes, which every shell reads, unless a POSIX shell would expand it inside them."""
    return shlex.quote(word) if re.search(r'["$`!\\]', word) else f'"{word}"'


def _extra_index(known: str | None, stated: PythonIndex | None) -> str | None:
    """Return the index to name beside pip's default, or None if the default has the package."""
    url = known or (_index_of(stated) if stated else None)
    return None if url == usual_index(known_repositories()["pypi"]) else url


def _index_of(stated: PythonIndex) -> str:
    """Return the URL from which pip installs for a pipeline's index, or an ADDRESS-OF/ placeholder if it is unknown."""
    if stated.index:
        return stated.index
    if is_folder(stated.repository):
        return f"{UNKNOWN_ADDRESS}/{folder_named(stated.repository).name}"
    url = known_repositories().get(stated.repository, stated.repository)
    return usual_index(url) if "://" in url else f"{UNKNOWN_ADDRESS}/{url}"
