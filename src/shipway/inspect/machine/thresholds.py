"""Every number on which a verdict turns, and what it separates.

`python dev.py "benchmark(thresholds)"` halves and doubles each, and docs/optimization.md has the margins that it found.
"""

# These judge one function. "A_PER_B" stands for a ratio of two of its habits, which habits.py defines.
GLANCE = 16
"""The number of instructions within which most optimized functions put an argument into a callee-saved register."""
FIRST_LOOK = 80
"""The number of instructions that are read to clear an optimized function."""
SECOND_LOOK = 600
"""The number of instructions that are read before a function is called unoptimized."""
INSTRUCTIONS_PER_FRAME_ACCESS = 8
"""A function that lives in its frame has at most this ratio. One that only spills has a higher one."""
LOADS_PER_CARRIED = 5
"""A function that lives in its frame has at least this ratio. It is lower if registers carry values between blocks."""
LOADS_PER_CARRIED_WHEN_CERTAIN = 10
"""Certainly unoptimized code has at least this ratio. Below it, code is only wasteful."""
LOADS_PER_CARRIED_WHEN_OPTIMIZED = 2
"""Code below this ratio counts as optimized, and not as showing too little."""
LOADS_PER_KEPT_WHEN_CERTAIN = 8
"""A ratio below this means that variables live in callee-saved registers."""
LOADS_PER_RELOAD = 12
"""Wasteful code has at most this ratio. An optimizer hardly ever reloads what it has in a register."""
INSTRUCTIONS_PER_LOAD_WITHOUT_ARGUMENTS = 6
LOADS_PER_RELOAD_WITHOUT_ARGUMENTS = 3
RELOADS_WITHOUT_ARGUMENTS = 3
"""These three tell unoptimized code from a `volatile` variable, in a function that parks no argument."""
RELOADS_DESPITE_TEMPORARIES = 4
LOADS_PER_RELOAD_DESPITE_TEMPORARIES = 3
"""These two tell unoptimized Fortran from a function that parks its arguments only because it has too many."""
LOADS_OF_A_LOOP = 3
"""A loop that keeps its counter, its bound and its result in the frame has at least this many loads."""
IDLE_JUMPS = 4
"""This many jumps to the very next instruction tell unoptimized Rust, which carries registers, from assembly."""
RELOADS_WITH_STACK_ARGUMENTS = 2
"""This many reloads tell unoptimized 32-bit x86 from a `volatile` variable, if nothing is kept in registers."""

# These tune the screen, which picks suspects without decoding.
SCREENED_BYTES = 288
"""The number of bytes that are screened of each function. This is about as far as the first look reads."""
BYTES_PER_FRAME_ACCESS = 40
"""Unoptimized code touches its frame at least this often."""
ACCESSES_PER_RELOAD = 10
"""A suspect has at most this ratio, unless it is very short."""
BYTES_PER_ACCESS_WITHOUT_RELOADS = 12
"""A function that touches its frame this often is a suspect, however late it reloads."""
AT_ONCE_BYTES = 64
"""A function that stores and reloads a slot within this many bytes of its start is a suspect, whatever follows."""
ACCESSES_PER_LONG_LIVED = 10
"""A suspect has at least this ratio. It is lower where the frame only saves and restores the caller's registers."""

# These judge a run of neighbouring functions.
OPTIMIZED_ENDS_RUN = 2
UNCLEAR_ENDS_RUN = 12
"""This many optimized or unclear functions in a row end a run. Fewer are taken to be part of the same source file."""
ON_PURPOSE = 3
"""Healthy libraries leave up to this many neighbours unoptimized. More are a source file."""
WEIGHTY_RUN_BYTES = 1024
"""This size tells a short source file of 32-bit code, in which few functions are certain, from small wasteful helpers.
"""
STUB_BYTES = 48
"""A function without a loop that is no larger than this is a stub or a forwarder, and costs nothing at any level."""
STRAIGHT_BYTES = 768
"""A run without a loop needs this much unoptimized code, not counting stubs, in order to matter."""
MANY_STUBS = 200
"""This many unoptimized functions in a row are a source file, however short each one is."""
UNITS_APART = 16
"""Runs within this many functions of each other are one small program."""
RUNTIME_RUN = 8
"""A run up to this long, beside a function of a compiler's runtime, is that runtime's."""

# These judge a whole binary.
STARTUP_BYTES = 512
"""The linker's start-up code is optimized whatever the flags. More optimized code than this is the binary's own."""
UNOPTIMIZED_EXPORTS_PER_OPTIMIZED = 5
"""A library has at least this ratio if its own code is unoptimized, and its other exports come from a runtime."""
SHARE_OF_A_LIBRARY = 0.7
SHARE_OF_A_PROGRAM = 0.5
"""At this share of the code or more, `mixed` becomes `unoptimized`. A program has more of its runtime linked in."""
