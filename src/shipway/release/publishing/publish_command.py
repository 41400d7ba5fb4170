"""The command `shipway publish`, which imports what a build needs only if the folder still needs one."""

from importlib.util import find_spec
from pathlib import Path

from shipway import secrets
from shipway.host.progress import Progress
from shipway.pipeline.loading import Pipeline
from shipway.pipeline.versions import check_tag
from shipway.publish.destination import Part
from shipway.publish.receipt import Receipt
from shipway.publish.routing import find_destinations
from shipway.release import output
from shipway.release.checkout import checkout_of, recorded_checkout
from shipway.release.manifest import read_manifest
from shipway.release.output import Packages
from shipway.release.publishing import preflight
from shipway.release.publishing.sending import Publishing, PublishOptions
from shipway.release.result import concluded, is_ready_for_trials
from shipway.terminal import say
from shipway.wording import some


def publish_folder(folder: Path, asked: PublishOptions, pipeline: Pipeline | None, progress: Progress) -> Receipt:
    read_manifest(folder)
    with output.locked(folder):
        packages = Packages(folder, manifest := read_manifest(folder))
        release = manifest.pipeline
        secrets.declare_credentials(release.settings.credentials)
        if asked.tag:
            check_tag(asked.tag, release.settings.ci.tags, manifest.version)
        only_folders = Part.UPLOADS not in asked.parts
        destinations = find_destinations(release, asked.overrides, folders_only=only_folders, tag=asked.tag)
        preflight.check_record(packages, rehearsal=True)
        # A CI job with write access is installed without the means to build or run anything. Preflight still insists.
        if find_spec("uv") and manifest.complete:
            packages = _finished(packages, pipeline, asked, progress)
        return Publishing(packages, destinations, asked).run()


def _finished(packages: Packages, pipeline: Pipeline | None, asked: PublishOptions, progress: Progress) -> Packages:
    """Return the packages with nothing stale among them, and with a result for every trial that can run here."""
    from shipway.release.building.build_run import renewed
    from shipway.release.proving.cell_trials import Proof, prove

    manifest = packages.manifest
    folder = packages.folder
    checkout = checkout_of(manifest, folder, pipeline) if pipeline else recorded_checkout(manifest, folder)
    if not asked.dry_run:
        packages = renewed(packages, checkout, progress)
    elif packages.stale_cells:
        say(f"{some(packages.stale_cells)} came from an earlier run's cache, and would be built anew")
    if (asked.dry_run or not packages.stale_cells) and is_ready_for_trials(packages, (), is_prebuilt=True):
        proof = Proof(checkout, progress, only_open=True, overrides=asked.overrides, may_log_in=True)
        packages = prove(packages, proof)
    if packages.manifest != manifest:
        concluded(packages)
    return packages
