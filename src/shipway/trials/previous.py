"""Install the previous release as the subject has been installed, to see whether a failure is new."""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from shipway.errors import ShipwayError
from shipway.machines.environment import Installation
from shipway.machines.installable import Installable, readable
from shipway.pipeline.versions import previous_nuget_version
from shipway.trials.bench import Bench, TrialFailedError


class NotComparedError(ShipwayError):
    """The previous release could not be fetched, installed or started."""


def install_previous(bench: Bench, like: Installation) -> tuple[Bench, Installation] | None:
    """Return a bench and an environment like this one for the previous release, or None if no wheel of it fits."""
    try:
        if (own := previous_bench(bench, like.python.version)) is None:
            return None
        order = replace(like.order, wheel=own.subject.package, siblings=own.subject.siblings, index_url=None)
        return own, own.install(like.machine, order, like.python, use="previous")
    except ShipwayError as error:
        words = error.observation.detail if isinstance(error, TrialFailedError) else error
        raise NotComparedError(" ".join(str(words).split()).rstrip(".")) from error


def previous_bench(bench: Bench, python: str) -> Bench | None:
    """Return a bench for the previous release's counterpart of the package, or None if there is none."""
    subject = bench.subject
    package = subject.package
    if (fetch := subject.previous) is None:
        return None
    # A NuGet package is nothing without those that it depends on.
    wanted = [package, *readable(subject.siblings)] if package.kind == "nuget" else [package]
    fetched = (bench.once((p.file, python, "previous"), partial(fetch, p, python, bench.new_folder())) for p in wanted)
    files = tuple(dict.fromkeys(file for own in fetched for file in own if file.suffix == package.file.suffix))
    if package.kind == "nuget":
        found = {own.metadata.name: _earlier_nuget(own, files) for own in wanted}
        earlier, files = found[package.metadata.name], tuple(other.file for other in found.values() if other)
    else:
        earlier = earlier_wheel(package, files, python)
    if earlier is None:
        return None
    bench.log.step(f"comparing it with {earlier.file.name}")
    own = replace(subject, package=earlier, siblings=files, relatives=(), index_url=None, feed=None)
    return replace(bench, subject=own, pythons=[])


def _earlier_nuget(package: Installable, files: Sequence[Path]) -> Installable | None:
    """Return the newest older NuGet package of this one's id, or else another build of its version, or None."""
    ours = package.metadata
    versions = {o.metadata.version: o for o in readable(files) if o.metadata.name.lower() == ours.name.lower()}
    return versions.get(previous_nuget_version(ours.version, versions) or ours.version)


def earlier_wheel(wheel: Installable, files: Sequence[Path], python: str) -> Installable | None:
    """Return the newest older wheel that installs in this one's place, or else another build of its version, or None.

    The files can hold many releases. The wheel itself, or a later one, would excuse the very failures that are new.
    """
    ours = Version(parse_wheel_filename(wheel.file.name)[1].public)
    fitting = {}
    for other in readable(files):
        fits = not other.target or (wheel.target and other.target.platform == wheel.target.platform)
        version = Version(parse_wheel_filename(other.file.name)[1].public)
        is_earlier = version < ours or (version == ours and other.tags == wheel.tags)
        if fits and is_earlier and other.variant == wheel.variant and other.admits(python):
            fitting[version < ours, version, other.tags == wheel.tags, bool(other.target)] = other
    best = fitting[max(fitting)] if fitting else None
    return None if best and filecmp.cmp(best.file, wheel.file, shallow=False) else best
