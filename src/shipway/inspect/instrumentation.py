"""Detect instrumentation that a compiler adds on request, by the runtime that comes with it."""

from collections.abc import Iterator

from shipway.inspect.image import Image

COVERAGE = "coverage"
PROFILING = "profiling"
SANITIZER = "sanitizer"
TRACING = "tracing"

_TEXT_SECTIONS = (".rodata", ".rdata", "__cstring")
_LLVM_COUNTERS = ("__llvm_prf_cnts", ".lprfc")
_GCOV_SETTING = b"GCOV_PREFIX_STRIP\0"
# Every sanitizer's runtime starts with this as its name.
_SANITIZER_NAME = b"SanitizerTool\0"
_PROFILING_HOOKS = ("mcount", "_mcount", "__fentry__", "__gnu_mcount_nc", "__cyg_profile_func_enter", "_penter")


def found_in(image: Image) -> Iterator[str]:
    """Yield each kind of instrumentation that is compiled into the binary: coverage, profiling, sanitizer, tracing."""
    imports = image.linkage.imports
    if (
        any(section.name in _LLVM_COUNTERS for section in image.data)
        or "__gcov_init" in imports
        # MSVC's /GENPROFILE links this runtime, which users do not have.
        or any(need.name.lower().startswith("pgort") for need in image.linkage.needs)
        or (has_text(image, _GCOV_SETTING) and _mentions_gcda_files(image))
    ):
        yield COVERAGE
    if any(hook in imports for hook in _PROFILING_HOOKS):
        yield PROFILING
    if has_text(image, _SANITIZER_NAME):
        yield SANITIZER
    traces = "PyThreadState_EnterTracing" in imports or "_PyMonitoring_FireLineEvent" in imports
    if traces and any(section.content.holds(b"cython_runtime") for section in image.data):
        yield TRACING


def has_text(image: Image, *texts: bytes) -> bool:
    return any(part.content.holds(text) for part in image.data if part.name in _TEXT_SECTIONS for text in texts)


def _mentions_gcda_files(image: Image) -> bool:
    """Return whether the binary's data names a .gcda file, to which code built for coverage writes its counters.

    The gcov runtime alone proves nothing, because gcov's own tools contain it too.
    """
    places = ((section.content, at) for section in image.data for at in section.content.find_all(b".gcda\0"))
    return any(content.peek(at - 1, 1).isalnum() for content, at in places)
