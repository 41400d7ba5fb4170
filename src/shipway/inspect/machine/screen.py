"""Split a binary's code into functions, and pick out those worth decoding, in one vectorised pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shipway.inspect.blob import NO_ADDRESSES, Addresses, distinct
from shipway.inspect.image import Image, ImageSection
from shipway.inspect.machine import thresholds
from shipway.inspect.machine.steps import Accesses, Processor

Flags = NDArray[np.bool_]

# Only a small part of a chunk is looked at, and stays in the processor's cache through all the passes.
_CHUNK = 2 << 20
_SMALLEST_GAP = 20
_BLOCK = 32
_SHORT_FUNCTION = 80
_OPENING = 40
_MOVE_SIZE = 4
# A numeric loop computes an address between two uses of its index.
_NEARBY_ACCESSES = 8
_NEARBY_BYTES = 96


class Functions(NamedTuple):
    """A binary's functions, sorted by address, and whether each is suspected of being unoptimized."""

    starts: Addresses
    sizes: Addresses
    suspect: Flags


def screen(image: Image, processor: Processor) -> Functions:
    """Split a binary's code into functions, and mark those that may be unoptimized, by byte patterns alone."""
    order = np.argsort(image.function_starts, kind="stable")
    starts = distinct(image.function_starts)
    first_rows = order[np.searchsorted(image.function_starts[order], starts)]
    ends = None if image.function_ends is None else image.function_ends[first_rows]
    table = _Table(starts, ends, distinct(image.entry_points), complete=image.ready_to_run)
    chunks = [chunk for section in sorted(image.code, key=lambda s: s.address) for chunk in _chunks(section, starts)]
    parts = [_screen_chunk(table, processor, chunk) for chunk in chunks]
    empty = (NO_ADDRESSES, NO_ADDRESSES, np.zeros(0, np.bool_))
    return Functions(*(np.concatenate(column) for column in zip(empty, *parts, strict=True)))


def _chunks(section: ImageSection, starts: Addresses) -> Iterator[ImageSection]:
    """Split a code section into chunks of about 2 MiB, which end at the start of a function where possible."""
    at = 0
    size = section.content.size
    while at < size:
        end = min(at + _CHUNK, size)
        # End at a function, if one starts soon enough.
        following = starts[np.searchsorted(starts, section.address + end) :][:1] - section.address
        end = int(following[0]) if len(following) and following[0] < min(end + _CHUNK, size) else end
        yield ImageSection(section.name, section.address + at, section.content.part(at, end - at))
        at = end


class _Table(NamedTuple):
    """The function boundaries and the exported addresses that a binary's own tables list."""

    starts: Addresses
    ends: Addresses | None
    entry_points: Addresses
    complete: bool
    """Whether the table lists every function, so that whatever it leaves out is not machine code."""

    def functions_in(self, chunk: ImageSection, code: NDArray[np.uint8], processor: Processor) -> tuple[Addresses, ...]:
        """Return the starts and ends of a chunk's functions, as offsets into the chunk.

        Gaps in an incomplete table are searched for further functions.
        """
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
    """Return the offsets at which functions seem to start, searching the gaps from `starts` to `ends`.

    The gaps are searched in whole blocks, so that alignment and a little context are kept. If they are a large part of
    the code, all of it is searched.
    """
    if (ends - starts).sum() * 4 > len(code):
        return processor.find_starts(code)
    joined, blocks = _blocks_over(code, starts - _BLOCK, ends + 1)
    return _original_offsets(processor.find_starts(joined), blocks)


