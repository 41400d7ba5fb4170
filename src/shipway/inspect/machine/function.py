"""Judge whether one function is optimized.

Unoptimized code keeps every variable in its stack frame. So it reloads what it has just stored or loaded, and no
register carries a value from one basic block to the next. An optimizer does the opposite on both counts.
"""

from dataclasses import replace
from enum import IntEnum

from shipway.inspect.machine import thresholds
from shipway.inspect.machine.habits import Habits, observe
from shipway.inspect.machine.steps import FILL, Processor


class Looks(IntEnum):
    """How one function's machine code looks, from unclear to certainly unoptimized."""

    UNCLEAR = 0
    OPTIMIZED = 1
    RUNTIME = 2
    """Code that a toolchain's makers wrote, with habits of its own: Go, and MSVC's security handlers."""
    WASTEFUL = 3
    """Code that looks unoptimized, but could also come from volatile variables, struct copies or spills."""
    UNOPTIMIZED = 4


def glance(code: bytes, processor: Processor) -> Looks:
    """Classify a function cheaply from its first instructions, in order to clear a suspect.

    A result of WASTEFUL or UNOPTIMIZED is not final: that function still has to be judged.
    """
    if len(processor.idle_jump.findall(code)) > 1:
        # Unoptimized Rust can open as optimized code does, and show its idle jumps only later.
        return Looks.WASTEFUL
    habits = observe(code, processor, thresholds.GLANCE)
    if habits.giveaway is None and habits.direct and not (habits.idle_jumps or habits.parked_in_vain):
        return Looks.OPTIMIZED
    if not habits.complete:
        habits = observe(code, processor, thresholds.FIRST_LOOK)
    looks = classify(habits, processor)
    # A kernel with more arguments than registers stores them too. Judging one in full is slow, and only clears it.
    is_kernel = _carries_values(habits) and _keeps_values(habits) and not habits.idle_jumps
    return Looks.UNCLEAR if looks == Looks.WASTEFUL and is_kernel else looks


def judge(code: bytes, processor: Processor) -> Looks:
    habits = observe(code, processor, thresholds.FIRST_LOOK)
    # Optimized code can open with a long run of stack traffic, so an accusation needs the longer look.
    if not habits.complete and classify(habits, processor) != Looks.OPTIMIZED:
        habits = observe(code, processor, thresholds.SECOND_LOOK)
    return classify(habits, processor)


def classify(habits: Habits, processor: Processor) -> Looks:
    if habits.giveaway is not None:
        return Looks.UNOPTIMIZED if habits.giveaway == FILL else Looks.RUNTIME
    if habits.breaks_convention:
        # This is a thunk or a stub that was generated or written by hand. It may well park its arguments.
        return Looks.UNCLEAR
    jumps_idly = habits.idle_jumps >= thresholds.IDLE_JUMPS and not (habits.polish or habits.kept or habits.direct)
    if jumps_idly or _reloads_its_arguments_throughout(habits) or _loops_in_its_frame(habits):
        return Looks.UNOPTIMIZED
    excused = habits
    if habits.parked_in_vain and habits.carried and not habits.kept:
        # A stack protector holds the result in a register while it checks its canary.
        excused = replace(habits, carried=habits.carried - 1)
    if _lives_in_its_frame(excused) and _wastes_work(habits) and not habits.polish:
        return Looks.UNOPTIMIZED if _leaves_no_doubt(excused, processor) else Looks.WASTEFUL
    # GCC honours `register` at -O0, so such variables are carried, while the arguments still live in the frame.
    if habits.parked > 1 and habits.parked_in_vain and not (habits.direct or habits.polish):
        return Looks.WASTEFUL
    lives_in_registers = habits.carried * thresholds.LOADS_PER_CARRIED_WHEN_OPTIMIZED > habits.loads
    if habits.polish or lives_in_registers or (habits.direct and not habits.stores):
        return Looks.OPTIMIZED
    return Looks.UNCLEAR


def _reloads_its_arguments_throughout(habits: Habits) -> bool:
    """Return whether a function stores its arguments on entry and keeps reloading them, as unoptimized code does.

    Some values may still be in registers: GCC keeps its own temporaries there at any level, such as Fortran's bounds
    and strides.
    """
    if habits.direct or habits.polish or habits.parked < 2 or not habits.parked_in_vain:
        return False
    # Hand-written kernels reload their arguments too, and then go on in registers.
    if habits.carried > habits.loads or not _has_a_busy_frame(habits):
        return False
    enough = habits.reloads >= thresholds.RELOADS_DESPITE_TEMPORARIES
    return enough and habits.reloads * thresholds.LOADS_PER_RELOAD_DESPITE_TEMPORARIES >= habits.loads


def _loops_in_its_frame(habits: Habits) -> bool:
    """Return whether a function has a loop and keeps all its values in the stack frame, and none in registers.

    An optimizer keeps at least a loop's bound or one of its values in a register, even beside a `volatile`.
    """
    uses_registers = habits.direct or habits.carried or habits.kept or habits.polish
    reads_enough = habits.loads >= thresholds.LOADS_OF_A_LOOP and habits.reloads > 0
    return bool(habits.loops and habits.parked and reads_enough and not uses_registers and _has_a_busy_frame(habits))


def _has_a_busy_frame(habits: Habits) -> bool:
    return (habits.loads + habits.stores) * thresholds.INSTRUCTIONS_PER_FRAME_ACCESS >= habits.instructions


def _lives_in_its_frame(habits: Habits) -> bool:
    """Return whether a function uses its stack frame often, and seldom carries a register between blocks."""
    return _has_a_busy_frame(habits) and habits.carried * thresholds.LOADS_PER_CARRIED <= habits.loads


def _wastes_work(habits: Habits) -> bool:
    """Return whether a function often reloads stack slots, stores arguments in vain, or has jumps that do nothing."""
    reloads_often = habits.reloads * thresholds.LOADS_PER_RELOAD >= max(habits.loads, 1)
    return bool(reloads_often or habits.parked_in_vain or habits.idle_jumps)


def _carries_values(habits: Habits) -> bool:
    return habits.carried * thresholds.LOADS_PER_CARRIED_WHEN_CERTAIN > habits.loads


def _keeps_values(habits: Habits) -> bool:
    return habits.kept * thresholds.LOADS_PER_KEPT_WHEN_CERTAIN > habits.loads


def _leaves_no_doubt(habits: Habits, processor: Processor) -> bool:
    if _carries_values(habits) or _keeps_values(habits):
        return False
    if habits.idle_jumps and (habits.idle_jumps > 1 or not habits.direct):
        return True
    # At any level, MSVC makes nothing but such stores of an empty function with a variable number of arguments.
    only_parks = habits.parked > 1 and habits.instructions == habits.parked + 1
    if habits.direct or only_parks:
        return False
    keeps_nothing = not (habits.carried or habits.kept)
    if habits.parked:
        return habits.parked_in_vain > 0 or (habits.parked > 1 and keeps_nothing)
    # Without arguments in registers, the weight of the reloads has to tell.
    if habits.loads * thresholds.INSTRUCTIONS_PER_LOAD_WITHOUT_ARGUMENTS < habits.instructions:
        return False
    if processor.stack_arguments and keeps_nothing:
        return habits.reloads >= thresholds.RELOADS_WITH_STACK_ARGUMENTS
    enough = habits.reloads >= thresholds.RELOADS_WITHOUT_ARGUMENTS
    return enough and habits.reloads * thresholds.LOADS_PER_RELOAD_WITHOUT_ARGUMENTS >= habits.loads
