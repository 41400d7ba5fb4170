"""Install the previous release as the subject has been installed, to see whether a failure is new."""

from dataclasses import replace

from shipway.errors import ShipwayError
from shipway.machines.environment import Installation
from shipway.machines.installable import readable
from shipway.trials.bench import Bench, TrialFailedError


class NotComparedError(ShipwayError):
    """The previous release could not be fetched, installed or started."""


def install_previous(bench: Bench, like: Installation) -> tuple[Bench, Installation] | None:
    """Return a bench and an environment like this one for the previous release, or None if no wheel of it fits."""
    wheel = bench.subject.package
    if (fetch := bench.subject.previous) is None:
        return None
    try:
        files = tuple(bench.once((wheel.file, "previous"), lambda: fetch(wheel, bench.new_folder())))
        fitting = [
            other
            for other in readable(files)
            if other.variant == wheel.variant
            and other.admits(like.python.version)
            and (not other.target or (wheel.target and other.target.platform == wheel.target.platform))
        ]
        if not fitting:
            return None
        earlier = max(fitting, key=lambda other: (other.tags == wheel.tags, bool(other.target)))
        own = replace(bench, subject=replace(bench.subject, package=earlier, relatives=()), pythons=[])
        bench.log.step(f"comparing it with {earlier.file.name}")
        order = replace(like.order, wheel=earlier, siblings=files, index_url=None)
        return own, own.install(like.machine, order, like.python, use="previous")
    except ShipwayError as error:
        words = error.observation.detail if isinstance(error, TrialFailedError) else error
        raise NotComparedError(" ".join(str(words).split()).rstrip(".")) from error
