from collections.abc import Iterator

from shipway.inspect.facts import Binary
from shipway.pipeline import baselines
from shipway.rules.cpu_needs import required_features, unguarded_uses
from shipway.rules.rule import Context, Finding, Package, Rule
from shipway.rules.variant_properties import declared_levels

FIXES = {
    "GCC and Clang": "look for -march=native, -march=haswell, -mavx2 or their like, and for options that add them, "
    "such as GGML_NATIVE. Give such flags only to the files that are called after a test of the processor",
    "GCC and Clang on Arm": "look for -march=native, -mcpu=native or -march=armv8.2-a and later. Give such flags only "
    "to files that are called after a test of the processor, and have no static constructors",
    "MSVC": "look for /arch:AVX, /arch:AVX2, /arch:AVX512 or /arch:armv8.1 and later. Give such flags only to the "
    "files that are called after a test of the processor",
    "Rust": "look for target-cpu=native or target-feature in RUSTFLAGS and .cargo/config.toml",
    "Zig": "pass -Dcpu=baseline, as Zig compiles for the build machine unless it is given a target",
    "Go": "unset GOAMD64",
    "on purpose": 'state it in the pipeline, as in "baseline: x86-64-v3", and tell your users',
}


def check(context: Context) -> Iterator[Finding]:
    """Yield an error for each binary that needs CPU instructions above the baseline, with no run-time test for them."""
    loose = [binary for package, binary in context.binaries() if package.artifact.kind == "binary"]
    for package, binary in context.binaries():
        if not (required := required_features(package, binary, loose if package.artifact.kind == "binary" else ())):
            continue
        baseline = _baseline(context, package, binary)
        uses = [use for use in unguarded_uses(package, binary) if use.feature not in baselines.features(baseline)]
        if uses:
            titles = ", ".join(baselines.TITLES[use.feature] for use in uses)
            level = baselines.lowest_with(required, binary.arch, binary.os)
            evidence = "; ".join(list(dict.fromkeys(use.evidence for use in uses))[:3])
            message = f'This needs more than {baseline}, so older processors stop with "Illegal instruction".'
            fix = f'{_fix(binary)}. If it is meant, state "baseline: {level}" in the pipeline'
            yield package.finding("error", binary, message, fix, f"It uses {titles}: {evidence}.", symbol=level)


def _baseline(context: Context, package: Package, binary: Binary) -> str:
    """Return the CPU level that a binary has to run on: the one that is stated for it, or the platform's default."""
    stated = context.release.baselines_of(package.build_of(binary).variant) if context.release else ()
    stated += declared_levels(package.artifact.file.name, package.artifact.metadata)
    return baselines.chosen(stated, binary.arch, binary.os)


def _fix(binary: Binary) -> str:
    usual = FIXES["GCC and Clang on Arm" if binary.arch == "aarch64" else "GCC and Clang"]
    toolchain = binary.cpu.toolchain if binary.cpu else None
    if toolchain == "rustc":
        return f"{FIXES['Rust']}. For C code, {usual}"
    return {"msvc": FIXES["MSVC"], "go": FIXES["Go"]}.get(toolchain or "", usual)


RULE = Rule(
    "code that runs on every machine uses instructions above the baseline",
    """A wheel that was compiled for the build machine's processor passes every test there, and crashes on an older
    one. The baseline is x86-64-v2, ARMv8.0, or Apple's M1 on macOS, unless the pipeline states a higher one. Code
    behind a run-time test is fine, and so is a module for one processor beside a baseline one. The finding gives its
    evidence: the extension is in nearly all functions, or start-up code reaches it, or nothing tests the processor.""",
    FIXES,
    check,
)
