"""Build again what came from an earlier run's cache, before it is published."""

from shipway.builders.selection import choose_builder
from shipway.host.progress import Progress
from shipway.release.building import build_run
from shipway.release.checkout import Checkout
from shipway.release.output import Packages
from shipway.terminal import say
from shipway.wording import some


def renewed(packages: Packages, checkout: Checkout | None, progress: Progress) -> Packages:
    """Return the packages with each stale cell built anew, together with those that are made from it.

    They stay as they are unless this machine has the same sources and the same builders. Preflight then refuses them.
    """
    manifest = packages.manifest
    stale = set(packages.stale_cells)
    if not (stale and checkout and checkout.sources.source == manifest.source) or manifest.published_files():
        return packages
    for cell in checkout.plan.cells:
        stale |= {cell.id} if stale.intersection(cell.needs) else set()
    builders = {record.id: record.builder for record in manifest.cells if record.builder}
    options = build_run.Options(cells=sorted(stale), use_cache=False, builders=builders)
    for cell in build_run.select(checkout.plan, options):
        own = checkout.pipeline.of_variant(cell.variant)
        if choose_builder(cell, own, builders.get(cell.id)).builder is None:
            return packages
    say(f"building {some(sorted(stale))} anew, since nothing from a cache is published")
    return build_run.build(checkout, options, progress)
