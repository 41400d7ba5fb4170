from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "GCC and Clang": "remove -Ofast, -ffast-math, -funsafe-math-optimizations, -mdaz-ftz, -mpc32 and -mpc64 from the "
    "command that links. Many builds pass CFLAGS to it too. Compiling with them is harmless",
    "its own code": "set the mode inside the functions that need it, and restore it before they return",
}


def check(context: Context) -> Iterator[Finding]:
    for package, binary in context.binaries():
        if binary.float_mode and binary.loadable:
            message = "Loading this changes how the whole process computes with floating-point numbers."
            is_own = binary.float_mode.startswith("PyInit_")
            fix = FIXES["its own code" if is_own else "GCC and Clang"]
            yield package.finding("error", binary, message, fix, f"In it, {binary.float_mode}.")


RULE = Rule(
    "loading a library changes floating-point behaviour for the whole process",
    """GCC before 13 and Clang before 19 link -ffast-math libraries with a constructor that switches denormal numbers
    off. After one import, numpy and every other library in the process compute other results. A program's own
    process is its own business, and is not judged.""",
    FIXES,
    check,
)
