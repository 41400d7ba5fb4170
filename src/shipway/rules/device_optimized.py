from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "-G": "remove -G (--device-debug) from nvcc's flags. For profiling, -lineinfo keeps the optimizer on",
    "-Xptxas -O0": "remove -Xptxas -O0 from nvcc's flags",
}


def check(context: Context) -> Iterator[Finding]:
    for package, binary in context.binaries():
        if not (code := binary.device) or code.verdict == "optimized":
            continue
        if code.verdict == "unknown":
            message, fix = f"{code.evidence}.", "confirm how it was built, then waive it"
            yield package.finding("warning", binary, message, fix, unknown=True, blocks_publishing=True)
            continue
        message = f"This CUDA device code is not optimized: it was built with {' and '.join(code.causes)}."
        fix = "; ".join(FIXES[cause] for cause in code.causes)
        yield package.finding(context.optimization_severity, binary, message, fix, f"{code.evidence}.")


RULE = Rule(
    "CUDA device code was built with -G or -Xptxas -O0",
    """-G switches off optimization of kernels even beside -O3, and the result can be many times slower. shipway finds
    fat binaries in nvcc's sections, in ordinary data, and as .fatbin, .cubin and .ptx files. -Xcicc -O0 leaves no
    mark, and neither does -Xptxas -O0 in a cubin that records no options.""",
    FIXES,
    check,
)
