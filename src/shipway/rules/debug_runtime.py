import re
from collections.abc import Iterator

from shipway.inspect import instrumentation
from shipway.inspect.facts import Binary
from shipway.inspect.loaders import base_name
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.system_libraries import is_bundled_by_repair

FIXES = {
    "the debug C runtime": "link the release runtime: /MD in place of /MDd, which a Release configuration does",
    "a debug Python": "build against a release Python, without Py_DEBUG or _DEBUG",
    "a sanitizer runtime": "remove -fsanitize=... or /fsanitize from the compiler's and the linker's flags",
    "coverage": "remove --coverage, -fprofile-arcs, -fprofile-generate, "
    "-fprofile-instr-generate or -Cinstrument-coverage",
    "profiling": "remove -pg or -finstrument-functions",
    "Cython's tracing": "remove CYTHON_TRACE from the macros, and linetrace and profile from Cython's directives",
    "assertions": "define NDEBUG. A CFLAGS variable replaces the default flags, and Meson needs b_ndebug=if-release",
}
_MANY_ASSERTIONS = 500
_CODE_FOR_EACH_ASSERTION = 4096
_INSTRUMENTED = {
    instrumentation.COVERAGE: ("This counts what it runs, and writes the counts to users' disks.", "coverage"),
    instrumentation.PROFILING: ("Each function in this calls a profiler's hook.", "profiling"),
    instrumentation.SANITIZER: ("This has a sanitizer's runtime linked in.", "a sanitizer runtime"),
    instrumentation.TRACING: (
        "This seems to be built with Cython's tracing, which slows every line.",
        "Cython's tracing",
    ),
}
_LIBRARIES = {
    "the debug C runtime": r"(ucrtbase|msvcrt|(msvc[rpm]|vcruntime|concrt|vccorlib|vcomp|vcamp|mfcm?)\d+(_\d)?u?)"
    r"d(_\w+)?(-\w+)?\.dll",
    "a debug Python": r"python3\d*t?_d\.dll|libpython3\.\d+t?dm?(-\w+)?\.(so.*|dylib)",
    "a sanitizer runtime": r"lib(a|hwa|l|t|ub)san(-\w+)?\.(so.*|\d*\.?dylib)|(lib)?clang_rt\.(a|hwa|l|m|t|ub)san.*",
}
_SYMBOLS = {
    "a debug Python": ("_Py_NegativeRefcount", "_Py_RefTotal", "_Py_INCREF_IncRefTotal", "_Py_DECREF_DecRefTotal"),
    "a sanitizer runtime": ("__asan_init", "__hwasan_init", "__msan_init", "__tsan_init", "__ubsan_handle_"),
}


def check(context: Context) -> Iterator[Finding]:
    for package in () if context.debug_build else context.packages:
        yield from _assertions(package)
    for package, binary in context.binaries():
        needed = {runtime: signs for runtime in _LIBRARIES if (signs := _evidence_of_runtime(binary, runtime))}
        for runtime, signs in needed.items():
            message, detail = f"This binary needs {runtime}, which users do not have.", f"It uses {signs}."
            yield package.finding(context.optimization_severity, binary, message, FIXES[runtime], detail, symbol=signs)
        for kind in binary.instrumentation:
            message, case = _INSTRUMENTED[kind]
            is_doubtful = kind == instrumentation.TRACING and not context.debug_build
            if case not in needed:
                severity = "warning" if is_doubtful else context.optimization_severity
                yield package.finding(severity, binary, message, FIXES[case], symbol=kind)


def _assertions(package: Package) -> Iterator[Finding]:
    """Yield a warning for each of the project's own binaries that is full of assertions, if they are many in all."""
    own = (b for b in package.artifact.binaries if not is_bundled_by_repair(b.path, b.name))
    full = [b for b in own if b.native and b.census.assertions > b.native.size / _CODE_FOR_EACH_ASSERTION]
    if (count := sum(binary.census.assertions for binary in full)) >= _MANY_ASSERTIONS:
        message, detail = "This was compiled with assertions on.", f"The package has about {count:,} of them."
        for binary in full:
            yield package.finding(
                "warning", binary, message, FIXES["assertions"], detail, symbol="assertions", merges=True
            )


def _evidence_of_runtime(binary: Binary, runtime: str) -> str | None:
    names = (base_name(need.name) for need in binary.linkage.needs)
    libraries = (name for name in names if re.fullmatch(_LIBRARIES[runtime], name, re.IGNORECASE))
    symbols = (name for prefix in _SYMBOLS.get(runtime, ()) for name in binary.linkage.imports.starting_with(prefix))
    # A program links the sanitizer's runtime statically, and exports it to its libraries.
    static = runtime == "a sanitizer runtime" and binary.kind == "executable"
    defined = (name for name in _SYMBOLS[runtime] if name in binary.linkage.exports) if static else iter(())
    return next(libraries, None) or next(symbols, None) or next(defined, None)


RULE = Rule(
    "a binary needs the debug C runtime, a debug Python or a sanitizer, or measures itself",
    """These runtimes are on the build machine and on no user's. The package imports in CI, and then fails to load
    everywhere else. Microsoft's debug runtime may not be redistributed either. A build for coverage or profiling, or
    with a sanitizer linked in, loads and is several times slower. Cython's tracing is a warning, as a few modules use
    the same function for other ends. So are hundreds of assertions, which some projects keep on purpose.""",
    FIXES,
    check,
)
