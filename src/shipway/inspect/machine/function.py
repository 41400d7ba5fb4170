"""Judge one function.

Unoptimized code keeps every variable in its stack frame. So it reloads what it has just stored or loaded,
and no register carries a value from one basic block to the next. An optimizer does the opposite on both counts.
"""

from enum import IntEnum
from typing import NamedTuple

from shipway.inspect.machine.steps import (
    ADDRESS,
    ADJUST,
    ALIGN,
    BRANCH,
    CALL,
    COMPUTE,
    DISPATCH,
    ESCAPE,
    FETCH,
    FILL,
    JUMP,
    LOAD,
    MOVE,
    PADDING,
    PASS,
    RUNTIME,
    SET_FRAME,
    STORE,
    UPDATE,
    Processor,
)

FIRST_LOOK, SECOND_LOOK = 80, 600
MAX_BYTES = 8 * SECOND_LOOK


class Looks(IntEnum):
    UNCLEAR = 0
    OPTIMIZED = 1
    RUNTIME = 2
    """Written by a toolchain's makers, with habits of its own: Go, and MSVC's security handlers."""
    WASTEFUL = 3
    """As unoptimized code is, but also as volatile variables, struct copies and spills can be."""
    UNOPTIMIZED = 4


class Habits(NamedTuple):
    instructions: int
    loads: int
    """Reads of a stack slot."""
    reloads: int
    """Those of them whose value the same block has just had in a register."""
    stores: int
    parked: int
    """Arguments that are stored on entry."""
    parked_in_vain: int
    """Those of them that are reloaded at once, or never read."""
    direct: int
    """Uses of an argument straight from its register."""
    carried: int
    """Uses of a register that was set in another block, or before a call."""
    kept: int
    """Writes to registers that survive calls."""
    polish: int
    """Tail calls and aligned loops."""
    idle_jumps: int
    """Jumps to the very next instruction."""
    giveaway: Looks | None
    """What a single instruction proves."""
    complete: bool


def judge(code: bytes, processor: Processor) -> Looks:
    habits = observe(code, processor, FIRST_LOOK)
    # Optimized code can open with a long run of stack traffic, so an accusation needs the longer look.
    if not habits.complete and classify(habits, processor) != Looks.OPTIMIZED:
        habits = observe(code, processor, SECOND_LOOK)
    return classify(habits, processor)


def classify(habits: Habits, processor: Processor) -> Looks:
    if habits.giveaway is not None:
        return habits.giveaway
    # A stack protector holds the result in a register while it checks its canary.
    carried = habits.carried - (habits.parked_in_vain > 0 and habits.carried > 0 and not habits.kept)
    lives_in_frame = (habits.loads + habits.stores) * 8 >= habits.instructions and carried * 5 <= habits.loads
    wasteful = habits.reloads * 12 >= max(habits.loads, 1) or habits.parked_in_vain or habits.idle_jumps
    if lives_in_frame and wasteful and not habits.polish:
        return Looks.UNOPTIMIZED if _leaves_no_doubt(habits._replace(carried=carried), processor) else Looks.WASTEFUL
    # GCC honours `register` at -O0, so such variables are carried, while the arguments still live in the frame.
    if habits.parked > 1 and habits.parked_in_vain and not habits.direct + habits.polish:
        return Looks.WASTEFUL
    if habits.polish or habits.carried * 2 > habits.loads or (habits.direct and not habits.stores):
        return Looks.OPTIMIZED
    return Looks.UNCLEAR


def _leaves_no_doubt(habits: Habits, processor: Processor) -> bool:
    if habits.carried * 10 > habits.loads or habits.kept * 8 > habits.loads:
        return False
    if habits.idle_jumps and (habits.idle_jumps > 1 or not habits.direct):
        return True
    if habits.direct:
        return False
    if habits.parked:
        return habits.parked_in_vain > 0 or (habits.parked > 1 and not habits.carried + habits.kept)
    # Without arguments in registers, the weight of the reloads has to tell.
    if processor.stack_arguments and habits.loads * 6 >= habits.instructions and not habits.carried + habits.kept:
        return habits.reloads >= 2
    return habits.reloads >= 3 and habits.reloads * 3 >= habits.loads and habits.loads * 6 >= habits.instructions


