"""Follow one function's steps, and count what it does with its registers and its stack frame."""

from dataclasses import dataclass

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
    TRAP,
    UPDATE,
    MachineStep,
    Processor,
)

# At most this many bytes of a function are read.
MAX_BYTES = 4800
# Optimizers copy structs through the stack in vectors of this size or more.
_WHOLE_VECTOR = 16
_WORD = 8
_TRAP = MachineStep(TRAP)
_NOTHING = MachineStep(PADDING)
# A step's kind changes to this where the frame pointer is used as an ordinary register.
_WITHOUT_A_FRAME = {LOAD: FETCH, ADDRESS: COMPUTE}


@dataclass(slots=True)
class Habits:
    instructions: int = 0
    loads: int = 0
    """Reads of a stack slot."""
    reloads: int = 0
    """Reads of a stack slot whose value the same block has just had in a register."""
    stores: int = 0
    parked: int = 0
    """Arguments that are stored in the stack frame on entry, which is called parking them."""
    parked_in_vain: int = 0
    """Parked arguments that are reloaded at once, or never read."""
    direct: int = 0
    """Uses of an argument straight from its register."""
    carried: int = 0
    """Uses of a register that was set in another block, or before a call."""
    kept: int = 0
    """Writes to registers that survive calls."""
    polish: int = 0
    """Tail calls and aligned loops, which only an optimizer makes."""
    idle_jumps: int = 0
    """Jumps to the very next instruction."""
    giveaway: int | None = None
    """The kind of a step that alone shows who made the function: FILL or RUNTIME."""
    complete: bool = False
    """Whether the function was read to its end."""
    breaks_convention: bool = False
    """Whether the function breaks the C calling convention.

    It does if it calls with no frame, frees one that it never made, or takes an argument where no C compiler passes
    one.
    """
    loops: int = 0
    """Branches and jumps back to an earlier place in the function."""
    size: int = 0
    """The bytes that were read. Where no table lists the functions, this ends sooner than the gap to the next."""


def observe(code: bytes, processor: Processor, limit: int) -> Habits:
    """Decode a function's first `limit` instructions, and count how they use registers and the stack frame."""
    return _Walk(processor, len(code)).over(code, limit)


def _without_sanitizer_checks(offsets: list[int], steps: list[MachineStep]) -> list[MachineStep]:
    """Return the steps with a sanitizer's checks replaced by padding.

    A check branches to a trap, or over one. Values stay in their registers across it, so it must not end a block.
    """
    traps = {offsets[index] for index, step in enumerate(steps) if step == _TRAP}
    kept = list(steps)
    for index, step in enumerate(steps[:-1]):
        if step.kind == BRANCH and step.offset in traps:
            kept[index] = _NOTHING
        elif step.kind == BRANCH and steps[index + 1] == _TRAP and step.offset == offsets[index + 2]:
            kept[index] = kept[index + 1] = _NOTHING
    return kept


