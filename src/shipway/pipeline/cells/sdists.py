"""The source distributions of a pipeline: one for each Python project that has a wheel."""

from collections.abc import Iterator, Sequence

from shipway.pipeline.cells import Cell
from shipway.pipeline.cells.wheels import with_siblings
from shipway.pipeline.release import Release


def pip_settings(release: Release) -> dict[str, str]:
    """Return the pipeline's PIP_* variables, so that an sdist's build requirements come from where the wheels' do."""
    return {k: v for k, v in release.settings.environment.items() if k.startswith("PIP_") and v is not None}


def plan(release: Release, earlier: Sequence[Cell]) -> Iterator[Cell]:
    """Yield an sdist cell for each Python project that has a wheel. A nightly or a generated project has none."""
    if release.nightly:
        # A wheel that is built from the sdist would have the sources' version, and not the nightly's.
        return
    first_variants: dict[str, str] = {}
    for wheel in (cell for cell in earlier if release.settings.sdist and cell.traits.is_installed_by_pip):
        first_variants.setdefault(release.folder_of(wheel.variant), str(wheel.variant))
    for folder, variant in first_variants.items():
        if release.project_of(variant).is_generated:
            continue
        name = release.project_of(variant).name
        own = None if folder == "." else variant
        cell = Cell(
            f"sdist-{own}" if own else "sdist",
            "sdist",
            name,
            release.configuration.name,
            own,
            environment=pip_settings(release),
        )
        yield with_siblings(cell, (s for s in release.siblings.get(variant, ()) if s.to_build), earlier)
