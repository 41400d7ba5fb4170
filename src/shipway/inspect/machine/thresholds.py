"""Every number on which a verdict turns, and what it separates.

`python dev.py "benchmark(thresholds)"` halves and doubles each, and docs/optimization.md has the margins that it found.
"""

# One function. "A_PER_B" stands for a ratio of two of its habits.
GLANCE = 16
"""Instructions in which most optimized functions put an argument into a register that survives calls."""
FIRST_LOOK = 80
"""Instructions that clear an optimized function."""
SECOND_LOOK = 600
"""Instructions that are read before one is accused."""
INSTRUCTIONS_PER_FRAME_ACCESS = 8
"""At most this in a function that lives in its frame. More in one that only spills."""
LOADS_PER_CARRIED = 5
"""At least this in a function that lives in its frame. Fewer where registers carry values between blocks."""
LOADS_PER_CARRIED_WHEN_CERTAIN = 10
"""Parts unoptimized code from code that is only wasteful."""
LOADS_PER_CARRIED_WHEN_OPTIMIZED = 2
"""Fewer than this parts optimized code from code that shows too little."""
LOADS_PER_KEPT_WHEN_CERTAIN = 8
"""Fewer means that variables live in the registers that survive calls."""
LOADS_PER_RELOAD = 12
"""At most this in wasteful code. An optimizer hardly ever reloads what it has in a register."""
INSTRUCTIONS_PER_LOAD_WITHOUT_ARGUMENTS = 6
LOADS_PER_RELOAD_WITHOUT_ARGUMENTS = 3
RELOADS_WITHOUT_ARGUMENTS = 3
"""These three part unoptimized code from a `volatile` variable, in a function that parks no argument."""
RELOADS_DESPITE_TEMPORARIES = 4
LOADS_PER_RELOAD_DESPITE_TEMPORARIES = 3
"""These two part unoptimized Fortran from a function that parks its arguments only because it has too many."""
LOADS_OF_A_LOOP = 3
"""At least this in a loop that keeps its counter, its bound and its result in the frame."""
IDLE_JUMPS = 4
"""So many jumps to the very next instruction part unoptimized Rust, which carries registers, from assembly."""
RELOADS_WITH_STACK_ARGUMENTS = 2
"""Parts unoptimized 32-bit x86 from a `volatile` variable, in a function that keeps nothing in registers."""

# The screen, which picks suspects without decoding.
SCREENED_BYTES = 288
"""Of each function. This is about as far as the first look reads."""
BYTES_PER_FRAME_ACCESS = 40
"""Unoptimized code touches its frame at least this often."""
ACCESSES_PER_RELOAD = 10
"""At most this in a suspect, unless it is very short."""
BYTES_PER_ACCESS_WITHOUT_RELOADS = 12
"""A function that touches its frame this often is a suspect, however late it reloads."""
AT_ONCE_BYTES = 64
"""A function that stores and reloads a slot within these is a suspect, whatever follows."""
ACCESSES_PER_LONG_LIVED = 10
"""At least this in a suspect. Fewer where the frame only saves and restores the caller's registers."""

# A run of neighbouring functions.
OPTIMIZED_ENDS_RUN = 2
UNCLEAR_ENDS_RUN = 12
"""So many in a row part two source files. Fewer are functions of the same file that show too little."""
ON_PURPOSE = 3
"""Healthy libraries leave up to this many neighbours unoptimized. More are a source file."""
WEIGHTY_RUN_BYTES = 1024
"""Parts a short source file of 32-bit code, in which few functions leave no doubt, from small wasteful helpers."""
STUB_BYTES = 48
"""A function without a loop that is no larger than this is a stub or a forwarder, and costs nothing at any level."""
STRAIGHT_BYTES = 768
"""A run without a loop needs this much unoptimized code, not counting stubs, in order to matter."""
MANY_STUBS = 200
"""This many unoptimized functions in a row are a source file, however short each one is."""
UNITS_APART = 16
"""Runs within so many functions of each other are one small program."""
RUNTIME_RUN = 8
"""A run up to this long, beside a function of a compiler's runtime, is that runtime's."""

# A whole binary.
STARTUP_BYTES = 512
"""The linker's start-up code is optimized whatever the flags. More optimized code than this is the binary's own."""
UNOPTIMIZED_EXPORTS_PER_OPTIMIZED = 5
"""At least this where a library's own code is unoptimized, and what else it exports comes from a runtime."""
SHARE_OF_A_LIBRARY = 0.7
SHARE_OF_A_PROGRAM = 0.5
"""From this share of the code on, `mixed` is `unoptimized`. A program has more of its runtime linked in."""
