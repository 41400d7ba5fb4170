"""What users type to install each variant."""

from twine.utils import TEST_REPOSITORY

from shipway.pipeline.indexes import folder_named, is_folder, is_pypi, stated_destinations
from shipway.pipeline.model.publishing import PythonIndex
from shipway.publish.python_index import usual_index
from shipway.release.manifest import Manifest


def install_lines(manifest: Manifest) -> list[str]:
    (publish, by_variant), lines = stated_destinations(manifest.pipeline), []
    wheels = {record.cell: record.name for record in manifest.files if record.kind == "wheel"}
    for cell in manifest.expanded().cells:
        if cell.id in wheels:
            index = _address(by_variant.get(str(cell.variant)) or publish.pypi)
            option = f' --extra-index-url "{index}"' if index else ""
            lines.append(f'pip install "{cell.name}=={wheels[cell.id].split("-")[1]}"{option}')
    return list(dict.fromkeys(lines))


def _address(index: PythonIndex | None) -> str | None:
    """None for the one that pip asks anyway."""
    if index is None or index.index:
        return index.index if index else None
    if is_folder(index.repository):
        return f"ADDRESS-OF/{folder_named(index.repository).name}"
    url = TEST_REPOSITORY if index.repository == "testpypi" else index.repository
    if is_pypi(url) and url != TEST_REPOSITORY:
        return None
    return usual_index(url).geturl() if "://" in url else f"ADDRESS-OF/{url}"