class _Walk:
    """One pass over a function's steps, which counts its habits.

    Sets of registers are integers with one bit each, because this is the hottest code in shipway.
    """

    def __init__(self, processor: Processor, size: int) -> None:
        self.processor = processor
        self.size = size
        self.long_lived = processor.long_lived & ~processor.accumulators
        self.habits = Habits()
        # These offsets are relative to the stack pointer on entry.
        self.stack = self.deepest = 0
        self.frame: int | None = None
        self.furthest_target = 0
        self.at_entry = True
        self.takes_addresses = False
        self.calls = False
        self.moves_stack = False
        # These are the registers that this block has set, that hold a value from outside the frame, and that hold a
        # copied argument.
        self.fresh = self.fetched = self.copies = 0
        # This maps each slot that this block has touched to its width.
        self.recent: dict[int, int] = {}
        # This maps each parked argument's slot to whether it is private, so surely not a callee's stack argument.
        self.parked: dict[int, bool] = {}
        self.read_slots: set[int] = set()
        self.reloaded_slots: set[int] = set()

    def over(self, code: bytes, limit: int) -> Habits:
        """Walk a function's instructions, up to its end or to `limit` of them, and return the counted habits."""
        offsets, steps = self.processor.decode(code, limit)
        if _TRAP in steps:
            steps = _without_sanitizer_checks(offsets, steps)
        labels = {step.offset for step in steps if BRANCH <= step.kind <= JUMP} - {0}
        instructions = 0
        previous = COMPUTE
        for position, following, step in zip(offsets, offsets[1:], steps, strict=False):
            kind, reads, writes, offset, width, via_frame = step
            if position in labels:
                self._start_block(aligned=previous == ALIGN)
            previous = kind
            if ALIGN <= kind <= PADDING:
                continue
            instructions += 1
            if self.frame is not None:
                reads &= ~self.processor.frame_pointer
            elif via_frame:
                kind = _WITHOUT_A_FRAME.get(kind, ESCAPE)
            if LOAD <= kind <= FILL and self._is_bookkeeping(kind, reads, writes, offset, width, via_frame):
                continue
            self._use_registers(kind, reads, writes)
            if kind >= CALL and self._ends_function(kind, offset, position, following):
                return self._result(instructions, following, complete=True)
        return self._result(instructions, offsets[-1], complete=offsets[-1] + 4 > len(code) or len(steps) < limit)

    def _start_block(self, aligned: bool) -> None:
        """Reset the state for a new basic block. A block that is `aligned` counts as a sign of optimization."""
        if aligned:
            self.habits.polish += 1
        self.fresh = self.processor.accumulators
        self.at_entry = False
        self.recent.clear()

    def _is_bookkeeping(self, kind: int, reads: int, writes: int, offset: int, width: int, via_frame: bool) -> bool:
        """Record a step's effect on the stack frame, and return whether the step is only bookkeeping.

        Such a step sets the frame up or takes it down, or saves, restores or copies an incoming register.
        """
        if kind <= UPDATE:
            slot = offset + (self.frame if via_frame and self.frame is not None else self.stack)
            if kind == STORE:
                return self._store(slot, width, reads, via_frame)
            return self._load(slot, width, reads, writes, via_frame)
        if kind == MOVE:
            return self._copies_argument(reads, writes)
        if kind in (ADJUST, PASS):
            self._move_stack(offset, writes, passes_slot=kind == PASS)
            return True
        if kind == SET_FRAME and self.at_entry and self.frame is None:
            self.frame = self.stack + offset
            return True
        if kind in (SET_FRAME, ADDRESS):
            self.takes_addresses = True
        elif kind == ESCAPE and self.takes_addresses:
            self.recent.clear()
        elif kind == FILL and self.at_entry and self.takes_addresses:
            self.habits.giveaway = FILL
        return False

    def _store(self, slot: int, width: int, reads: int, via_frame: bool) -> bool:
        """Record a store to a stack slot. Return whether it only saves an argument or a caller's register on entry."""
        if width <= -_WHOLE_VECTOR:
            self.recent.pop(slot + _WHOLE_VECTOR // 2, None)
        incoming = reads & ~self.fresh
        if not (self.at_entry and incoming):
            self.habits.stores += 1
            # A stack protector stores a fetched value on entry, and reads it back at every level.
            self.recent[slot] = 0 if self.at_entry and reads & self.fetched else width
            return False
        # Any other register that is stored on entry is the caller's, and only saved.
        if not incoming & self.processor.long_lived:
            self.habits.stores += 1
            self.recent[slot] = width
            self.habits.breaks_convention |= bool(incoming & self.processor.never_arguments & ~self.copies)
            self.copies &= ~incoming
            self.parked[slot] = via_frame or slot >= 0 or (self.frame is not None and slot > self.frame >= self.stack)
        return True

    def _load(self, slot: int, width: int, reads: int, writes: int, via_frame: bool) -> bool:
        """Record a load from a stack slot, and count a reload. Return whether it only restores a caller's register."""
        restores_callers = writes & self.long_lived and not reads and slot < 0 and slot not in self.recent
        if restores_callers and not self.processor.stack_arguments:
            self.fresh |= writes
            return True
        self.habits.loads += 1
        earlier = self.recent.get(slot)
        if via_frame and earlier == -width and slot in self.parked:
            # GCC passes a floating-point argument on through a general register.
            earlier = width
        if width != 0 and width > -_WHOLE_VECTOR and earlier == width:
            self.habits.reloads += 1
            self.reloaded_slots.add(slot)
        self.recent[slot] = width
        self.read_slots.add(slot)
        if width <= -_WHOLE_VECTOR:
            # Two halves are joined through the stack.
            self.read_slots.add(slot + _WHOLE_VECTOR // 2)
        return False

    def _copies_argument(self, reads: int, writes: int) -> bool:
        """Return whether a move on entry only copies an argument to a scratch register, and note the copy if so."""
        if not (self.at_entry and reads & ~self.fresh) or writes & self.long_lived:
            return False
        self.fresh &= ~writes
        self.copies |= writes
        return True

    def _move_stack(self, distance: int, writes: int, passes_slot: bool) -> None:
        """Record that the stack pointer moves by `distance`. Pushing a stack slot as an argument counts as a load."""
        if passes_slot:
            self.habits.loads += 1
        # A single pop can fetch the program counter.
        self.habits.breaks_convention |= distance > _WORD and not self.moves_stack
        self.stack += distance
        self.moves_stack = True
        self.deepest = min(self.deepest, self.stack)
        self.fresh |= writes

    def _use_registers(self, kind: int, reads: int, writes: int) -> None:
        """Record a step's reads and writes of registers, and count the direct, carried and kept values."""
        if older := reads & ~self.fresh:
            if self.at_entry and not (self.calls and older & self.long_lived):
                self.habits.direct += 1
            else:
                self.habits.carried += 1
        if writes:
            if writes & self.long_lived:
                self.habits.kept += 1
            self.fresh |= writes
            self.copies &= ~writes
            self.fetched = self.fetched | writes if kind == FETCH else self.fetched & ~writes

    def _ends_function(self, kind: int, target: int, position: int, following: int) -> bool:
        """Record a call, a branch, a jump or a return, and return whether the function ends with it.

        What comes after the end is a landing pad, data or another function.
        """
        if self.copies & self.processor.arguments:
            self.habits.direct += 1
        self.copies = 0
        if kind == CALL:
            self.fresh = self.processor.results | self.processor.accumulators
            self.calls = True
            self.recent.clear()
            return False
        self.fresh = self.processor.accumulators
        self.at_entry = False
        if kind == JUMP:
            self._jump(target, following)
        if kind == DISPATCH:
            self.furthest_target = self.size
        elif kind <= JUMP and target < self.size:
            self.furthest_target = max(self.furthest_target, target)
            self.habits.loops += 0 <= target <= position
        if kind == BRANCH:
            return False
        self.recent.clear()
        self.stack = self.deepest
        if kind == RUNTIME:
            self.habits.giveaway = RUNTIME
            return False
        return self.furthest_target <= position

    def _jump(self, target: int, following: int) -> None:
        """Count an unconditional jump if it is a tail call, or if it leads to the very next instruction."""
        if self.stack >= 0 and self.size < MAX_BYTES and not 0 <= target <= self.size:
            self.habits.polish += 1
        if self.habits.stores and target == following < self.size:
            self.habits.idle_jumps += 1

    def _result(self, instructions: int, size: int, complete: bool) -> Habits:
        habits = self.habits
        habits.instructions = instructions
        habits.size = size
        habits.complete = complete
        habits.breaks_convention |= complete and self.calls and not self.moves_stack
        habits.parked = len(self.parked)
        habits.parked_in_vain = len(self.reloaded_slots.intersection(self.parked))
        if complete and not (self.takes_addresses or habits.direct or habits.carried):
            unread = (private for slot, private in self.parked.items() if slot not in self.read_slots)
            habits.parked_in_vain += sum(private or not self.calls for private in unread)
        return habits
