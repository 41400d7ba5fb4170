"""Decode the functions that matter, and gather the unoptimized ones into runs.

The linker keeps a source file's code together, so an unoptimized file is a run of neighbours.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from shipway.inspect.blob import Addresses, distinct
from shipway.inspect.image import Image, Unit
from shipway.inspect.machine import thresholds, toolchain
from shipway.inspect.machine.function import Looks, glance, judge
from shipway.inspect.machine.habits import MAX_BYTES, Habits, observe
from shipway.inspect.machine.screen import Functions
from shipway.inspect.machine.steps import Processor

_DECODE_ALL_UP_TO = 160
_SAMPLE = 40
_SAMPLED_EXPORTS = 24
# This many optimized functions show that a large binary has optimized code. After that only suspects are decoded.
_ENOUGH_OPTIMIZED = 2
_TELLING_BYTES = 128
_LONE_SUSPECTS = 100
_NEIGHBOURHOOD = 4
_LARGE = 1024
# Past this many unoptimized functions the verdict is settled, and a run is only probed for its extent.
_SETTLED = 400
_PROBE_EVERY = 24
# Past this many in long runs, no further run is looked for.
_ENOUGH_FOUND = 4000


class FunctionRun(NamedTuple):
    """A stretch of neighbouring functions that look unoptimized, by their indexes."""

    first: int
    last: int
    unoptimized: tuple[int, ...]
    """The functions in the run that were decoded and look wasteful or unoptimized."""
    certain: int
    """The number of those functions that are certainly unoptimized."""
    estimated: int
    """The number of further suspects that were not decoded, because they lie between two unoptimized functions."""


class Survey:
    def __init__(self, image: Image, processor: Processor, functions: Functions) -> None:
        """Judge a sample of the functions and exports, and the suspects, and gather the unoptimized runs."""
        self.processor = processor
        self.functions = functions
        self._sections = sorted(image.code, key=lambda section: section.address)
        self._addresses = [section.address for section in self._sections]
        self.looks: dict[int, Looks] = {}
        """How each decoded function looks, by its index."""
        self._found = 0
        self.count = len(functions.starts)
        self.exports = self._sampled_exports(image)
        self.sample = evenly(self.count, self.count if self.count <= _DECODE_ALL_UP_TO else _SAMPLE)
        # A few exports can be all of a library's own code, so the sample cannot speak for them.
        few_exports = len(self.exports) < _SAMPLED_EXPORTS // 2
        groups = [self.sample, self.exports] if few_exports else [self.sample + self.exports]
        seeds = {index for group in groups for index in self._unoptimized_among(group)}
        recorded = self._first_wasteful_of_each(toolchain.unoptimized_units(image))
        self.is_settled_early = False
        self.runs = self._runs(seeds | recorded)
        # The verdict on a run depends on what is exported.
        for index in self.exports if self.runs else ():
            self.look(index)

    def _unoptimized_among(self, indexes: list[int]) -> Iterator[int]:
        """Judge the functions at these indexes, and yield those that are unoptimized.

        In a large binary, only suspects are judged once enough optimized code has been seen.
        """
        optimized = size = 0
        # A very short function shows too little.
        for index in sorted(indexes, key=lambda index: self.functions.sizes[index] < _TELLING_BYTES):
            has_enough = optimized >= _ENOUGH_OPTIMIZED and size >= thresholds.STARTUP_BYTES
            is_optional = has_enough and self.count > _DECODE_ALL_UP_TO
            if is_optional and not (self.functions.suspect[index] and self._glance(index) >= Looks.WASTEFUL):
                continue
            if (looks := self.look(index)) == Looks.UNOPTIMIZED:
                yield index
            elif looks == Looks.OPTIMIZED:
                optimized += 1
                size += int(self.functions.sizes[index])

    def _runs(self, seeds: set[int]) -> list[FunctionRun]:
        """Return the runs of unoptimized functions, grown from the `seeds` and from suspects that prove unoptimized."""
        suspects = np.flatnonzero(self.functions.suspect)
        is_crowded = len(suspects) > _LONE_SUSPECTS
        runs: list[FunctionRun] = []
        reached = -1
        cleared = -_NEIGHBOURHOOD
        in_long_runs = 0
        for index in sorted(seeds.union((self._large_or_clustered(suspects) if is_crowded else suspects).tolist())):
            if index <= reached:
                continue
            if index not in seeds:
                # A run that starts after a cleared function, and is long enough to count, reaches further than this.
                if is_crowded and index - cleared < thresholds.ON_PURPOSE:
                    continue
                if self.count > _DECODE_ALL_UP_TO and self._glance(index) < Looks.WASTEFUL:
                    cleared = index
                    continue
                if self.look(index) != Looks.UNOPTIMIZED:
                    continue
            runs.append(run := self._grow(index, reached))
            reached = run.last
            in_long_runs += run.certain if run.certain > thresholds.ON_PURPOSE else 0
            if in_long_runs >= _ENOUGH_FOUND:
                self.is_settled_early = True
                break
        return runs

    def _glance(self, index: int) -> Looks:
        return glance(self._first_bytes_of(index), self.processor)

    def _first_bytes_of(self, index: int) -> bytes:
        return self._code_at(int(self.functions.starts[index]), min(int(self.functions.sizes[index]), MAX_BYTES))

    def _code_at(self, address: int, size: int) -> bytes:
        section = self._sections[bisect_right(self._addresses, address) - 1]
        return section.content.peek(address - section.address, size)

    def look(self, index: int) -> Looks:
        """Judge whether the function at an index is optimized, and remember the result."""
        if index not in self.looks:
            self.looks[index] = judge(self._first_bytes_of(index), self.processor)
            if self.looks[index] == Looks.UNOPTIMIZED:
                self._found += 1
        return self.looks[index]

    def _sampled_exports(self, image: Image) -> list[int]:
        """Return the function indexes of an evenly spaced sample of the binary's exports."""
        if not self.count:
            return []
        addresses = distinct(image.entry_points)
        starts = self.functions.starts
        found = []
        addresses = addresses[(addresses >= starts[0]) & (addresses < starts[-1] + self.functions.sizes[-1])]
        for address in addresses[evenly(len(addresses), _SAMPLED_EXPORTS)].tolist():
            # MSVC's incremental linker exports a table of jumps.
            if image.format == "pe" and len(jumps := self._code_at(address, 6)) == 6 and jumps[0] == jumps[5] == 0xE9:
                address += 5 + int.from_bytes(jumps[1:5], "little", signed=True)
            index = int(np.searchsorted(starts, address, side="right")) - 1
            if index >= 0 and address - starts[index] < 16:
                found.append(index)
        return found

    def _first_wasteful_of_each(self, units: list[Unit]) -> set[int]:
        """Return the index of the first wasteful or unoptimized function in each compilation unit.

        A recorded -O0 only says where to look, as a pragma can override it.
        """
        found: set[int] = set()
        for unit in units[:_SETTLED]:
            first, end = np.searchsorted(self.functions.starts, (unit.start, unit.start + unit.size)).tolist()
            found.update(islice((i for i in range(first, end)[:_SAMPLE] if self.look(i) >= Looks.WASTEFUL), 1))
        return found

    def _large_or_clustered(self, suspects: Addresses) -> Addresses:
        """Return the suspects that are large, or that have another suspect nearby."""
        close = np.flatnonzero(np.diff(suspects) <= _NEIGHBOURHOOD)
        large = suspects[self.functions.sizes[suspects] >= _LARGE]
        return np.concatenate([suspects[close], suspects[close + 1], large])

    def _grow(self, seed: int, floor: int) -> FunctionRun:
        """Return the run of unoptimized functions around the function `seed`, staying above the index `floor`."""
        before, _ = self._extend(seed, -1, floor)
        after, estimated = self._extend(seed, 1, self.count)
        members = (*reversed(before), seed, *after)
        certain = sum(self.looks[index] == Looks.UNOPTIMIZED for index in members)
        return FunctionRun(members[0], members[-1], members, certain, estimated)

    def _extend(self, index: int, direction: int, bound: int) -> tuple[list[int], int]:
        """Walk from a function in one direction until the unoptimized run ends, or until the index `bound`.

        Return the wasteful or unoptimized functions that were found, and the number of suspects that were skipped.
        """
        members: list[int] = []
        estimated = optimized = unclear = 0
        while optimized < thresholds.OPTIMIZED_ENDS_RUN and unclear < thresholds.UNCLEAR_ENDS_RUN:
            index += direction
            if index == bound:
                break
            if self._found > _SETTLED and direction > 0 and members and not optimized and not unclear:
                # The longer a run has been, the longer the stride.
                stride = max(_PROBE_EVERY, estimated // 16)
                ahead = np.flatnonzero(self.functions.suspect[index : index + stride])
                if len(ahead) * 3 >= stride and self.look(index + int(ahead[-1])) == Looks.UNOPTIMIZED:
                    index += int(ahead[-1])
                    estimated += len(ahead) - 1
            looks = self.look(index)
            if looks >= Looks.WASTEFUL:
                members.append(index)
                optimized = unclear = 0
            elif looks == Looks.UNCLEAR:
                unclear += 1
            else:
                optimized += 1
        return members, estimated

    def habits_of(self, index: int) -> Habits:
        return observe(self._first_bytes_of(index), self.processor, thresholds.SECOND_LOOK)

    def size_of(self, run: FunctionRun) -> int:
        return int(self.functions.sizes[run.first : run.last + 1].sum())

    def code_of(self, run: FunctionRun) -> bytes:
        return self._code_at(int(self.functions.starts[run.first]), self.size_of(run))

    def around(self, run: FunctionRun, margin: int) -> range:
        """Return the indexes of a run's functions, and of up to `margin` more on each side."""
        return range(max(run.first - margin, 0), min(run.last + margin + 1, self.count))


def evenly(count: int, wanted: int) -> list[int]:
    """Return up to `wanted` evenly spaced indexes below `count`.

    They are not random, so that the same input always gives the same report.
    """
    return list(range(count)) if count <= wanted else [(2 * n + 1) * count // (2 * wanted) for n in range(wanted)]
