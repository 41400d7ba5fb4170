from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "C# and F#": "build with -c Release or pass -p:Optimize=true, and rebuild from a clean obj/ folder",
    "Debug.Assert": "take DEBUG out of DefineConstants, and out of any #define, for this configuration",
}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each .NET assembly that tells the JIT not to optimize, or that still calls Debug.Assert."""
    for package, binary in context.binaries():
        if not (code := binary.managed):
            continue
        if code.verdict == "optimized":
            if code.calls_debug_assert:
                message = "This assembly is optimized, but still calls Debug.Assert, so DEBUG was defined."
                yield package.finding("warning", binary, message, FIXES["Debug.Assert"], symbol="Debug.Assert")
            continue
        if not code.runs_code:
            message = "This facade or reference assembly is marked as unoptimized, but has no code that runs."
            yield package.finding("note", binary, message, "nothing needs to change")
            continue
        message = "This assembly tells the JIT not to optimize."
        if (code.configuration or "").casefold() in ("relwithdebinfo", "minsizerel"):
            message += (
                f' It was built as "{code.configuration}", which is optimized in CMake'
                " but means nothing to the C# compiler."
            )
        elif code.configuration:
            message += f' It was built as "{code.configuration}", without Optimize=true.'
        yield package.finding(context.optimization_severity, binary, message, FIXES["C# and F#"])


RULE = Rule(
    "an assembly tells the JIT not to optimize",
    """The .NET SDK turns optimization on for the configuration named Release, and for no other. RelWithDebInfo,
    passed on from a CMake build, gives an assembly whose DebuggableAttribute switches the JIT's optimizer off.
    Changing only Optimize does not recompile, so a stale obj/ folder keeps the fault. Facades and reference
    assemblies have no code that runs, and give a note. An optimized assembly that still calls
    Debug.Assert gives a warning, since those calls cost time, and a failed one ends the user's process.""",
    FIXES,
    check,
)
