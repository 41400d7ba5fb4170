from collections.abc import Iterator

from shipway.rules.rule import Context, Finding, Rule

FIXES = {
    "a whole file": "check the path, then download or build the file again",
    "a member": "build the package again. If this member is broken on purpose, such as test data, waive its path",
}


def check(context: Context) -> Iterator[Finding]:
    for package in context.packages:
        for problem in package.artifact.problems:
            fix = FIXES["a member" if problem.path else "a whole file"]
            yield package.finding("error", problem.path, f"This could not be checked: {problem.cause}.", fix)


RULE = Rule(
    "a file is cut short, damaged, encrypted or past a limit",
    """What cannot be read cannot pass. The other files are still checked, and the exit status is 2. A member can be
    waived by its path, and a whole file cannot.""",
    FIXES,
    check,
)
