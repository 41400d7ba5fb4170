from collections.abc import Iterator
from dataclasses import replace

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "a dependency": "declare it under dependencies in pyproject.toml, or import it only where it is used",
    "a module or file of its own": "add it to the wheel: see which packages and data the build backend is told to pack",
    "a library": 'bundle it, require a wheel that has it, or list it under "external" in the pipeline',
    "an old system library": "build in the manylinux image of the wheel's tag, or raise the tag",
    "an illegal instruction": "compile for the baseline processor, without -march=native, and test for a newer "
    'instruction before it is used. If a newer processor is meant, state "baseline" in the pipeline',
    "a lower bound": "raise the dependency's lower bound to a version that works",
    "a side effect": "do this in a function that users call, and not while the module is imported",
    "an sdist": "add what the build lacks to the sdist, or to the build requirements",
    "another fault": "reproduce it, and read the whole output with --verbose",
}


def check(context: Context) -> Iterator[Finding]:
    """Yield a finding for each problem that a trial met, and a note for each possible trial that was not run."""
    for trial in context.trials:
        base = Finding("note", trial.artifact, None, "", "", variant=trial.variant, platform=trial.platform)
        for problem in trial.problems:
            yield replace(
                base,
                severity=problem.severity,
                path=problem.path,
                message=problem.message,
                fix=problem.fix,
                detail=problem.detail,
                symbol=problem.symbol,
                command=None if problem.severity == "note" else trial.command,
            )
        if trial.status == "not run" and trial.exists:
            message = f"A trial was not run: {trial.reason}."
            fix = "provide what is lacking, or try it on another machine"
            yield replace(base, message=message, fix=fix, detail=f"({trial.trial})", unknown=True)


RULE = Rule(
    "a package does not install, import or build on a machine that is not its builder's",
    """The other rules read bytes, and know the faults that have been met before. A trial uses the package as a stranger
    would. Only `shipway try`, `shipway build --trials` and rehearsals run trials: `shipway check` runs nothing. A
    waiver can name the failing module's path, or as its symbol the module, library or dependency that is lacking.""",
    FIXES,
    check,
)
