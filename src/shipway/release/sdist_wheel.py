"""Build a wheel from a release's sdist as the pipeline would, and compare it with the release's own."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from shipway import files
from shipway.builders.selection import choose_builder
from shipway.errors import MissingToolError
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import expand
from shipway.pipeline.platforms import host_platform
from shipway.release.cell_builder import cell_builder
from shipway.release.cell_result import Built
from shipway.release.manifest import Manifest
from shipway.rules.trial import FIXES
from shipway.rules.trial_results import Problem
from shipway.sources.staging import read_sources
from shipway.wording import some

# What a repair tool adds depends on the machine that builds.
_BUNDLED = re.compile(r"[^/]+\.libs/|.*/\.dylibs/|[^/]+\.dist-info/(sboms/|DELVEWHEEL)")


@dataclass(frozen=True)
class SdistWheel:
    """The wheel that is built from a release's sdist, for the sdist's trial."""

    manifest: Manifest
    folder: Path
    pipeline: Pipeline
    sdist: Cell

    def counterpart(self) -> tuple[Cell, str]:
        """Return the cell and the builder of a CPU wheel of the sdist's project that can be built here.

        A wheel for this machine's platform is preferred. Raise MissingToolError if there is none at all.
        """
        release = self.pipeline.release
        host = host_platform()
        # The manifest's cells have their secrets hidden.
        planned = {cell.id: cell for cell in expand(release).cells}
        wheels = [
            planned.get(cell.id, cell)
            for cell in self.manifest.built_cells()
            if cell.traits.is_installed_by_pip
            and not cell.accelerator
            and release.folder_of(cell.variant) == release.folder_of(self.sdist.variant)
        ]
        for wheel in sorted(wheels, key=lambda cell: cell.platform not in (None, host and host.name)):
            for requested in (self.manifest.cell(wheel.id).builder, None):
                choice = choose_builder(wheel, self.pipeline.of_variant(wheel.variant), requested)
                if choice.builder:
                    return wheel, choice.builder
        raise MissingToolError("the release has no CPU wheel that can be built here")

    def build(self, wheel: Cell, builder: str, use_cache: bool, work: Path, log: Log) -> tuple[Path, list[Problem]]:
        """Build a wheel from the sdist, and compare its list of files with the released wheel's.

        Return the new wheel's path, and a problem for each kind of difference.
        """
        inputs = [(other, self._package(other.id)) for other in self.manifest.built_cells() if other.id in wheel.needs]
        with cell_builder(self.pipeline.release, read_sources(self.pipeline, self.folder), use_cache) as cells:
            job = cells.without_signing().job_for(wheel, builder, log, inputs, self._package(self.sdist.id))
            product, _ = cells.build(job)
            name = next(name for name, kind in product.kinds.items() if kind == "wheel")
            files.copy(product.folder / name, work / name)
        ours, theirs = _members(self._package(wheel.id)), _members(work / name)
        differences = [(what, sorted(names)) for what, names in (("lacks", ours - theirs), ("also has", theirs - ours))]
        return work / name, [
            Problem("error", f"The wheel from the sdist, unlike {wheel.id}, {what} {some(names)}.", FIXES["an sdist"])
            for what, names in differences
            if names
        ]

    def _package(self, cell_id: str) -> Path:
        """Return the absolute path of a cell's package in the output folder."""
        return Built.of(self.manifest, cell_id, self.folder).package.resolve()


def _members(wheel: Path) -> set[str]:
    """Return the names of a wheel's files, without what a repair tool adds and without the version in folder names."""
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if not name.endswith("/") and not _BUNDLED.match(name))
        return {re.sub(r"^[^/]+\.(dist-info|data)/", r"\1/", name) for name in names}
