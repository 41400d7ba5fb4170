"""Split a binary's code into functions, and pick out those worth decoding, in one vectorised pass over every byte."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import NO_ADDRESSES, Addresses, distinct
from shipway.inspect.image import Image, Section
from shipway.inspect.machine import thresholds
from shipway.inspect.machine.steps import Processor

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Small enough to stay in the processor's cache through all the passes.
_CHUNK = 1 << 20
_SMALLEST_GAP, _BLOCK = 20, 16
_SHORTEST_PROLOGUE, _PROLOGUE_BYTES = 4, 48
_NEARBY_ACCESSES, _NEARBY_BYTES = 3, 32


@dataclass(frozen=True)
class Functions:
    """Sorted by address."""

    starts: Addresses
    sizes: Addresses
    suspect: NDArray[np.bool_]


def screen(image: Image, processor: Processor, mapper: Mapper) -> Functions:
    order = np.argsort(image.function_starts, kind="stable")
    starts = distinct(image.function_starts)
    first_rows = order[np.searchsorted(image.function_starts[order], starts)]
    ends = None if image.function_ends is None else image.function_ends[first_rows]
    table = _Table(starts, ends, distinct(image.entry_points), complete=image.ready_to_run)
    chunks = [chunk for section in sorted(image.code, key=lambda s: s.address) for chunk in _chunks(section, starts)]
    parts = list(mapper(partial(_screen_chunk, table, processor), chunks))
    empty = (NO_ADDRESSES, NO_ADDRESSES, np.zeros(0, np.bool_))
    return Functions(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))


def _chunks(section: Section, starts: Addresses) -> Iterator[Section]:
    at, size = 0, section.content.size
    while at < size:
        end = min(at + _CHUNK, size)
        # End at a function, if one starts soon enough.
        following = starts[np.searchsorted(starts, section.address + end) :][:1] - section.address
        end = int(following[0]) if len(following) and following[0] < min(end + _CHUNK, size) else end
        yield Section(section.name, section.address + at, section.content.part(at, end - at))
        at = end


@dataclass(frozen=True)
class _Table:
    starts: Addresses
    ends: Addresses | None
    entry_points: Addresses
    complete: bool
    """Whatever it does not list is not machine code."""

    def functions_in(self, chunk: Section, code: NDArray[np.uint8], processor: Processor) -> tuple[Addresses, ...]:
        """Starts and ends, as offsets into the chunk."""
        bounds = (chunk.address, chunk.address + len(code))
        rows = slice(*np.searchsorted(self.starts, bounds))
        starts = self.starts[rows] - chunk.address
        following = np.append(starts[1:], len(code))[: len(starts)]
        ends = following if self.ends is None else np.clip(self.ends[rows] - chunk.address, starts + 1, following)
        gap_starts, gap_ends = np.append(0, ends), np.append(starts, len(code))
        wide = gap_ends - gap_starts >= _SMALLEST_GAP
        if self.complete or not wide.any():
            return starts, ends
        exported = self.entry_points[slice(*np.searchsorted(self.entry_points, bounds))] - chunk.address
        found = np.append(_starts_in_gaps(code, gap_starts[wide], gap_ends[wide], processor), exported)
        gap = np.searchsorted(gap_starts, found, side="right") - 1
        # A stated length of one instruction stands for "unknown": that function runs on into its gap.
        open_ended = np.append(False, ends - starts <= 4)
        all_starts = distinct(np.concatenate([starts, gap_starts[wide & ~open_ended], found[found < gap_ends[gap]]]))
        all_ends = np.append(all_starts[1:], len(code))
        closed = ~open_ended[1:]
        all_ends[np.searchsorted(all_starts, starts[closed])] = ends[closed]
        return all_starts, all_ends


def _starts_in_gaps(code: NDArray[np.uint8], starts: Addresses, ends: Addresses, processor: Processor) -> Addresses:
    """Only the gaps are searched, in whole blocks, so that alignment and a little context are kept."""
    if (ends - starts).sum() * 4 > len(code):
        return processor.find_starts(code)
    first, last = np.maximum(starts // _BLOCK - 1, 0), np.minimum(ends // _BLOCK + 1, len(code) // _BLOCK)
    counts = last - first
    blocks = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    found = processor.find_starts(code[: len(code) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)[blocks].ravel())
    return np.asarray(blocks[found // _BLOCK] * _BLOCK + found % _BLOCK)


def _screen_chunk(table: _Table, processor: Processor, chunk: Section) -> tuple[Any, ...]:
    data = chunk.content.read(0, chunk.content.size)
    code = np.frombuffer(data, np.uint8)
    starts, ends = table.functions_in(chunk, code, processor)
    positions, slots, loads, long_lived = processor.accesses(code)
    repeats = np.zeros(len(positions), np.bool_)
    for back in range(1, _NEARBY_ACCESSES + 1):
        repeats[back:] |= (slots[back:] == slots[:-back]) & (positions[back:] - positions[:-back] <= _NEARBY_BYTES)
    first, last = np.searchsorted(positions, starts - 1), np.searchsorted(positions, ends - 1)

    def per_function(flags: NDArray[np.bool_]) -> Any:
        rows = np.flatnonzero(flags)
        return np.searchsorted(rows, last) - np.searchsorted(rows, first)

    accesses, reloads = last - first, per_function(repeats & loads)
    few_saves = per_function(long_lived) * thresholds.ACCESSES_PER_LONG_LIVED <= accesses
    reloads_soon = reloads * thresholds.ACCESSES_PER_RELOAD >= np.maximum(accesses, 1)
    is_busy = accesses * thresholds.BYTES_PER_FRAME_ACCESS >= ends - starts
    suspect = few_saves & is_busy
    if len(positions) and not processor.stack_arguments:
        # A numeric loop reloads nothing soon, but it opens by filling its frame. A landing pad opens by reading one.
        distance, opens_by_reading = positions.take(first, mode="clip") - starts, loads.take(first, mode="clip")
        suspect &= (reloads_soon | (distance <= _PROLOGUE_BYTES)) & ~(
            opens_by_reading & (distance < _SHORTEST_PROLOGUE)
        )
    if opening := processor.optimized_opening:
        bounds = zip(starts[suspect].tolist(), ends[suspect].tolist(), strict=True)
        suspect[suspect] = [not opening.match(data, start, end) for start, end in bounds]
    return starts + chunk.address, ends - starts, suspect