def _blocks_over(code: NDArray[np.uint8], starts: Addresses, ends: Addresses) -> tuple[NDArray[np.uint8], Addresses]:
    """Return the 32-byte blocks of code that cover these sorted ranges, joined into one array, and their numbers."""
    count = len(code) // _BLOCK
    past = np.minimum((ends + _BLOCK - 1) // _BLOCK, count)
    first = np.maximum(starts // _BLOCK, np.append(0, past[:-1]))
    lengths = np.maximum(past - first, 0)
    blocks = np.repeat(first + lengths - np.cumsum(lengths), lengths)
    blocks += np.arange(len(blocks))
    return code[: count * _BLOCK].view(f"V{_BLOCK}").take(blocks).view(np.uint8), blocks


def _original_offsets(positions: Addresses, blocks: Addresses) -> Addresses:
    """Convert positions in the joined `blocks` back to offsets in the code from which the blocks were taken."""
    block = positions // _BLOCK
    return np.asarray(positions + (blocks[block] - block) * _BLOCK)


def _screen_chunk(table: _Table, processor: Processor, chunk: ImageSection) -> tuple[Any, ...]:
    """Return the address and size of each function in a chunk of code, and whether it may be unoptimized."""
    data = chunk.content.read(0, chunk.content.size)
    code = np.frombuffer(data, np.uint8)
    starts, whole_ends = table.functions_in(chunk, code, processor)
    ends = np.minimum(whole_ends, starts + thresholds.SCREENED_BYTES)
    # Each test costs more than the one before, and sees only the functions that are left.
    suspect = ~_keep_an_argument(code, starts, ends, processor)
    suspect[suspect] = _live_in_their_frames(code, starts[suspect], ends[suspect], processor)
    if opening := processor.optimized_opening:
        bounds = zip(starts[suspect].tolist(), ends[suspect].tolist(), strict=True)
        suspect[suspect] = [not opening.match(data, start, end) for start, end in bounds]
    return starts + chunk.address, whole_ends - starts, suspect


def _keep_an_argument(code: NDArray[np.uint8], starts: Addresses, ends: Addresses, processor: Processor) -> Flags:
    """Return, for each function, whether it opens by moving an argument into a callee-saved register.

    That is a sign of optimized code.
    """
    keeps = np.zeros(len(starts), np.bool_)
    if processor.kept_arguments is None or len(code) < _OPENING:
        return keeps
    opening_at = np.ndarray((len(code) - _OPENING + 1,), f"V{_OPENING}", code, 0, (1,))
    openings = opening_at[starts[starts < len(opening_at)]].view(np.uint8)
    function, distance = np.divmod(processor.kept_arguments(openings), _OPENING)
    room = np.minimum(ends - starts, _OPENING) - _MOVE_SIZE
    keeps[function[(distance > 0) & (distance <= room[function])]] = True
    return keeps


def _live_in_their_frames(code: NDArray[np.uint8], starts: Addresses, ends: Addresses, processor: Processor) -> Flags:
    """Return, for each function, whether its use of stack slots suggests unoptimized code."""
    found = _accesses(code, starts, ends, processor)
    if not len(found.positions):
        return np.zeros(len(starts), np.bool_)
    first, last = np.searchsorted(found.positions, starts - 1), np.searchsorted(found.positions, ends - 1)
    reloads, reloads_of_stores = _reloads(found, first)

    def per_function(flags: Flags, until: Addresses = last) -> Any:
        """Count each function's flagged stack accesses, up to its index in `until`."""
        before = np.append(0, np.cumsum(flags))
        return before[until] - before[first]

    accesses = last - first
    sizes = ends - starts
    is_busy = accesses * thresholds.BYTES_PER_FRAME_ACCESS >= sizes
    is_busy &= per_function(found.long_lived) * thresholds.ACCESSES_PER_LONG_LIVED <= accesses
    # An early reload makes a suspect whatever follows it, such as a long switch or a list of calls.
    early = np.minimum(last, np.searchsorted(found.positions, starts + thresholds.AT_ONCE_BYTES))
    reloads_at_once = per_function(reloads_of_stores, early) > 0
    if processor.stack_arguments:
        return np.asarray(is_busy | reloads_at_once)
    reloads_often = per_function(reloads) * thresholds.ACCESSES_PER_RELOAD >= np.maximum(accesses, 1)
    # A function with many arguments parks them all first, and does little else.
    is_crowded = accesses * thresholds.BYTES_PER_ACCESS_WITHOUT_RELOADS >= sizes
    # A short function may have no time to reload, but it opens by filling its frame.
    is_short = (sizes <= _SHORT_FUNCTION) & found.stores.take(first, mode="clip")
    # A function may pass its arguments on through callee-saved registers, but it does not open by saving those.
    parks_and_reloads = is_crowded & reloads_often & (per_function(found.long_lived, early) == 0)
    return np.asarray(reloads_at_once | parks_and_reloads | (is_busy & (reloads_often | is_crowded | is_short)))


def _reloads(found: Accesses, first_of_each_function: Addresses) -> tuple[Flags, Flags]:
    """Return two masks over the stack accesses: loads of a slot just touched, and loads of a slot just written.

    Only earlier accesses in the same function count.
    """
    positions = found.positions
    count = len(found.positions)
    opens_function = np.zeros(count + 1, np.bool_)
    opens_function[first_of_each_function] = True
    slots = np.cumsum(opens_function[:count]) << 32 | found.slots
    touched, written = np.zeros(count, np.bool_), np.zeros(count, np.bool_)
    for back in range(1, _NEARBY_ACCESSES + 1):
        repeats = (slots[back:] == slots[:-back]) & (positions[back:] - positions[:-back] <= _NEARBY_BYTES)
        touched[back:] |= repeats
        written[back:] |= repeats & found.stores[:-back]
    return touched & found.loads, written & found.loads


def _accesses(code: NDArray[np.uint8], starts: Addresses, ends: Addresses, processor: Processor) -> Accesses:
    """Find the uses of stack slots in the ranges from `starts` to `ends`, and perhaps in the code around them."""
    if (ends - starts).sum() * 3 > 2 * len(code):
        return processor.accesses(code)
    joined, blocks = _blocks_over(code, starts, ends)
    found = processor.accesses(joined)
    return found._replace(positions=_original_offsets(found.positions, blocks))
