"""Build a wheel from a release's sdist as the pipeline would, for the sdist's trial."""

from collections.abc import Callable
from pathlib import Path

from shipway.builders.selection import choose_builder
from shipway.errors import MissingToolError, ToolError
from shipway.host.processes import Log
from shipway.pipeline.cells import Cell
from shipway.pipeline.platforms import host_platform
from shipway.pipeline.specifying import specify
from shipway.release.building.cell_builder import CellBuilder, without_signing
from shipway.release.cell_result import Built
from shipway.release.checkout import Checkout
from shipway.release.manifest import ELSEWHERE
from shipway.release.output import Packages

Build = Callable[[Path, Log], tuple[Path, Path]]


def build_from_sdist(
    packages: Packages, checkout: Checkout | None, sdist: Cell, use_cache: bool
) -> tuple[Cell, Build | None]:
    """Return the cell of the CPU wheel that an sdist is built into, and the function that does so.

    A wheel for this machine's platform is preferred. If none can be built here, the function raises the reason.
    There is no function if the pipeline is not at hand and adds nothing to the build, as pip's way then does as well.
    Nor is there one for another tool's sdist, whose wheels the pipeline did not build.
    """
    manifest = packages.manifest
    if manifest.cell(sdist.id).builder == ELSEWHERE:
        return sdist, None
    release = manifest.pipeline
    host = host_platform()
    own = (
        cell for cell in manifest.built_cells() if release.folder_of(cell.variant) == release.folder_of(sdist.variant)
    )
    wheels = [cell for cell in own if cell.traits.is_installed_by_pip and not cell.accelerator]
    wheels.sort(key=lambda c: (c.platform not in (None, host and host.name), c.build_from or "", not c.platform))
    if checkout is None and wheels and wheels[0].platform in (None, host and host.name):
        spec = specify(release, wheels[0])
        if not (spec.steps or spec.against or wheels[0].needs or wheels[0].environment):
            return wheels[0], None
    # The manifest's cells have their secrets hidden.
    planned = {cell.id: cell for cell in checkout.plan.cells} if checkout else {}
    choices = (
        (wheel, choose_builder(wheel, checkout.pipeline.of_variant(wheel.variant), asked).builder)
        for wheel in (planned.get(cell.id, cell) for cell in wheels)
        for asked in (manifest.cell(wheel.id).builder, None)
        if checkout
    )
    wheel, builder = next((choice for choice in choices if choice[1]), (sdist, None))

    def package(cell_id: str) -> Path:
        return Built.of(manifest, cell_id, packages.folder).package.resolve()

    def build(work: Path, log: Log) -> tuple[Path, Path]:
        if wheels and checkout is None:
            raise ToolError("it is built with the pipeline's settings. Name the pipeline file with --pipeline")
        if builder is None or checkout is None:
            raise MissingToolError("the release has no CPU wheel that can be built here")
        inputs = [(other, package(other.id)) for other in manifest.built_cells() if other.id in wheel.needs]
        cells = CellBuilder(without_signing(checkout.pipeline.release), checkout.sources, None if use_cache else work)
        built = cells.build(cells.job_for(wheel, builder, log, inputs, package(sdist.id)))
        return built.package, package(wheel.id)

    return wheel, build
