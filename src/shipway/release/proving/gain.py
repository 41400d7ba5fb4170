"""Measure what `pgo` and `lto` have gained, by timing the packages against a build without them."""

import tempfile
from dataclasses import replace
from pathlib import Path

from shipway.release.building import build_run
from shipway.release.checkout import Checkout
from shipway.release.output import Packages
from shipway.release.proving.cell_trials import Proof, prove
from shipway.rules.trial_results import SPEED


def with_gain(packages: Packages, checkout: Checkout, options: build_run.Options, proof: Proof) -> Packages:
    """Build the same cells plainly, and return the packages with the timings of the benchmarks against those."""
    release = checkout.pipeline.release
    plain = replace(release, settings=release.settings.model_copy(update={"pgo": (), "lto": False}))
    with tempfile.TemporaryDirectory(prefix="shipway-plain-", ignore_cleanup_errors=True) as folder:
        other = Checkout(replace(checkout.pipeline, release=plain), Path(folder))
        build_run.build(other, replace(options, previous=(), sign=False), proof.progress)
        return prove(packages, replace(proof, names=[SPEED], previous=[other.folder], is_for_the_gain=True))
