from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "C# and F#": "build with -c Release or pass -p:Optimize=true, and rebuild from a clean obj/ folder",
}


def check(context: Context) -> Iterator[Finding]:
    for package, binary in context.binaries():
        if not (code := binary.managed) or code.verdict == "optimized":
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
    assemblies have no code that runs, and give a note.""",
    FIXES,
    check,
)
