"""Turn a survey of a binary's functions into one verdict, with its evidence."""

from collections import Counter

import numpy as np

from shipway.inspect.demangling import function_name
from shipway.inspect.facts import NativeCode, Region, Verdict
from shipway.inspect.image import Image, Origin
from shipway.inspect.machine import by_design, thresholds, toolchain
from shipway.inspect.machine.function import Looks
from shipway.inspect.machine.screen import Functions, screen
from shipway.inspect.machine.steps import Processor
from shipway.inspect.machine.survey import FunctionRun, Survey
from shipway.wording import format_size

SUBSTANTIAL_BYTES = 4096
_MAX_REGIONS = 200
_NAMES_PER_REGION = 5
_GO_NEIGHBOURS = 400


def find_functions(image: Image) -> Functions | None:
    """Return a binary's functions with the suspects marked, or None if its processor is not supported."""
    processor = processor_for(image)
    return screen(image, processor) if processor else None


def judge_image(image: Image, functions: Functions | None) -> NativeCode | None:
    """Return the verdict on whether a binary's machine code is optimized, with its evidence.

    Return None for a library with no code of its own, which holds only resources, data or forwarded exports.
    """
    size = sum(section.content.size for section in image.code)
    processor = processor_for(image)
    if processor is None or functions is None:
        evidence = f"shipway cannot read {image.arch} code ({format_size(size)})"
        # Packages for phones and small boards have a 32-bit Arm copy of code that is judged on other processors.
        return NativeCode("unknown", evidence, size, unreadable=size >= SUBSTANTIAL_BYTES and image.arch != "arm")
    survey = Survey(image, processor, functions)
    runs = [run for run in survey.runs if not _belongs_to_runtime(survey, run)]
    if runs and toolchain.go_setting(image, "GOARCH"):
        runs = [run for run in runs if not _lies_in_go_code(survey, run)]
    starts = survey.functions.starts
    addresses = [int(starts[index]) for run in runs[:_MAX_REGIONS] for index in run.unoptimized[:50]]
    origins = toolchain.origins(image, addresses) if runs else {}
    own_code = _own_code_is_unoptimized(survey, runs)
    faulty = [run for run in runs if own_code or _is_source_file(survey, run, origins)]
    if image.ready_to_run and _share_of_code(survey, faulty) < 0.5:
        # The ReadyToRun compiler leaves static constructors and very large methods unoptimized by design.
        faulty = []
    excused = _unoptimized_by_design(image, survey, faulty, origins)
    faulty = [run for run in faulty if run not in excused]
    if faulty:
        return _failing_verdict(image, survey, faulty, origins, own_code, size)
    passed = _verdict_without_faulty_runs(image, survey, [run for run in runs if run not in excused], origins, size)
    if not (excused and passed):
        return passed
    titles = tuple(dict.fromkeys(excused.values()))
    return passed._replace(evidence=f"{passed.evidence}; unoptimized by design: {', '.join(titles)}", by_design=titles)


def _unoptimized_by_design(
    image: Image, survey: Survey, runs: list[FunctionRun], origins: dict[int, Origin]
) -> dict[FunctionRun, str]:
    """Map each run that is known third-party code, unoptimized on purpose, to that code's title."""
    excused: dict[FunctionRun, str] = {}
    if sum(map(survey.size_of, runs)) > by_design.MAX_BYTES:
        return excused
    code = b"".join(map(survey.code_of, runs))
    names = {run: [origin.name for origin in _origins_of(survey, run, origins) if origin.name] for run in runs}
    for known in by_design.KNOWN:
        own = [r for r in runs if known.matches(by_design.Candidate(image, code, len(r.unoptimized), names[r]))]
        if sum(map(survey.size_of, own)) <= known.max_bytes:
            excused |= dict.fromkeys(own, known.title)
    return excused


def processor_for(image: Image) -> Processor | None:
    """Return the decoder and calling convention for a binary's architecture, or None if it is not supported."""
    if image.arch in ("x86", "x86_64"):
        from shipway.inspect.machine import x86

        return x86.processor(image.arch, image.os)
    if image.arch == "aarch64":
        from shipway.inspect.machine import aarch64

        return aarch64.PROCESSOR
    return None


def _belongs_to_runtime(survey: Survey, run: FunctionRun) -> bool:
    """Return whether an unoptimized run is short and has a function of a compiler's runtime in it or beside it."""
    nearby = survey.around(run, 2)
    return len(run.unoptimized) <= thresholds.RUNTIME_RUN and any(
        survey.look(index) == Looks.RUNTIME for index in nearby
    )


