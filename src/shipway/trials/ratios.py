"""Estimate how much longer one thing takes than another, from times that were taken in turns."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from statistics import NormalDist, median

RISK = 0.01
"""The chance that any of a benchmark's intervals misses its true ratio."""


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
