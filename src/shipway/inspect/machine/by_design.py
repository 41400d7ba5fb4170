"""Widely bundled code that its makers ship unoptimized on purpose, and that no release engineer can rebuild.

Each entry is recognised by content and excuses only its own runs, up to a size.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from shipway.inspect.image import Image

_JITTER_SEED = (0x8E93EEC0).to_bytes(4, "little")
_JITTER_SEED_IN_AARCH64_CODE = re.compile(rb"[\x60-\x7f]\xd2[\xb1\xd1\xf1][\x72\xf2]")


class Candidate(NamedTuple):
    """A run of unoptimized functions, to be matched against the code that is known to be unoptimized on purpose."""

    image: Image
    code: bytes
    """The unoptimized code of the whole binary."""
    functions: int
    """The number of unoptimized functions in this run."""
    names: list[str]
    """The known names of this run's functions."""


class KnownCode(NamedTuple):
    """A piece of third-party code that is unoptimized on purpose, its largest size, and the test that finds it."""

    title: str
    max_bytes: int
    matches: Callable[[Candidate], bool]


def _is_jitter_entropy(run: Candidate) -> bool:
    """Return whether an unoptimized run seems to be the Jitter entropy source, by its length and a seed constant."""
    # It measures its own timing noise, and refuses to compile with optimization.
    if run.functions < 16:
        return False
    if _JITTER_SEED in run.code or (run.image.arch == "aarch64" and _JITTER_SEED_IN_AARCH64_CODE.search(run.code)):
        return True
    return any(section.content.holds(_JITTER_SEED) for section in run.image.data)


def _all_named(prefix: str, run: Candidate) -> bool:
    """Return whether a run has at least four named functions, and 90% of the names start with `prefix`."""
    return len(run.names) >= 4 and sum(name.startswith(prefix) for name in run.names) >= 0.9 * len(run.names)


KNOWN = (
    KnownCode("the Jitter entropy source", 32_000, _is_jitter_entropy),
    KnownCode(
        "the Fortran wrappers of GCC's OpenMP runtime",
        16_000,
        lambda run: _all_named("acc_", run) and "GOMP_barrier" in run.image.linkage.exports,
    ),
    KnownCode("Intel MKL's threading layer", 128_000, lambda run: _all_named("mkl_", run)),
)
MAX_BYTES = sum(known.max_bytes for known in KNOWN)