def observe(code: bytes, processor: Processor, limit: int) -> Habits:
    offsets, decoded = processor.decode(code, limit)
    labels = {step[3] for step in decoded if step[0] == BRANCH or step[0] == JUMP}
    frame_bit, long_lived = processor.frame_pointer, processor.long_lived & ~processor.accumulators
    count = loads = reloads = stores = direct = carried = kept = polish = idle_jumps = 0
    stack = deepest = reach = 0
    frame: int | None = None
    giveaway: Looks | None = None
    at_entry, addressed, calls, complete = True, False, False, offsets[-1] + 4 > len(code) or len(decoded) < limit
    # Registers that this block has set, that hold a value from outside the frame, and that hold a copied argument.
    fresh = fetched = copies = 0
    recent: dict[int, int] = {}
    parked: dict[int, bool] = {}
    read_slots: set[int] = set()
    reloaded_slots: set[int] = set()
    previous = COMPUTE

    for position, following, step in zip(offsets, offsets[1:], decoded, strict=False):
        kind, reads, writes, offset, width, via_frame = step
        if position in labels and position:
            polish += previous == ALIGN
            fresh, at_entry = processor.accumulators, False
            recent.clear()
        previous = kind
        if ALIGN <= kind <= PADDING:
            continue
        count += 1
        if frame is not None:
            reads &= ~frame_bit
        elif via_frame:
            kind = FETCH if kind == LOAD else COMPUTE if kind == ADDRESS else ESCAPE
        stale = reads & ~fresh

        if LOAD <= kind <= UPDATE:
            slot = offset + (frame if via_frame and frame is not None else stack)
            if kind == STORE:
                if at_entry and stale:
                    if not stale & processor.long_lived:
                        stores, recent[slot], copies = stores + 1, width, copies & ~stale
                        # These slots cannot be where a callee takes its arguments from.
                        parked[slot] = via_frame or slot >= 0 or (frame is not None and slot > frame >= stack)
                    continue
                stores += 1
                # A stack protector stores a fetched value on entry, and reads it back at every level.
                recent[slot] = 0 if at_entry and reads & fetched else width
            elif (
                writes & long_lived and not reads and slot < 0 and slot not in recent and not processor.stack_arguments
            ):
                # Most likely the epilogue, restoring the caller's registers.
                fresh |= writes
                continue
            else:
                loads += 1
                # Optimizers copy structs through the stack in whole vectors.
                if -16 < width != 0 and recent.get(slot) == width:
                    reloads += 1
                    reloaded_slots.add(slot)
                recent[slot] = width
                read_slots.add(slot)
        elif kind == MOVE:
            if at_entry and stale and not writes & long_lived:
                fresh, copies = fresh & ~writes, copies | writes
                continue
        elif kind in (ADJUST, PASS):
            loads, stack = loads + (kind == PASS), stack + offset
            deepest, fresh = min(deepest, stack), fresh | writes
            continue
        elif kind == SET_FRAME:
            if at_entry and frame is None:
                frame, writes = stack + offset, 0
            else:
                addressed = True
        elif kind == ADDRESS:
            addressed = True
        elif kind == ESCAPE and addressed:
            recent.clear()
        elif kind == FILL and at_entry and addressed:
            giveaway = Looks.UNOPTIMIZED

        if stale:
            if at_entry and not (calls and stale & long_lived):
                direct += 1
            else:
                carried += 1
        if writes:
            kept += writes & long_lived != 0
            fresh, copies = fresh | writes, copies & ~writes
            fetched = fetched | writes if kind == FETCH else fetched & ~writes
        if kind < CALL:
            continue
        direct, copies = direct + (copies & processor.arguments != 0), 0
        if kind == CALL:
            fresh, calls = processor.results | processor.accumulators, True
            recent.clear()
            continue
        fresh, at_entry = processor.accumulators, False
        giveaway = Looks.RUNTIME if kind == RUNTIME else giveaway
        if kind != BRANCH:
            recent.clear()
            polish += kind == JUMP and stack >= 0 and len(code) < MAX_BYTES and not 0 <= offset <= len(code)
            idle_jumps += kind == JUMP and stores > 0 and offset == following < len(code)
            stack = deepest
        if kind == DISPATCH:
            reach = len(code)
        elif kind <= JUMP and offset < len(code):
            reach = max(reach, offset)
        # What follows is a landing pad, data, or a function that no table lists.
        if kind != BRANCH and reach <= position and kind != RUNTIME:
            complete = True
            break

    in_vain = len(reloaded_slots.intersection(parked))
    if complete and not addressed and not direct + carried:
        in_vain += sum((private or not calls) and slot not in read_slots for slot, private in parked.items())
    return Habits(
        count,
        loads,
        reloads,
        stores,
        len(parked),
        in_vain,
        direct,
        carried,
        kept,
        polish,
        idle_jumps,
        giveaway,
        complete,
    )
