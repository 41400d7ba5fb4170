"""Time the runs of a benchmark, and estimate how much longer one thing takes than another."""

import json
import math
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from pathlib import Path
from statistics import NormalDist, median

from shipway.host.processes import Ending
from shipway.host.tool_output import ToolOutput
from shipway.machines.watchdog import Watchdog
from shipway.trials.smoke import Prepared

RISK = 0.01
"""The chance that any of a benchmark's intervals misses its true ratio."""
Times = dict[str | None, float]
"""The seconds that each case took, by its name. A command that reports no cases has one time, under None."""


def estimate(pairs: Sequence[tuple[float, float]], cases: int) -> tuple[float, float, float] | None:
    """Return the ratio of the new time to the old, and the bounds of its interval, or None if the pairs are too few.

    This is the Hodges-Lehmann estimate with Wilcoxon's interval. It goes by ranks, so a run that was held up counts no
    more than any other. The `cases` of one benchmark share the risk.
    """
    count = len(pairs)
    logarithms = [math.log(new / old) for new, old in pairs]
    means = sorted((one + other) / 2 for one, other in combinations_with_replacement(logarithms, 2))
    deviation = math.sqrt(count * (count + 1) * (2 * count + 1) / 24)
    left_out = math.floor(len(means) / 2 + NormalDist().inv_cdf(RISK / 2 / cases) * deviation)
    if left_out < 0:
        return None
    return math.exp(median(means)), math.exp(means[left_out]), math.exp(means[-1 - left_out])


@dataclass(frozen=True)
class Stopwatch(Watchdog):
    moments: list[float] = field(default_factory=list)

    def wait(self, process: subprocess.Popen[bytes], output: ToolOutput) -> str | None:
        def note_the_end() -> None:
            process.wait()
            self.moments.append(time.perf_counter())

        self.moments.append(time.perf_counter())
        # A wait with a time limit polls, and would round the time up by as much as 50 ms.
        waiter = threading.Thread(target=note_the_end, daemon=True)
        waiter.start()
        if (stopped := super().wait(process, output)) is None:
            waiter.join()
        return stopped


def timed(ready: Prepared, timeout: float) -> tuple[Times, Ending]:
    """Run a benchmark once, and return its times and how it ended. One that failed has only the cases that it wrote."""
    watch = Stopwatch(timeout, output_limit=math.inf)
    ending = ready.run(ready.surroundings, watch)
    times: Times = {}
    for file in sorted((ready.surroundings.folder / "empty").rglob("*.json")):
        with suppress(ValueError, LookupError, TypeError):
            times |= dict(_cases_in(file))
            # pyperf refuses to replace a file.
            file.unlink()
    return times or ({} if ending.status else {None: watch.moments[1] - watch.moments[0]}), ending


def _cases_in(file: Path) -> Iterator[tuple[str | None, float]]:
    """Yield the name and the shortest time of each case in the JSON of pytest-benchmark or pyperf."""
    document = json.loads(file.read_bytes())
    for case in document["benchmarks"]:
        if "stats" in case:
            yield case["fullname"], case["stats"]["min"]
        else:
            name = (document.get("metadata", {}) | case.get("metadata", {}))["name"]
            yield name, min(value for run in case["runs"] for value in run.get("values", ()))
