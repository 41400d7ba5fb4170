from collections.abc import Iterator
from dataclasses import replace

from shipway.rules.rule import Context, Finding, Rule
from shipway.rules.trial_results import SMOKE, SPEED, Obstacle, Status, TrialResult

FIXES = {
    "a dependency": "declare it under dependencies in pyproject.toml, or import it only where it is used",
    "a module or file of its own": "add what is lacking: see which packages and data the backend is told to pack",
    "a library": 'bundle it, require a wheel that has it, or list it under "external" in the pipeline',
    "an old system library": "build in the manylinux image of the wheel's tag, or raise the tag",
    "an illegal instruction": "compile for the baseline processor, without -march=native, and test for a newer "
    'instruction before it is used. If a newer processor is meant, state "baseline" in the pipeline',
    "a lower bound": "raise the dependency's lower bound to a version that works",
    "a side effect": "do this in a function that users call, and not while the module is imported",
    "an sdist": "add what the build lacks to the sdist, or to the build requirements",
    "what used to work": "make the module import again",
    "another fault": "reproduce it, and read the whole output with --verbose",
}


def check(context: Context) -> Iterator[Finding]:
    return (finding for result in context.trials if result.trial != SPEED for finding in findings_of(result))


def findings_of(result: TrialResult) -> Iterator[Finding]:
    """Yield the findings of one result. Those of a smoke test have a rule id of their own, which no waiver can name."""
    is_smoke = result.trial == SMOKE
    what = "smoke test" if is_smoke else "trial"
    base = Finding("error", result.artifact, None, "", "", variant=result.variant, platform=result.platform)
    base = replace(
        base,
        rule=result.trial if result.trial in (SMOKE, SPEED) else "trial",
        detail=result.command if is_smoke else f"({result.trial})",
    )
    if result.obstacle == Obstacle.WENT_WRONG:
        fix = "remove the cause, and run the command again. Nothing shows yet that the package works"
        yield replace(base, message=f"A {what} went wrong: {result.reason}.", fix=fix, unknown=True)
    elif result.is_open and result.timings:
        fix = "run it on a quieter machine, or raise the benchmark's tolerance"
        message = "Whether this is slower than the previous release is unknown."
        yield replace(base, severity="warning", message=message, fix=fix, detail=f"{result.reason}.", unknown=True)
    elif result.is_open:
        fix = "provide what is lacking, or try it on another machine"
        yield replace(base, severity="note", message=f"A {what} was not run: {result.reason}.", fix=fix, unknown=True)
    elif is_smoke and result.status == Status.FAILED:
        detail = f"{result.command}: {result.reason}"
        yield replace(base, message="A smoke test failed.", fix="read the cell's smoke log, under logs/", detail=detail)
    for seen in result.problems:
        texts = replace(base, severity=seen.severity, message=seen.message, fix=seen.fix, detail=seen.detail)
        command = None if seen.severity == "note" else result.command
        yield replace(
            texts, path=seen.path, symbol=seen.symbol, command=command, merges=bool(seen.cause), cause=seen.cause
        )


RULE = Rule(
    "a package does not install, import or build on a machine that is not its builder's",
    """The other rules read bytes, and know the faults that have been met before. A trial uses the package as a stranger
    would. `shipway try`, `shipway build --trials` and every way to publish run trials: `shipway check` runs nothing. A
    waiver can name the failing module's path, or as its symbol the module, library or dependency that is lacking.""",
    FIXES,
    check,
)