def _lies_in_go_code(survey: Survey, run: FunctionRun) -> bool:
    """Return whether an unoptimized run has Go functions on both sides, and so is Go's own code.

    Go's wrappers and assembly pass everything through the stack. C that cgo links lies outside Go's own code.
    """
    nearby = survey.around(run, _GO_NEIGHBOURS)
    sides = (range(run.first - 1, nearby.start - 1, -1), range(run.last + 1, nearby.stop))
    return all(any(survey.look(index) == Looks.RUNTIME for index in side) for side in sides)


def _optimized_bytes(survey: Survey) -> int:
    return sum(int(survey.functions.sizes[i]) for i, looks in survey.looks.items() if looks == Looks.OPTIMIZED)


def _own_code_is_unoptimized(survey: Survey, runs: list[FunctionRun]) -> bool:
    """Return whether the binary's own code, as opposed to a runtime linked into it, is unoptimized.

    What a library exports is its own code, however large the runtime beside it.
    """
    exported = Counter(survey.looks.get(index) for index in survey.exports)
    if (
        not runs
        or exported[Looks.OPTIMIZED] * thresholds.UNOPTIMIZED_EXPORTS_PER_OPTIMIZED
        > exported[Looks.UNOPTIMIZED] + exported[Looks.WASTEFUL]
    ):
        return False
    if survey.count <= len(survey.sample) and _optimized_bytes(survey) < thresholds.STARTUP_BYTES:
        return True
    return any(index in survey.around(run, 2) for run in runs for index in survey.exports)


def _is_source_file(survey: Survey, run: FunctionRun, origins: dict[int, Origin]) -> bool:
    """Return whether a run is evidence of a whole unoptimized source file, and not just a few stray functions."""
    count = len(run.unoptimized)
    levels = [origin.level for origin in _origins_of(survey, run, origins)]
    if any(map(toolchain.means_unoptimized, levels)):
        return True
    if not _could_be_slow(survey, run):
        return False
    if count > thresholds.ON_PURPOSE and run.certain >= min(thresholds.ON_PURPOSE + 1, count - 1):
        return True
    # Flags such as -ffloat-store make optimized code wasteful, so the weaker signs below yield to a recorded level.
    if levels and all(levels):
        return False
    # Where few leave no doubt, as in 32-bit code, the run has to be dense, and long or large.
    weighty = count >= 2 * thresholds.ON_PURPOSE or (
        count > thresholds.ON_PURPOSE and survey.size_of(run) >= thresholds.WEIGHTY_RUN_BYTES
    )
    if weighty and run.certain >= 2 and count * 2 > run.last - run.first:
        return True
    # A program exports nothing, so its own few functions cannot be told from the runtime in any other way.
    # Rust splits even a small program into several units, with optimized code of its library between them.
    nearby = survey.around(run, thresholds.UNITS_APART)
    together = (other.certain for other in survey.runs if other.last >= nearby.start and other.first < nearby.stop)
    return not survey.exports and run.certain >= 2 and sum(together) >= thresholds.ON_PURPOSE


def _could_be_slow(survey: Survey, run: FunctionRun) -> bool:
    """Return whether an unoptimized run could cost time: it has a loop, much straight code or very many functions.

    Optimizers too pass a struct through the stack, so a few short functions without a loop prove nothing.
    """
    if len(run.unoptimized) >= thresholds.MANY_STUBS:
        return True
    straight = 0
    for habits in map(survey.habits_of, run.unoptimized):
        straight += habits.size if habits.size > thresholds.STUB_BYTES else 0
        if habits.loops or straight >= thresholds.STRAIGHT_BYTES:
            return True
    return False


def _origins_of(survey: Survey, run: FunctionRun, origins: dict[int, Origin]) -> list[Origin]:
    """Return the known origins (name, source file, level) of a run's first 50 unoptimized functions."""
    addresses = survey.functions.starts[list(run.unoptimized[:50])].tolist()
    return [origins[address] for address in addresses if address in origins]


def _share_of_code(survey: Survey, runs: list[FunctionRun]) -> float:
    return sum(map(survey.size_of, runs)) / max(int(survey.functions.sizes.sum()), 1)


