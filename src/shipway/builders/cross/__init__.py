"""The cross builder: `build`, with zig as the compiler for any platform.

The backend runs on this machine's Python, and believes that it builds for it. The compiler commands swap in the
target's headers, and the wheel gets the target's file names and tag afterwards.
"""
