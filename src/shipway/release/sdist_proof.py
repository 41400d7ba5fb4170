"""Build a wheel from each sdist, as a user without a fitting wheel would, and compare it with the release's own."""

import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shipway.errors import BuildError, MissingToolError, ToolError
from shipway.host.processes import Log, Processes
from shipway.host.progress import Progress, task_log
from shipway.pipeline.cells import Cell
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.planning import expand
from shipway.pipeline.platforms import host_platform
from shipway.registries import PACKAGE_KINDS
from shipway.release.cell_builder import cell_builder
from shipway.release.cell_result import Built
from shipway.release.manifest import Manifest
from shipway.smoke.results import SmokeResult
from shipway.sources.staging import read_sources
from shipway.tracebacks import show_if_asked
from shipway.wording import some

TEST = "build a wheel from it"
# What a repair tool adds depends on the machine that builds.
_BUNDLED = re.compile(r"[^/]+\.libs/|.*/\.dylibs/|[^/]+\.dist-info/(sboms/|DELVEWHEEL)")


def prove_sdists(manifest: Manifest, folder: Path, pipeline: Pipeline, use_cache: bool, progress: Progress) -> Manifest:
    """Saves and returns a manifest that has the results among the sdists' smoke tests."""
    built = [cell for cell in manifest.expanded().cells if manifest.cell(cell.id).status == "built"]
    for cell in (cell for cell in built if cell.holds_sources and pipeline.release.settings.prove_sdist):
        log = task_log(Processes(), folder / "logs" / f"{cell.id}.smoke.log", progress, cell.id)
        try:
            status, reason = _Proof(manifest, folder, pipeline, use_cache, log).of(cell, built)
        except (MissingToolError, ToolError) as error:
            status, reason = "not run", str(error)
        except BuildError as error:
            show_if_asked(error)
            status, reason = "failed", f'{error}\nIf it cannot be built here by design, set "prove-sdist: false"'
        result = SmokeResult(
            command=TEST, status=status, gpu=False, where="native" if status != "not run" else None, reason=reason
        )
        progress(cell.id, f"building a wheel from it: {status}", True)
        manifest = manifest.with_cells({cell.id: manifest.cell(cell.id).model_copy(update={"smoke": [result]})})
    manifest.save(folder)
    return manifest


@dataclass(frozen=True)
class _Proof:
    manifest: Manifest
    folder: Path
    pipeline: Pipeline
    use_cache: bool
    log: Log

    def _package(self, cell_id: str) -> Path:
        return Built.of(self.manifest, cell_id, self.folder).package.resolve()

    def of(self, sdist: Cell, built: list[Cell]) -> tuple[Literal["passed", "failed", "not run"], str | None]:
        release = self.pipeline.release
        wheel, builder = self._wheel_for(sdist, built)
        inputs = [(other, self._package(other.id)) for other in built if other.id in wheel.needs]
        with cell_builder(release, read_sources(self.pipeline, self.folder), self.use_cache) as cells:
            job = cells.without_signing().job_for(wheel, builder, self.log, inputs, self._package(sdist.id))
            product, _ = cells.build(job)
            theirs = _members(next(product.folder / name for name, kind in product.kinds.items() if kind == "wheel"))
        ours = _members(self._package(wheel.id))
        differences = [
            f"{what} {some(sorted(names))}"
            for what, names in (("lacks", ours - theirs), ("also has", theirs - ours))
            if names
        ]
        if differences:
            return "failed", f"the wheel from the sdist, unlike {wheel.id}, {' and '.join(differences)}"
        return "passed", None

    def _wheel_for(self, sdist: Cell, built: list[Cell]) -> tuple[Cell, str]:
        """A CPU wheel that can be built here, for this machine if there is one, and its builder."""
        release, host = self.pipeline.release, host_platform()
        # The manifest's cells have their secrets hidden.
        planned = {cell.id: cell for cell in expand(release).cells}
        wheels = [
            planned.get(cell.id, cell)
            for cell in built
            if cell.is_installed_by_pip
            and not cell.accelerator
            and release.folder_of(cell.variant) == release.folder_of(sdist.variant)
        ]
        for wheel in sorted(wheels, key=lambda cell: cell.platform not in (None, host and host.name)):
            for requested in (self.manifest.cell(wheel.id).builder, None):
                choice = PACKAGE_KINDS.get("wheel").choose(wheel, self.pipeline.of_variant(wheel.variant), requested)
                if choice.builder:
                    return wheel, choice.builder
        raise MissingToolError("the release has no CPU wheel that can be built here")


def _members(wheel: Path) -> set[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = (name for name in archive.namelist() if not name.endswith("/") and not _BUNDLED.match(name))
        return {re.sub(r"^[^/]+\.(dist-info|data)/", r"\1/", name) for name in names}