def _failing_verdict(
    image: Image, survey: Survey, runs: list[FunctionRun], origins: dict[int, Origin], own_code: bool, size: int
) -> NativeCode:
    """Return the "unoptimized" or "mixed" verdict for a binary with these faulty runs, with evidence and regions."""
    share = _share_of_code(survey, runs)
    own_code &= not any(survey.looks[index] == Looks.OPTIMIZED for index in survey.exports)
    most = thresholds.SHARE_OF_A_LIBRARY if survey.exports else thresholds.SHARE_OF_A_PROGRAM
    verdict: Verdict = "unoptimized" if own_code or share >= most else "mixed"
    estimated = sum(run.estimated for run in runs)
    count = sum(len(run.unoptimized) for run in runs) + estimated
    precision = "at least " if survey.is_settled_early else "about " if estimated else ""
    evidence = (
        f"{precision}{count:,} of {survey.count:,} functions have unoptimized code "
        f"({format_size(sum(map(survey.size_of, runs)))}, {share:.{0 if share >= 0.01 else 2}%} of the code)"
    )
    if own_code and share < 0.5:
        evidence += "; they are the binary's own, and the rest comes from runtimes and libraries"
    levels = (origin.level for run in runs for origin in _origins_of(survey, run, origins))
    recorded = next(filter(toolchain.means_unoptimized, [*levels, *toolchain.recorded_levels(image)]), None)
    if recorded:
        evidence += f"; the compiler recorded {recorded}"
    before = np.cumsum(survey.functions.sizes) - survey.functions.sizes
    total = int(survey.functions.sizes.sum())
    largest = sorted(sorted(runs, key=survey.size_of, reverse=True)[:_MAX_REGIONS], key=lambda run: run.first)
    regions = tuple(_region(survey, run, origins, int(before[run.first]) / total) for run in largest)
    return NativeCode(verdict, evidence, size, regions, toolchain.identify(image), recorded)


def _region(survey: Survey, run: FunctionRun, origins: dict[int, Origin], position: float) -> Region:
    """Describe an unoptimized run for the report: its address, its size, and a few function and source names."""
    known = _origins_of(survey, run, origins)
    return Region(
        address=int(survey.functions.starts[run.first]),
        size=survey.size_of(run),
        position=round(position, 5),
        functions=len(run.unoptimized) + run.estimated,
        names=tuple(origin.name for origin in known if origin.name)[:_NAMES_PER_REGION],
        sources=tuple(dict.fromkeys(origin.source for origin in known if origin.source))[:_NAMES_PER_REGION],
    )


def _verdict_without_faulty_runs(
    image: Image, survey: Survey, strays: list[FunctionRun], origins: dict[int, Origin], size: int
) -> NativeCode | None:
    """Return the verdict on a binary that has no faulty run: usually "optimized", or "unknown" if too little shows.

    Go code is judged by its build settings. A small library with no code of its own gets None. `strays` are the
    isolated unoptimized runs, which the evidence mentions.
    """
    decoded = Counter(survey.looks.values())
    if toolchain.go_optimizer_is_off(image):
        return NativeCode("unoptimized", "Go code, whose build settings record -gcflags=-N", size, toolchain="go")
    if decoded[Looks.RUNTIME] and toolchain.go_setting(image, "GOARCH"):
        return NativeCode("optimized", "Go code, whose build settings do not record -gcflags=-N", size)
    exported = any(survey.looks.get(index) == Looks.OPTIMIZED for index in survey.exports)
    if (
        not exported
        and any(survey.looks.get(index, Looks.UNCLEAR) >= Looks.WASTEFUL for index in survey.exports)
        and survey.count <= len(survey.sample)
    ):
        return NativeCode("unknown", "too little code to judge: its few exported functions could be either", size)
    if not exported and _optimized_bytes(survey) < thresholds.STARTUP_BYTES:
        if size < 8 * SUBSTANTIAL_BYTES:
            has_no_work = image.kind == "library" and not survey.exports and not strays
            return (
                None if has_no_work else NativeCode("unknown", f"too little code to judge ({format_size(size)})", size)
            )
        return NativeCode(
            "unknown", f"no compiled functions were recognised in {format_size(size)}", size, unreadable=True
        )
    evidence = (
        f"no unoptimized source file among {survey.count:,} functions; "
        f"{decoded[Looks.OPTIMIZED]:,} of the {len(survey.looks):,} decoded keep values in registers"
    )
    if strays:
        names = [origin.name for run in strays for origin in _origins_of(survey, run, origins) if origin.name][:3]
        evidence += f"; {sum(len(run.unoptimized) for run in strays)} isolated look unoptimized"
        if names:
            evidence += f" ({', '.join(map(function_name, names))})"
    if levels := [level for level in toolchain.recorded_levels(image) if not toolchain.means_unoptimized(level)]:
        evidence += f"; the compiler recorded {', '.join(levels)}"
    return NativeCode("optimized", evidence, size)
