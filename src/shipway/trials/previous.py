"""Install the previous release as the subject has been installed, to see whether a failure is new."""

import filecmp
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from shipway.errors import ShipwayError
from shipway.machines.environment import Installation
from shipway.machines.installable import Installable, readable
from shipway.trials.bench import Bench, TrialFailedError


class NotComparedError(ShipwayError):
    """The previous release could not be fetched, installed or started."""


def install_previous(bench: Bench, like: Installation) -> tuple[Bench, Installation] | None:
    """Return a bench and an environment like this one for the previous release, or None if no wheel of it fits."""
    wheel = bench.subject.package
    if (fetch := bench.subject.previous) is None:
        return None
    try:
        python = like.python.version
        files = tuple(bench.once((wheel.file, python, "previous"), lambda: fetch(wheel, python, bench.new_folder())))
        if (earlier := earlier_wheel(wheel, files, python)) is None:
            return None
        own = replace(bench, subject=replace(bench.subject, package=earlier, relatives=()), pythons=[])
        bench.log.step(f"comparing it with {earlier.file.name}")
        order = replace(like.order, wheel=earlier, siblings=files, index_url=None)
        return own, own.install(like.machine, order, like.python, use="previous")
    except ShipwayError as error:
        words = error.observation.detail if isinstance(error, TrialFailedError) else error
        raise NotComparedError(" ".join(str(words).split()).rstrip(".")) from error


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
