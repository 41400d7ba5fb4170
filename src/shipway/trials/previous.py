"""Install the previous release as the subject has been installed, to see whether a failure is new."""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from packaging.version import Version

from shipway.errors import ShipwayError
from shipway.machines.environment import Installation
from shipway.machines.installable import Installable, readable
from shipway.pipeline.versions import nuget_order, previous_nuget_version
from shipway.pipeline.wheel_variants import parse_wheel_name
from shipway.trials.bench import Bench, TrialFailedError


class NotComparedError(ShipwayError):
    """The previous release could not be fetched, installed or started."""


def install_previous(bench: Bench, like: Installation) -> tuple[Bench, Installation] | None:
    """Return a bench and an environment like this one for the previous release, or None if no wheel of it fits."""
    try:
        own = previous_bench(bench, like.python.version)
        if own is None or not _is_earlier(own.subject.package, bench.subject.package):
            return None
        bench.log.step(f"comparing it with {own.subject.package.file.name}")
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
    own = replace(subject, package=earlier, siblings=files, relatives=(), index_url=None, feed=None)
    return replace(bench, subject=own, pythons=[])


def _earlier_nuget(package: Installable, files: Sequence[Path]) -> Installable | None:
    """Return the newest older NuGet package of this one's id, or else the oldest of the others, or None."""
    ours = package.metadata
    versions = {o.metadata.version: o for o in readable(files) if o.metadata.name.lower() == ours.name.lower()}
    return versions.get(previous_nuget_version(ours.version, versions) or min(versions, key=nuget_order, default=""))


def earlier_wheel(wheel: Installable, files: Sequence[Path], python: str) -> Installable | None:
    """Return the newest earlier wheel that installs in this one's place, or else any that does, or None."""
    fitting = {}
    for other in readable(files):
        fits = not other.target or (wheel.target and other.target.platform == wheel.target.platform)
        # Before a label was first published, its machines got the plain wheel.
        if fits and other.variant in (wheel.variant, (*wheel.variant[:2], None)) and other.admits(python):
            version = _public_version(other)
            likeness = other.variant == wheel.variant, other.tags == wheel.tags, bool(other.target)
            fitting[version < _public_version(wheel), _is_earlier(other, wheel), version, likeness] = other
    return fitting[max(fitting)] if fitting else None


def _is_earlier(other: Installable, wheel: Installable) -> bool:
    """Return whether a wheel is of an older version, or is another build of the same.

    The wheel itself, or a later one, would excuse the very failures that are new.
    """
    if _public_version(other) != _public_version(wheel):
        return _public_version(other) < _public_version(wheel)
    return other.tags == wheel.tags and not filecmp.cmp(other.file, wheel.file, shallow=False)


def _public_version(wheel: Installable) -> Version:
    return Version(parse_wheel_name(wheel.file.name)[1].public)
