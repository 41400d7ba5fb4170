"""Remember the trials that have passed."""

from collections.abc import Callable, Iterable

from pydantic import TypeAdapter

from shipway import files
from shipway.host import cache
from shipway.machines.environment import Installation
from shipway.rules.trial_results import Observation
from shipway.trials.bench import Bench

_ENTRY = TypeAdapter(tuple[list[Observation], list[str]])


def remembered(bench: Bench, key: object, attempt: Callable[[], Iterable[Observation]]) -> list[Observation]:
    """Return what `attempt` finds, or what it found when it last passed on the same files and with the same key."""
    subject = bench.subject
    hashes = bench.once(
        subject.package.file, lambda: list(map(files.sha256, (subject.package.file, *subject.siblings)))
    )
    settings = [
        subject.external,
        subject.asked.timeout,
        sorted(file.name for file in subject.relatives),
        cache.own_code(),
    ]
    file = cache.root() / "trials" / files.digest([key, hashes[0], sorted(hashes), settings])

    def stays_true(found: list[Observation]) -> bool:
        """Return whether no error is among these, nor a failure whose weight depends on the previous release."""
        return not any(seen.severity == "error" or (seen.modules and subject.previous) for seen in found)

    if subject.asked.use_cache and file.is_file():
        found, pythons = _ENTRY.validate_json(file.read_bytes())
        if stays_true(found):
            bench.pythons = pythons
            return found
    file.unlink(missing_ok=True)
    found = list(attempt())
    if stays_true(found):
        files.write_text(file, _ENTRY.dump_json((found, bench.pythons)).decode())
    return found


def state_of(environment: Installation) -> object:
    """Return what decides a trial in this environment, for a key: the machine, the Python and the versions."""
    return [environment.machine, environment.python, environment.versions()]
